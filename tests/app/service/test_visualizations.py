import pytest

STEP = {
    "layers": [
        {"type": "conv1d", "name": "conv", "filters": 1, "kernel": 2, "bias": False},
        {"type": "max_pool", "name": "pool", "size": 2},
    ],
    "input": [[[1], [3], [0], [2], [1]], [[1], [2], [3]]],
    "params": {"conv.W": [[[1, 10]]]},
    "target": [[[0], [0]], [[0]]],
}


def call_api(client, operation_name, **fields):
    return client.post(f"/api/pictures/{operation_name}", json={"step": STEP, **fields})


def test_convolution_visualizations_match_a_hand_calculation(client):
    window = call_api(client, "sliding", layer="conv", cell="conv.z.value[0,2,0]").json()
    assert (window["under"], window["products"], window["total"]) == ([[0, 2]], [[0, 20]], 20)
    assert call_api(client, "ngrams", layer="conv").json() == [{"step": 0, "value": 31, "tokens": [0, 1]}]
    assert call_api(client, "upsampling", layer="pool").json()["wins"] == [[1], [0], [1], [0]]
    assert [level["steps"] for level in call_api(client, "field", layer="pool", time=1).json()] == [
        [1],
        [2, 3],
        [2, 3, 4],
    ]
    assert call_api(client, "size", layer="conv", sample=1).json()["axes"][0]["formula"].endswith("= 2")


@pytest.mark.parametrize(
    ("operation_name", "fields", "field"),
    [
        ("shares", {"parameter": "conv.V"}, "parameter"),
        ("sliding", {"layer": "conv", "cell": "pool.a.value[0,0,0]"}, "cell"),
        ("sliding", {"layer": "conv", "cell": "conv.z.value[1,3,0]"}, "cell"),
        ("sliding", {"layer": "conv", "cell": "conv.W.grad[0,0,0]", "sample": 2}, "sample"),
        ("upsampling", {"layer": "conv"}, "layer"),
        ("ngrams", {"layer": "pool"}, "layer"),
        ("size", {"layer": "none"}, "layer"),
        ("field", {"layer": "conv", "sample": 1, "time": 2}, "time"),
    ],
)
def test_errors_name_the_field(client, operation_name, fields, field):
    response = call_api(client, operation_name, **fields)
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"][-1] == field
