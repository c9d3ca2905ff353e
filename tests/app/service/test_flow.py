import json

import pytest

STEP = {
    "layers": [{"type": "lstm", "units": 2, "output": "last"}, {"type": "dense", "units": 1}],
    "input": [[[step % 3 - 1] for step in range(50)]],
    "target": [[1]],
}


def call_api(client, path, **fields):
    return client.post(f"/api/{path}", json={"step": STEP, **fields}).raise_for_status().json()


def test_flow_and_sizes_agree_on_a_single_loss(client):
    sizes = call_api(client, "sizes")
    (by_step,) = (steps["deltas"] for steps in sizes["steps"] if steps["tensor"] == sizes["source"])
    assert call_api(client, "flow", tensor=sizes["source"])["norms"][0] == pytest.approx(by_step, rel=1e-12, abs=0)


def test_path_matrices_are_sent_unless_disabled(client):
    full, partial = (
        call_api(client, "jacobian", layer="lstm1"),
        call_api(client, "jacobian", layer="lstm1", matrices=False),
    )
    assert list(full["cell_paths"]) == ["direct", "forget_gate", "input_gate", "candidate"]
    assert partial == full | {"cell_paths": None}


def test_a_remedy_is_a_change_to_post(client):
    (finding,) = client.post("/api/step", json=STEP).json()["findings"]
    assert finding["kind"] == "vanishing"
    assert client.post("/api/step", json=STEP | finding["remedies"][0]["change"]).json()["findings"] == []


def test_remedies_can_be_skipped_and_fetched_separately(client):
    step = STEP | {"layers": [{"type": "dense", "units": 1, "activation": "sigmoid"}], "input": [1], "target": [0]}
    step["params"] = {"dense1.W": [[9]]}
    full, partial = (client.post(f"/api/step{query}", json=step).json() for query in ("", "?remedies=false"))
    (finding,) = full["findings"]
    assert [remedy["trial"]["verdict"] for remedy in finding["remedies"]] == ["helpful", "helpful"]
    assert partial == full | {"findings": [finding | {"remedies": []}]}
    assert call_api(client, "remedies", step=step) == [finding]


def test_training_lists_no_untried_remedy(client):
    response = client.post("/api/train", json={"step": STEP | {"optimizer": {"lr": 1e200}}, "steps": 5})
    (finding,) = json.loads(response.text.splitlines()[-1])["findings"]
    assert (finding["kind"], finding["remedies"]) == ("overflow", [])


def test_cell_variants_are_three_networks(client):
    counts = [
        call_api(client, "sizes", step=STEP | cell["change"])["parameter_count"] for cell in call_api(client, "cells")
    ]
    assert counts == [gates * 2 * (1 + 2 + 1) + 3 for gates in (1, 3, 4)]


@pytest.mark.parametrize(
    ("path", "fields", "field"),
    [
        ("flow", {"tensor": "dense1.z"}, "tensor"),
        ("flow", {"tensor": "lstm1.h", "sample": -1}, "sample"),
        ("jacobian", {"layer": "dense1"}, "layer"),
        ("sizes", {"sample": 1}, "sample"),
    ],
)
def test_errors_name_the_field(client, path, fields, field):
    response = client.post(f"/api/{path}", json={"step": STEP, **fields})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"][-1] == field
