import json

import pytest

LAYERS = [
    {"type": "dense", "units": 5, "activation": "tanh"},
    {"type": "dropout", "rate": 0.3},
    {"type": "dense", "units": 1},
]
SPIRALS = {"layers": LAYERS, "data": {"task": "spirals", "batch": 8}}


def run_training(client, step, steps):
    response = client.post("/api/train", json={"step": step, "steps": steps})
    return [json.loads(line) for line in response.raise_for_status().text.splitlines()]


@pytest.mark.parametrize("optimizer", [{"type": "adam", "lr": 0.02, "frozen": ["dense1.b"]}, {"momentum": 0.9}, {}])
def test_100_steps_and_100_more_equal_200(client, optimizer):
    step = SPIRALS | {"optimizer": optimizer}
    full, first = run_training(client, step, 200), run_training(client, step, 100)
    second = run_training(client, step | {key: first[-1][key] for key in ("params", "optimizer", "step_index")}, 100)
    halves = first[:-1] + second[:-1]
    assert [(line["step"], line["loss"]) for line in halves] == list(enumerate(line["loss"] for line in full[:-1]))
    for key in ("params", "optimizer", "step_index"):
        assert second[-1][key] == full[-1][key]


def test_one_step_applies_the_update(client):
    parameters = client.post("/api/step", json=SPIRALS).json()["parameters"]
    assert run_training(client, SPIRALS, 1)[-1]["params"] == {
        name: each["updated"] for name, each in parameters.items()
    }


def test_an_overflowed_checkpoint_has_a_null_loss_and_no_accuracy(client):
    step = {
        "layers": [{"type": "dense", "units": 2}],
        "input": [[1e200]],
        "target": [[0, 1]],
        "labels": {"classes": ["a", "b"]},
    }
    (last,) = run_training(client, step, 5)
    assert last["metrics"]["loss"] is None
    assert "accuracy" not in last["metrics"]


def test_an_error_in_the_first_pass_comes_before_the_stream(client):
    step = {"layers": [{"type": "embedding", "vocabulary": 2, "units": 1}], "input": [[5]], "target": [[[1]]]}
    response = client.post("/api/train", json={"step": step})
    assert response.status_code == 422
    assert "vocabulary" in response.json()["detail"][0]["msg"]


def test_repair_returns_a_valid_request_and_translated_notes(client):
    step = SPIRALS | {"data": {"task": "digits"}}
    assert client.post("/api/step", json=step).status_code == 422
    repaired = client.post("/api/fit", json={"step": step, "keep": "data"}, headers={"Accept-Language": "zh"}).json()
    assert client.post("/api/step", json=repaired["step"]).status_code == 200
    assert "损失" in repaired["notes"][-1]
