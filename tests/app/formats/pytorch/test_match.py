"""Models made in PyTorch are saved, read, matched and run, and must give PyTorch's outputs and gradients."""

import io
import itertools
import json

import numpy as np
import pytest
from safetensors.numpy import save

from nablascope.engine import run

torch = pytest.importorskip("torch")
nn = torch.nn
prune = pytest.importorskip("torch.nn.utils.prune")


def save_state_dict(model, suffix):
    arrays = {key: value.numpy() for key, value in model.state_dict().items()}
    if suffix == "npz":
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()
    return save(arrays) if suffix == "safetensors" else json.dumps({k: v.tolist() for k, v in arrays.items()})


def post_match(client, step, arrays, **options):
    response = client.post("/api/match", json={"step": step, "arrays": arrays, **options})
    assert response.status_code == 200, response.text
    return response.json()


def import_model(client, model, forward, layers, x, suffix="safetensors", **options):
    """Check the output and the input's δ, and return the trace and the match result."""
    model.double()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    output = forward(x.requires_grad_(x.is_floating_point()))
    upstream = torch.randn_like(output)
    output.backward(upstream)
    step = {"layers": layers, "input": x.tolist(), "target": upstream.tolist()}
    step["loss"] = {"type": "upstream", "reduction": "sum"}
    arrays = client.post(f"/api/read?filename=model.{suffix}", content=save_state_dict(model, suffix)).json()["arrays"]
    result = post_match(client, step, arrays, **options)
    assert result["unfilled"] == result["unused"] == []
    trace = run(step | {"layers": result["layers"], "params": result["params"]})
    assert_close(trace[trace.plan.output.value.address], output)
    if x.is_floating_point():
        assert_close(trace["input.a.delta"], x.grad)
    return trace, result


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-9, atol=1e-9)


def create_random_tensor(*shape):
    torch.manual_seed(0)
    return torch.randn(*shape, dtype=torch.float64)


def stack_gates(trace, prefix, gates):
    return np.concatenate([trace[f"{prefix}{gate}.grad"] for gate in gates])


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "json"])
def test_cnn(client, suffix):
    model = nn.Sequential(
        nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 4)
    )
    layers = [
        {"type": "conv2d", "filters": 3, "kernel": 3},
        {"type": "batch_norm"},
        {"type": "activation", "activation": "relu"},
        {"type": "max_pool", "size": 2},
        {"type": "flatten"},
        {"type": "dense", "units": 4, "bias": False},
    ]
    trace, result = import_model(
        client, model, model, layers, create_random_tensor(2, 2, 6, 6), suffix, training_mode=True
    )
    for name, parameter in zip(trace.plan.parameters, model.parameters(), strict=True):
        assert_close(trace[f"{name}.grad"], parameter.grad)
    assert len(result["changes"]) == 2


def test_gru_on_tokens(client):
    model = nn.ModuleDict({"words": nn.Embedding(5, 2), "rnn": nn.GRU(2, 3, batch_first=True), "fc": nn.Linear(3, 2)})
    layers = [
        {"type": "embedding", "vocabulary": 5, "units": 2},
        {"type": "gru", "units": 3, "output": "last"},
        {"type": "dense", "units": 2},
    ]
    forward = lambda x: model.fc(model.rnn(model.words(x))[1][0])  # noqa: E731
    trace, result = import_model(client, model, forward, layers, torch.tensor([[1, 4, 1], [0, 2, 3]]))
    assert result["layers"][1] == layers[1] | {"reset": "after"}
    assert_close(trace["embedding1.W.grad"], model.words.weight.grad)
    assert_close(stack_gates(trace, "gru1.W_h", "rug"), model.rnn.weight_hh_l0.grad)
    assert_close(stack_gates(trace, "gru1.b_", "rug"), model.rnn.bias_ih_l0.grad)
    assert_close(stack_gates(trace, "gru1.b_", ["r", "u", "hg"]), model.rnn.bias_hh_l0.grad)


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_two_layer_bidirectional_lstm(client, suffix):
    # With 4 inputs, all four directions have the same shapes.
    model = nn.LSTM(4, 2, num_layers=2, bidirectional=True, batch_first=True)
    layers = [{"type": "lstm", "units": 2, "bidirectional": True}] * 2
    trace, _ = import_model(client, model, lambda x: model(x)[0], layers, create_random_tensor(2, 5, 4), suffix)
    for key, parameter in model.named_parameters():
        role, _, suffix = key.partition("_l")
        family = {"weight_ih": "W_x", "weight_hh": "W_h"}.get(role, "b_")
        direction = "reverse" if suffix.endswith("reverse") else "forward"
        assert_close(stack_gates(trace, f"lstm{int(suffix[0]) + 1}.{direction}.{family}", "ifgo"), parameter.grad)


def test_indices_are_sorted_numerically(client):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(12)))
    _, result = import_model(client, model, model, [{"type": "dense", "units": 2}] * 12, create_random_tensor(1, 2))
    assert {match["by"] for match in result["matches"]} == {"order"}


def test_names_take_precedence_over_order(client):
    parts = {name: nn.Linear(2, 2, bias=False) for name in ("query", "key", "value", "second", "first")}
    model = nn.ModuleDict(parts | {"ln": nn.LayerNorm(2, bias=False), "norm": nn.BatchNorm1d(2)})

    def forward(x):
        x = model.ln(model.first(model.second(model.norm(x.mT).mT)))
        return nn.functional.scaled_dot_product_attention(model.query(x), model.key(x), model.value(x))

    dense = [{"type": "dense", "units": 2, "name": name} for name in ("second", "first")]
    layers = [{"type": "batch_norm"}, *dense, {"type": "layer_norm"}, {"type": "attention", "units": 2}]
    import_model(
        client,
        model,
        forward,
        layers,
        create_random_tensor(2, 3, 2),
        training_mode=True,
        assignments={"layer_norm1": "ln"},
    )


STEP = {"layers": [{"type": "dense", "name": "out", "units": 2}], "input": [[1, 2, 3]], "target": [[0, 1]]}
W = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


def test_shape_mismatch_lists_unfilled_and_unused(client):
    result = post_match(client, STEP, {"fc.weight": [[1, 2], [3, 4]], "fc.bias": [1, 2]})
    assert result["params"] == {}
    assert result["unfilled"] == [{"name": "out.W", "shape": [2, 3]}, {"name": "out.b", "shape": [2]}]
    assert result["unused"] == [{"name": "fc.weight", "shape": [2, 2]}, {"name": "fc.bias", "shape": [2]}]


def test_parameter_names_and_standalone_arrays(client):
    transposed, expected = np.transpose(W).tolist(), {"out.W": W, "out.b": [7, 8]}
    assert post_match(client, STEP, {"out.W.value": W, "out.b.grad": [0, 0], "out.b": [[7], [8]]})["params"] == expected
    assert post_match(client, STEP, {"b1": [7, 8], "W1": transposed}, transposed=True)["params"] == expected
    assert post_match(client, STEP | {"params": {"out.b": [7, 8]}}, {"out.W": W})["params"] == expected
    result = post_match(client, STEP, {"out.W": transposed})
    assert result["params"] == {}
    assert "x·W" in result["notes"][0]


def test_a_removed_bias_is_removed_from_params(client):
    assert post_match(client, STEP | {"params": {"out.b": [7, 8]}}, {"weight": W})["params"] == {"out.W": W}


@pytest.mark.parametrize("arrays", [{"w": "text"}, {"w": []}, {"w": [[1], [1, 2]]}, {"w": None}])
def test_bad_arrays_are_rejected(client, arrays):
    response = client.post("/api/match", json={"step": STEP, "arrays": arrays})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "arrays", "w"])


def get_arrays(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def get_error(client, step, arrays, **options):
    response = client.post("/api/match", json={"step": step, "arrays": arrays, **options})
    assert response.status_code == 422, response.text
    [error] = response.json()["detail"]
    return ".".join(error["loc"][1:]), error["msg"]


def create_step(*layers, **data):
    return {"layers": layers, "data": {"task": "random", "batch": 2, "features": 2} | data}


DENSE, FLATTEN = {"type": "dense", "units": 2}, {"type": "flatten"}
CONV1D = {"type": "conv1d", "filters": 3, "kernel": 2}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "reparametrize",
    [
        nn.utils.parametrizations.weight_norm,
        nn.utils.parametrizations.spectral_norm,
        nn.utils.parametrizations.orthogonal,
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        lambda module: prune.identity(module, "weight"),
        lambda module: module.register_buffer("mask", torch.ones(4, 2)) or module,
    ],
)
@pytest.mark.parametrize("bias", [True, False])
def test_no_array_of_an_unsupported_module_is_loaded(client, reparametrize, bias):
    arrays = get_arrays(nn.Sequential(reparametrize(nn.Linear(2, 4, bias)), nn.Linear(4, 3)))
    step = create_step(DENSE | {"units": 4}, DENSE | {"units": 3})
    location, message = get_error(client, step, arrays)
    assert location == "skip_unsupported"
    assert "remove_parametrizations" in message
    params = post_match(client, step, arrays, skip_unsupported=True)["params"]
    assert params == {"dense2.W": arrays["1.weight"], "dense2.b": arrays["1.bias"]}


def test_equal_shapes_need_assignments_in_any_key_order(client):
    model = nn.ModuleDict({name: nn.Linear(2, 2) for name in ("encoder", "decoder")})
    step = create_step(DENSE, DENSE)
    for items in itertools.permutations(get_arrays(model).items()):
        assert get_error(client, step, dict(items))[0] == "assignments"
    preview = post_match(client, step, get_arrays(model), preview=True)
    assert preview["ambiguous"] == [{"targets": ["dense1", "dense2"], "sources": ["decoder", "encoder"]}]
    assert (preview["params"], preview["required"][0]["field"]) == (None, "assignments")
    assignments = {"dense1": "encoder", "dense2": "decoder"}
    import_model(
        client, model, nn.Sequential(*model.values()), [DENSE] * 2, create_random_tensor(3, 2), assignments=assignments
    )
    partial = post_match(client, step, get_arrays(model), assignments={"dense1": None, "dense2": "encoder"})
    assert partial["params"].keys() == {"dense2.W", "dense2.b"}


@pytest.mark.parametrize(
    ("step", "model"),
    [
        (create_step(DENSE), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))),
        (create_step(DENSE, DENSE), nn.Sequential(nn.Linear(2, 2))),
        (create_step(DENSE | {"units": 3}, DENSE), nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 3))),
        (create_step({"type": "parallel", "branches": [[DENSE]] * 2}), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))),
        (create_step({"type": "attention", "units": 2}), nn.ModuleList(nn.Linear(2, 2, False) for _ in "qkv")),
        (create_step({"type": "layer_norm"}), nn.PReLU(2)),
        (create_step({"type": "layer_norm"}), nn.RMSNorm(2)),
        (create_step({"type": "batch_norm"}), nn.LayerNorm(2)),
        (create_step({"type": "conv2d", "filters": 2, "kernel": 1}, {"type": "layer_norm"}), nn.GroupNorm(1, 2)),
        (create_step(DENSE, DENSE), nn.ModuleDict({f"dense{index}": nn.Linear(2, 2) for index in range(2)})),
        (create_step(DENSE), nn.ParameterDict({"grad_W": torch.ones(2, 2)})),
        (create_step(DENSE), nn.ParameterDict({"position": torch.ones(2)})),
        (create_step(DENSE, DENSE), nn.ParameterDict({"W1": torch.ones(2, 2), "W2": torch.ones(2, 2)})),
    ],
)
def test_an_undetermined_source_is_not_loaded(client, step, model):
    preview = post_match(client, step, get_arrays(model), preview=True)
    assert (preview["matches"], preview["required"][0]["field"]) == ([], "assignments")


def test_default_names_match_if_every_layer_of_that_shape_has_one(client):
    model = nn.ModuleDict({name: nn.Linear(2, 2) for name in ("dense2", "dense1")})
    import_model(client, model, lambda x: model.dense2(model.dense1(x)), [DENSE] * 2, create_random_tensor(3, 2))


def test_standalone_arrays_are_assigned_by_parameter(client):
    arrays = {"A": [[1, 2], [3, 4]], "B": [[5, 6], [7, 8]]}
    result = post_match(client, create_step(DENSE, DENSE), arrays, assignments={"dense1.W": "B", "dense2.W": "A"})
    assert result["params"] == {"dense1.W": arrays["B"], "dense2.W": arrays["A"]}


@pytest.mark.parametrize(
    "assignments",
    [
        {"absent": "a"},
        {"dense1": "absent"},
        {"dense1": "wide"},
        {"dense1.b": "a.weight"},
        {"dense2": "a", "dense1": "a"},
    ],
)
def test_invalid_assignments_are_rejected(client, assignments):
    arrays = get_arrays(nn.ModuleDict({"a": nn.Linear(2, 2), "wide": nn.Linear(5, 2)}))
    location, _ = get_error(client, create_step(DENSE, DENSE), arrays, assignments=assignments)
    assert location == f"assignments.{list(assignments)[-1]}"


@pytest.mark.parametrize("affine", [True, False])
def test_running_statistics_need_training_mode(client, affine):
    model, layers = nn.BatchNorm1d(2, affine=affine), [{"type": "batch_norm"}]
    assert get_error(client, create_step(*layers), get_arrays(model))[0] == "training_mode"
    import_model(client, model, model, layers, create_random_tensor(4, 2), training_mode=True)


def test_an_encoder_without_bias_beside_a_decoder_with_one(client):
    arrays = get_arrays(nn.ModuleDict({"dec": nn.RNN(2, 2), "enc": nn.RNN(2, 2, bias=False)}))
    step = create_step({"type": "encoder_decoder", "name": "s", "cell": "rnn", "units": 2})
    params = post_match(client, step, arrays)["params"]
    assert (params["s.encoder.W_h"], params["s.encoder.b"]) == (arrays["enc.weight_hh_l0"], [0, 0])
    np.testing.assert_allclose(params["s.decoder.b"], np.add(arrays["dec.bias_ih_l0"], arrays["dec.bias_hh_l0"]))


def test_conv1d_and_flatten_in_a_sequential(client):
    model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.MaxPool1d(2), nn.Flatten(), nn.BatchNorm1d(12), nn.Linear(12, 2))
    layers = [CONV1D, {"type": "max_pool", "size": 2}, FLATTEN, {"type": "batch_norm"}, DENSE]
    trace, _ = import_model(
        client, model, lambda x: model(x.mT), layers, create_random_tensor(3, 9, 2), training_mode=True
    )
    assert_close(trace["conv1d1.W.grad"], model[0].weight.grad)
    assert_close(trace["dense1.W.grad"], model[4].weight.grad.reshape(2, 3, 4).mT.flatten(1))


@pytest.mark.parametrize("order", ["channels_first", "time_first"])
def test_named_modules_need_the_flatten_order(client, order):
    model = nn.ModuleDict({"a": nn.Conv1d(2, 3, 2), "b": nn.Conv1d(2, 3, 3), "c": nn.Linear(21, 21)})
    model["head"] = nn.Linear(21, 2)

    def forward(x):
        outputs = [model[name](x.mT) for name in "ab"]
        joined = torch.cat([(y.mT if order == "time_first" else y).flatten(1) for y in outputs], 1)
        return model.head(joined + model.c(joined).tanh())

    layers = [
        {"type": "parallel", "branches": [[CONV1D, FLATTEN], [CONV1D | {"kernel": 3}, FLATTEN]]},
        {"type": "residual", "layers": [DENSE | {"units": 21, "activation": "tanh"}]},
        DENSE,
    ]
    assert get_error(client, create_step(*layers, size=5), get_arrays(model))[0] == "flatten_order"
    import_model(client, model, forward, layers, create_random_tensor(2, 5, 2), flatten_order=order)


def test_a_flattened_recurrent_output_keeps_its_order(client):
    model = nn.ModuleList([nn.RNN(2, 3, batch_first=True), nn.Linear(12, 2)])
    layers = [{"type": "rnn", "units": 3}, FLATTEN, DENSE]
    import_model(client, model, lambda x: model[1](model[0](x)[0].flatten(1)), layers, create_random_tensor(2, 4, 2))


def test_deeply_nested_params_are_rejected(client):
    step = STEP | {"params": {"out.b": json.loads("[" * 300 + "1" + "]" * 300)}}
    assert get_error(client, step, {"a": [1, 2, 3, 4, 5]})[0] == "step.params.out.b"


def test_the_response_lists_each_candidate_once(client):
    step = create_step(*[{"type": "lstm", "units": 2, "bidirectional": True}] * 100)
    preview = post_match(client, step, {f"a{index}": [1, 2] for index in range(2000)}, preview=True)
    assert [(len(group["targets"]), len(group["sources"])) for group in preview["ambiguous"]] == [(800, 2000)]
