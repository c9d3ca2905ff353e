"""Column names in a request, and JSON with a byte-order mark."""

import json

import pytest

STEP = {"layers": [{"type": "dense", "units": 1}], "input": [[3, 4]], "target": [[2]]}


def test_column_names_are_returned(client):
    labels = {"features": ["长度", "width"], "targets": ["price"]}
    assert labels.items() <= client.post("/api/step", json=STEP | {"labels": labels}).json()["labels"].items()


@pytest.mark.parametrize("field", ["features", "targets"])
def test_wrong_name_count_is_rejected_and_fit_drops_the_names(client, field):
    step = STEP | {"labels": {field: ["a", "b", "c"]}}
    assert client.post("/api/step", json=step).json()["detail"][0]["loc"] == ["body", "labels", field]
    assert client.post("/api/fit", json={"step": step}).json()["step"]["labels"] == {}


def test_json_body_may_start_with_a_byte_order_mark(client):
    body = json.dumps(STEP).encode("utf-8-sig")
    response = client.post("/api/step", content=body, headers={"Content-Type": "application/json"})
    assert response.json() == client.post("/api/step", json=STEP).json()


@pytest.mark.parametrize(
    ("encoding", "query"), [("utf-8-sig", ""), ("utf-8-sig", "?filename=a"), ("utf-16", "?filename=a")]
)
def test_json_array_may_start_with_a_byte_order_mark(client, encoding, query):
    response = client.post(f"/api/read{query}", content='{"W": [[1, 2]], "note": "x"}'.encode(encoding))
    assert response.json()["arrays"] == {"W": [[1, 2]]}
