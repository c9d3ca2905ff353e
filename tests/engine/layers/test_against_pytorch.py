"""Agreement with PyTorch's own modules, losses and optimizers."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import run
from support.networks import create_layer_request, create_random_request

torch = pytest.importorskip("torch")
F, rnn_utils = torch.nn.functional, torch.nn.utils.rnn

GATES = {"rnn": [""], "gru": "rug", "lstm": "ifgo"}


def create_leaf_tensors(trace):
    """Return the inputs and parameters as PyTorch leaves, and the address of each one's derivative."""
    names = {name: f"{name}.grad" for name in trace.plan.parameters}
    names |= {name: f"{name}.delta" for name, tensor in trace.plan.tensors.items() if tensor.role == "input"}
    return {name: torch.tensor(trace[f"{name}.value"], requires_grad=True) for name in names}, names


def assert_agrees(request, compute_reference):
    """`compute_reference` takes the input and the parameters of the layer `it`, and gives its output."""
    trace = run(request)
    leaves, derivatives = create_leaf_tensors(trace)
    a = compute_reference(leaves["input.a"], {name.removeprefix("it."): leaf for name, leaf in leaves.items()})
    assert_allclose(trace[trace.plan.output.value.address], a.detach(), atol=1e-12)
    a.backward(torch.tensor(trace["loss.target.value"]))
    for name, address in derivatives.items():
        if address in trace:
            assert_allclose(trace[address], leaves[name].grad, atol=1e-11, err_msg=address)


def wrap_channels_first(compute_reference):
    """PyTorch expects (batch, unit, time)."""
    return lambda x, p: compute_reference(x.mT, p).mT


def create_conv2d(**options):
    return {"type": "conv2d", "filters": 3, **options}


ACTIVATIONS = {"sigmoid": F.sigmoid, "tanh": F.tanh, "relu": F.relu, "leaky_relu": F.leaky_relu}
ACTIVATIONS["softmax"] = partial(F.softmax, dim=1)
MODULES = [
    ("sequences", {"type": "dense", "units": 3}, lambda x, p: F.linear(x, p["W"], p["b"])),
    *(("images", {"type": "activation", "activation": k}, lambda x, p, f=f: f(x)) for k, f in ACTIVATIONS.items()),
    (
        "images",
        create_conv2d(kernel=[2, 3], stride=[2, 1], padding=[1, 2], dilation=[1, 2]),
        lambda x, p: F.conv2d(x, p["W"], p["b"], (2, 1), (1, 2), (1, 2)),
    ),
    ("images", create_conv2d(kernel=2, stride=3, padding=3, bias=False), lambda x, p: F.conv2d(x, p["W"], None, 3, 3)),
    ("images", create_conv2d(kernel=2, padding="same"), lambda x, p: F.conv2d(F.pad(x, (0, 1, 0, 1)), p["W"], p["b"])),
    (
        "sequences",
        {"type": "conv1d", "filters": 3, "kernel": 3, "dilation": 2, "padding": "causal"},
        wrap_channels_first(lambda x, p: F.conv1d(F.pad(x, (4, 0)), p["W"], p["b"], dilation=2)),
    ),
    ("images", {"type": "max_pool", "size": 2}, lambda x, p: F.max_pool2d(x, 2)),
    ("images", {"type": "max_pool", "size": [3, 2], "stride": 1}, lambda x, p: F.max_pool2d(x, (3, 2), 1)),
    ("images", {"type": "avg_pool", "size": 3, "stride": [2, 1]}, lambda x, p: F.avg_pool2d(x, 3, (2, 1))),
    (
        "sequences",
        {"type": "max_pool", "size": 2, "stride": 3},
        wrap_channels_first(lambda x, p: F.max_pool1d(x, 2, 3)),
    ),
    ("sequences", {"type": "avg_pool", "size": 2}, wrap_channels_first(lambda x, p: F.avg_pool1d(x, 2))),
    ("images", {"type": "global_max_pool"}, lambda x, p: F.adaptive_max_pool2d(x, 1).flatten(1)),
    ("images", {"type": "global_avg_pool"}, lambda x, p: F.adaptive_avg_pool2d(x, 1).flatten(1)),
    ("sequences", {"type": "k_max_pool", "k": 3}, lambda x, p: x.gather(1, x.topk(3, 1).indices.sort(1).values)),
    (
        "sequences",
        {"type": "chunk_max_pool", "chunks": 3},
        lambda x, p: torch.stack([chunk.amax(1) for chunk in x.tensor_split(3, 1)], 1),
    ),
    ("images", {"type": "flatten"}, lambda x, p: x.flatten(1)),
    ("tokens", {"type": "embedding", "vocabulary": 4, "units": 2}, lambda x, p: F.embedding(x.long(), p["W"])),
    (
        "images",
        {"type": "batch_norm"},
        lambda x, p: F.batch_norm(x, None, None, p["gamma"], p["beta"], training=True),
    ),
    ("sequences", {"type": "layer_norm"}, lambda x, p: F.layer_norm(x, [4], p["gamma"], p["beta"])),
    (
        "sequences",
        {"type": "attention", "units": 3, "causal": True},
        lambda x, p: F.scaled_dot_product_attention(*(x @ p[f"W_{name}"].T for name in "qkv"), is_causal=True),
    ),
]


@pytest.mark.parametrize(("layout", "layer", "compute_reference"), MODULES, ids=[case[1]["type"] for case in MODULES])
def test_layers(layout, layer, compute_reference):
    assert_agrees(create_random_request([layer | {"name": "it"}], layout, lengths=(7, 7)), compute_reference)


SCATTERING_MODULES = [case for case in MODULES if case[1]["type"] in ("conv1d", "conv2d", "avg_pool")]


@pytest.mark.parametrize(
    ("layout", "layer", "compute_reference"), SCATTERING_MODULES, ids=[case[1]["type"] for case in SCATTERING_MODULES]
)
def test_windows_too_large_for_the_vectorized_scatter(layout, layer, compute_reference, monkeypatch):
    monkeypatch.setattr("nablascope.engine.layers.spatial.window.MAX_SCATTER_ELEMENT_COUNT", 0)
    test_layers(layout, layer, compute_reference)


def test_a_window_with_nan_still_has_one_argmax():
    layers = [
        create_conv2d(filters=1, kernel=1),
        create_conv2d(filters=1, kernel=1, name="nan"),
        {"type": "max_pool", "size": 2},
    ]
    params = {"conv2d1.W": [[[[1e300]]]], "nan.W": [[[[0.0]]]]}
    data = {"input": [[[[1, 1e300, 1, 1], [1, 1, 1, 1]]]], "target": [[[[2, 3]]]], "loss": {"type": "upstream"}}
    trace = run({"layers": layers, "params": params, **data})
    assert_allclose(trace["max_pool1.a.value"], F.max_pool2d(torch.tensor(trace["nan.a.value"]), 2))
    assert np.isnan(trace["max_pool1.a.value"][0, 0, 0, 0])
    assert trace["nan.a.delta"].tolist() == [[[[2, 0, 3, 0], [0, 0, 0, 0]]]]


def test_the_first_of_equal_maxima_is_selected():
    request = create_layer_request("max_pool", "images", stride=1)
    assert_agrees(request | {"input": np.sign(request["input"])}, lambda x, p: F.max_pool2d(x, 2, 1))


def stack_gate_parameters(kind, p, prefix, suffix=""):
    """Return `p` in PyTorch's stacked layout. Its second bias is 0, but for a GRU's candidate."""
    W_x, W_h = (torch.cat([p[f"{prefix}{family}{gate}"] for gate in GATES[kind]]) for family in ("W_x", "W_h"))
    b = torch.cat([p[f"{prefix}b_{gate}".rstrip("_")] for gate in GATES[kind]])
    b_h = F.pad(p[f"{prefix}b_hg"], (len(b) * 2 // 3, 0)) if kind == "gru" else torch.zeros_like(b)
    return {f"weight_ih{suffix}": W_x, f"weight_hh{suffix}": W_h, f"bias_ih{suffix}": b, f"bias_hh{suffix}": b_h}


def create_recurrent_request(kind, lengths, **options):
    layer = {"type": kind, "name": "it", "units": 3, **options} | ({"reset": "after"} if kind == "gru" else {})
    return create_random_request([layer], "sequences", lengths)


@pytest.mark.parametrize("output", ["sequence", "last"])
@pytest.mark.parametrize("kind", GATES)
def test_bidirectional_layers_on_packed_sequences(kind, output):
    lengths = (3, 5, 1)
    initial_state = {
        name: np.random.default_rng(ord(name)).normal(size=(3, 3)) for name in "hc"[: 1 + (kind == "lstm")]
    }

    def compute_reference(x, p):
        module = getattr(torch.nn, kind.upper())(4, 3, bidirectional=True, dtype=torch.float64)
        weights = stack_gate_parameters(kind, p, "forward.", "_l0") | stack_gate_parameters(
            kind, p, "reverse.", "_l0_reverse"
        )
        states = tuple(torch.tensor(np.stack([state, state])) for state in initial_state.values())
        packed = rnn_utils.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        h, final = torch.func.functional_call(module, weights, (packed, states if kind == "lstm" else states[0]))
        if output == "last":
            return torch.cat(list(final[0] if kind == "lstm" else final), dim=1)
        return rnn_utils.pad_packed_sequence(h, batch_first=True)[0]

    assert_agrees(
        create_recurrent_request(kind, lengths, bidirectional=True, output=output, initial_state=initial_state),
        compute_reference,
    )


@pytest.mark.parametrize("seed", range(18))
def test_truncation_is_detach(seed):
    random, kind = np.random.default_rng(seed), list(GATES)[seed % 3]
    lengths, block = random.integers(1, 8, size=random.integers(1, 4)).tolist(), int(random.integers(1, 4))
    is_bidirectional, is_last_only = bool(seed // 3 % 2), seed // 6 == 1
    cell = getattr(torch.nn, f"{kind.upper()}Cell")(4, 3, dtype=torch.float64)

    def run_direction(x, weights, time_steps):
        state, outputs, previous_time = None, {}, None
        for t in time_steps:
            if state is not None and t // block != previous_time // block:
                state = tuple(tensor.detach() for tensor in state) if kind == "lstm" else state.detach()
            state, previous_time = torch.func.functional_call(cell, weights, (x[t], state)), t
            outputs[t] = state[0] if kind == "lstm" else state
        return outputs[time_steps[-1]] if is_last_only else torch.stack([outputs[t] for t in sorted(time_steps)])

    def compute_reference(x, p):
        directions = {"forward.": 1, "reverse.": -1} if is_bidirectional else {"": 1}
        samples = [
            torch.cat(
                [
                    run_direction(sample, stack_gate_parameters(kind, p, part), range(n)[::direction])
                    for part, direction in directions.items()
                ],
                -1,
            )
            for sample, n in zip(x, lengths, strict=True)
        ]
        return torch.stack(samples) if is_last_only else rnn_utils.pad_sequence(samples, batch_first=True)

    output = "last" if is_last_only else "sequence"
    assert_agrees(
        create_recurrent_request(kind, lengths, truncate=block, bidirectional=is_bidirectional, output=output),
        compute_reference,
    )


@pytest.mark.parametrize("scale", [1, 400])
@pytest.mark.parametrize(
    ("loss", "activation", "compute_reference"),
    [
        ("mse", "linear", F.mse_loss),
        ("half_squared_error", "linear", lambda z, y: F.mse_loss(z, y, reduction="sum") / 2 / len(z)),
        ("cross_entropy", "softmax", F.cross_entropy),
        ("binary_cross_entropy", "sigmoid", F.binary_cross_entropy_with_logits),
    ],
)
def test_losses(loss, activation, compute_reference, scale):
    request = create_random_request([{"type": "activation", "activation": activation}], "vectors", loss={"type": loss})
    trace = run(request | {"input": scale * np.array(request["input"])})
    z = torch.tensor(trace["input.a.value"], requires_grad=True)
    expected = compute_reference(z, torch.tensor(trace["loss.target.value"]))
    expected.backward()
    assert trace.loss == pytest.approx(expected.item(), rel=1e-12)
    assert_allclose(trace["input.a.delta"], z.grad, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.3},
        {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05, "clip_value": 0.3},
        {"type": "adam"},
        {"type": "adam", "lr": 0.1, "weight_decay": 0.1, "clip_norm": 0.5},
    ],
    ids=str,
)
def test_optimizers_over_several_steps(options):
    request = create_random_request([{"type": "dense", "name": "it", "units": 3}], "vectors", loss={"type": "mse"})
    x, y = (torch.tensor(np.array(request[field])) for field in ("input", "target"))
    params = {name: torch.tensor(np.array(value), requires_grad=True) for name, value in request["params"].items()}
    shared = {name: options[name] for name in options.keys() & {"lr", "momentum", "weight_decay"}}
    optimizer = (torch.optim.Adam if "type" in options else torch.optim.SGD)(params.values(), **shared)
    request["optimizer"] = options
    for _ in range(4):
        trace = run(request)
        optimizer.zero_grad()
        F.mse_loss(F.linear(x, *params.values()), y).backward()
        if "clip_norm" in options:
            torch.nn.utils.clip_grad_norm_(params.values(), options["clip_norm"])
        if "clip_value" in options:
            torch.nn.utils.clip_grad_value_(params.values(), options["clip_value"])
        optimizer.step()
        # PyTorch adds 1e-6 to the norm that it clips by.
        tolerance = 1e-5 if "clip_norm" in options else 1e-12
        for name, param in params.items():
            assert_allclose(trace[f"{name}.updated"], param.detach(), atol=tolerance)
        assert trace.loss_after == pytest.approx(F.mse_loss(F.linear(x, *params.values()), y).item(), abs=tolerance)
        request |= {"params": trace.update.params, "optimizer": options | {"state": vars(trace.update.state)}}
