"""Exported scripts are run, and PyTorch's numbers compared with the engine's."""

import itertools

import numpy as np
import pytest

from nablascope.app.formats.pytorch.layers import LAYER_WRITERS
from nablascope.app.formats.pytorch.script import generate_script
from nablascope.app.service.lessons import load_lessons
from nablascope.engine import Limits, run
from nablascope.engine.graph.layer_tree import walk_layers
from nablascope.engine.graph.plan import Plan
from nablascope.engine.layers.registry import LAYER_TYPES
from nablascope.engine.request.inputs import infer_input_spec, parse_decoder_input, parse_input
from nablascope.engine.request.schema import Step
from nablascope.engine.request.targets import create_random_target

torch = pytest.importorskip("torch")

RANDOM = np.random.default_rng(0)
# Rounded, so that maxima have ties.
INPUTS = {
    "vectors": {"input": RANDOM.normal(size=(3, 2))},
    "images": {"input": RANDOM.normal(size=(2, 2, 6, 7)).round()},
    "sequences": {"input": RANDOM.normal(size=(3, 7, 2)).round()},
    "padded": {"input": RANDOM.normal(size=(3, 8, 2)), "lengths": [6, 6, 6]},
    "ragged": {"input": RANDOM.normal(size=(3, 9, 2)).round(), "lengths": [5, 8, 6]},
    "tokens": {"input": [[1, 0, 1, 3], [2, 2]]},
}
SEQUENCE_INPUTS = ("sequences", "padded", "ragged")
ALL_INPUTS = ("vectors", "images", *SEQUENCE_INPUTS)


def create_layer(layer_type, **fields):
    return {"type": layer_type, **fields}


DENSE = create_layer("dense", units=2, activation="tanh")
VALID_CONVOLUTION = create_layer("conv1d", filters=2, kernel=2)
CELLS = [
    *(create_layer("rnn", activation=name) for name in ("tanh", "relu", "linear", "softmax", "leaky_relu")),
    create_layer("gru"),
    create_layer("gru", reset="after"),
    create_layer("lstm"),
]
OPTIONS = [
    {},
    {"bias": False, "output": "last"},
    {"bidirectional": True, "initial_state": {"h": [0.5, -1, 0.2]}},
    {"bidirectional": True, "output": "last"},
    {"truncate": 2, "output": "last", "initial_state": {"h": RANDOM.normal(size=(3, 3))}},
    {"truncate": 3, "bidirectional": True},
    {"truncate": 3, "bidirectional": True, "output": "last"},
]
NETWORKS = [
    ([create_layer("dense", units=3, activation="leaky_relu", bias=False), DENSE], ("vectors", *SEQUENCE_INPUTS)),
    (
        [create_layer("conv2d", filters=2, kernel=[2, 3], stride=[2, 1], padding=[1, 0], activation="softmax")],
        ("images",),
    ),
    (
        [create_layer("conv2d", filters=2, kernel=[2, 3], dilation=[1, 2], padding="same", bias=False)],
        ("images",),
    ),
    *(
        ([DENSE, create_layer("conv1d", filters=3, kernel=2, padding=p), DENSE], SEQUENCE_INPUTS)
        for p in (0, 3, "same", "causal")
    ),
    (
        [create_layer("conv1d", filters=3, kernel=2, stride=2, dilation=2), create_layer("lstm", units=2)],
        SEQUENCE_INPUTS,
    ),
    *(
        ([create_layer(layer_type, size=3, stride=2)], ("images", *SEQUENCE_INPUTS))
        for layer_type in ("max_pool", "avg_pool")
    ),
    ([create_layer("max_pool", size=[2, 3]), create_layer("flatten"), DENSE], ("images",)),
    ([create_layer("max_pool", size=5), create_layer("flatten"), DENSE], SEQUENCE_INPUTS),
    *(
        ([create_layer(layer_type), DENSE], ("images", *SEQUENCE_INPUTS))
        for layer_type in ("global_max_pool", "global_avg_pool")
    ),
    ([create_layer("k_max_pool", k=3), DENSE], SEQUENCE_INPUTS),
    ([create_layer("chunk_max_pool", chunks=3), DENSE], SEQUENCE_INPUTS),
    ([create_layer("embedding", vocabulary=4, units=3), create_layer("gru", units=2)], ("tokens",)),
    (
        [create_layer("parallel", branches=[[create_layer("embedding", vocabulary=4, units=n)] for n in (1, 2)])],
        ("tokens",),
    ),
    *(([DENSE, create_layer("attention", units=3, causal=causal)], SEQUENCE_INPUTS) for causal in (False, True)),
    *(([create_layer("activation", activation=name)], ALL_INPUTS) for name in ("softmax", "linear", "relu")),
    *(([create_layer(layer_type)], ALL_INPUTS) for layer_type in ("batch_norm", "layer_norm")),
    ([create_layer("dropout", rate=0.4), create_layer("layer_norm")], ALL_INPUTS),
    (
        [create_layer("residual", layers=[DENSE, create_layer("residual", layers=[create_layer("batch_norm")])])],
        ("vectors", *SEQUENCE_INPUTS),
    ),
    (
        [
            create_layer("parallel", branches=[[VALID_CONVOLUTION], [create_layer("avg_pool", size=2, stride=1)]]),
            create_layer("global_avg_pool"),
        ],
        SEQUENCE_INPUTS,
    ),
    (
        [
            create_layer(
                "parallel",
                branches=[[VALID_CONVOLUTION, create_layer("global_max_pool")], [create_layer("global_avg_pool")]],
            )
        ],
        SEQUENCE_INPUTS,
    ),
    (
        [
            create_layer(
                "parallel", branches=[[create_layer("conv2d", filters=1, kernel=1)], [create_layer("batch_norm")]]
            )
        ],
        ("images",),
    ),
    ([create_layer("lstm", units=2, initial_state={"c": [1, -1]})], SEQUENCE_INPUTS),
    *(
        ([cell | {"units": 3} | options], ("sequences", "ragged"))
        for cell, options in itertools.product(CELLS, OPTIONS)
    ),
    *(
        ([create_layer("encoder_decoder", cell=cell, units=3), DENSE], SEQUENCE_INPUTS)
        for cell in ("rnn", "gru", "lstm")
    ),
]


def create_request(layers, input_name, **fields):
    """Return a request with a random target and random parameters, so that none is 0 or 1."""
    request, decoder = {"layers": layers, **INPUTS[input_name], **fields}, None
    if layers[0]["type"] == "encoder_decoder":
        request["decoder_input"] = [
            RANDOM.normal(size=(n, 1)) for n in ((2, 4, 3) if input_name != "sequences" else [3] * 3)
        ]
        decoder = parse_decoder_input(request["decoder_input"], 3, False, limits=Limits())[1]
    step = Step.model_validate(request)
    plan = Plan(
        step.layers,
        parse_input(step.input, step.lengths, infer_input_spec(step.layers).layout, limits=Limits())[1],
        decoder,
        limits=Limits(),
    )
    random = np.random.RandomState(1)
    params = {name: random.normal(size=tensor.shape.sizes) / 2 for name, tensor in plan.parameters.items()}
    return request | {"params": params, "target": create_random_target(random, plan.output.shape, step.loss.type)}


def assert_reproduced(request):
    trace, namespace = run(request), {"print": lambda *_, **__: None}
    try:
        exec(generate_script(trace), namespace)
    finally:
        torch.set_default_dtype(torch.float32)

    def assert_close(actual, expected):
        scale = max(1.0, np.abs(expected).max())
        np.testing.assert_allclose(actual.detach().numpy(), expected, rtol=0, atol=1e-9 * scale, equal_nan=False)

    assert_close(namespace["loss"], trace.loss)
    if trace.plan.input.has_delta:
        assert_close(namespace["x"].grad, trace["input.a.delta"][:, : namespace["x"].shape[1]])
    for name in trace.plan.parameters:
        parameter, rows = namespace["parameter_slices"][name]
        assert_close(namespace["gradients"][name], trace[f"{name}.grad"])
        assert_close(parameter[rows], trace[f"{name}.updated"])
    if trace.plan.parameters:
        assert_close(namespace["loss_after"], trace.loss_after)


def test_every_layer_type_has_a_writer_and_a_case():
    requests = [run(create_request(layers, input_names[0])).prepared_step.request for layers, input_names in NETWORKS]
    assert (
        {each.type for step in requests for each in walk_layers(step.layers)} == set(LAYER_TYPES) == set(LAYER_WRITERS)
    )


@pytest.mark.parametrize(
    ("layers", "input_names"), NETWORKS, ids=["-".join(each["type"] for each in n) for n, _ in NETWORKS]
)
def test_layers(layers, input_names):
    for input_name in input_names:
        assert_reproduced(create_request(layers, input_name))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(
    ("loss", "activation"),
    [("mse", "tanh"), ("upstream", "relu"), ("cross_entropy", "softmax"), ("binary_cross_entropy", "sigmoid")],
)
def test_losses(loss, activation, reduction):
    settings = {"type": loss, "reduction": reduction}
    for input_name in ALL_INPUTS:
        assert_reproduced(
            create_request(
                [create_layer("batch_norm"), create_layer("activation", activation=activation)],
                input_name,
                loss=settings,
            )
        )
    for layer_type, input_name, step in itertools.product(("dense", "rnn"), SEQUENCE_INPUTS, (None, 5)):
        layers = [create_layer(layer_type, units=3, activation=activation)]
        assert_reproduced(create_request(layers, input_name, loss=settings | {"only_step": step}))


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("gain", [1, 40, 2000])
def test_last_rnn_with_cross_entropy(options, gain):
    for loss, activation in (("binary_cross_entropy", "sigmoid"), ("cross_entropy", "softmax")):
        if activation == "sigmoid" or not options.get("bidirectional"):
            request = create_request(
                [create_layer("rnn", units=3, activation=activation, **options)], "ragged", loss={"type": loss}
            )
            assert_reproduced(request | {"input": request["input"] * gain})


@pytest.mark.parametrize("layer_type", ["layer_norm", "batch_norm"])
@pytest.mark.parametrize("scale", [1e12, 1e160, 1e300])
def test_normalization_of_large_inputs(layer_type, scale):
    for input_name in ALL_INPUTS:
        request = create_request([create_layer(layer_type)], input_name)
        assert_reproduced(request | {"input": request["input"] * scale})


@pytest.mark.parametrize(
    ("scale", "optimizer"),
    [
        (1e160, {"type": "adam"}),
        (1e300, {"type": "adam", "weight_decay": 0.1, "frozen": ["*.b"]}),
        (1e156, {"type": "adam", "state": {"steps": 2, "m": {"dense1.b": [1e153, 1]}, "v": {"dense1.b": [1e308, 1]}}}),
        (1, {"type": "adam", "state": {"steps": 2, "m": {"dense1.b": [1e200, 1]}, "v": {"dense1.b": [-1e200, 1]}}}),
        (1, {"type": "adam", "state": {"steps": 1, "m": {"dense1.b": [1e308, 1]}, "v": {"dense1.b": [-1e308, 1]}}}),
        (1e160, {"clip_norm": 1}),
        (1e300, {"clip_norm": 1e-30, "lr": 1e30}),
        (1e-200, {"clip_norm": 1e-210, "lr": 1e210}),
    ],
)
def test_updates_from_extreme_gradients(scale, optimizer):
    request = create_request(
        [create_layer("dense", units=2)], "vectors", loss={"type": "upstream"}, optimizer=optimizer
    )
    assert_reproduced(request | {"target": request["target"] * scale})


MOMENT_ESTIMATES = {"gru1.b_hg": [0.1, 0.2], "lstm1.W_hg": [[0.3, 0.1], [0.2, 0.4]], "lstm1.b_o": [0.5, 0.6]}


@pytest.mark.parametrize(
    "optimizer",
    [
        {"clip_norm": 0.01, "clip_value": 0.002, "weight_decay": 0.1},
        {"clip_norm": 100.0},
        {
            "momentum": 0.9,
            "state": {"m": MOMENT_ESTIMATES},
            "frozen": ["*.b_o", "*.W"],
            "weight_decay": 0.1,
            "clip_norm": 0.01,
        },
        {"type": "adam"},
        {"type": "adam", "state": {"steps": 4}},
        {
            "type": "adam",
            "lr": 0.05,
            "state": {"steps": 3, "m": MOMENT_ESTIMATES, "v": MOMENT_ESTIMATES},
            "frozen": ["lstm1.W_h*"],
        },
    ],
)
def test_optimizers(optimizer):
    layers = [create_layer("gru", units=2, reset="after"), create_layer("lstm", units=2), DENSE]
    assert_reproduced(create_request(layers, "ragged", optimizer=optimizer))


def test_layer_names_are_never_executed():
    unusual_names = [
        "隐藏层",
        "class",
        "1st",
        "a b",
        "'); raise SystemExit #",
        '"""',
        "\\",
        "a;=1+1;",
        "{x!r} %s",
        "# coding: utf-7",
        "RescaledNorm",
        "ﬁ",
        "fi",
        "x",
        "decoder",
        "target",
        "dense",
    ]
    reserved = [name for name in dir(torch.nn.Module()) if not name.startswith("_")] + ["_modules", "__private"]
    for layer_type in (
        create_layer("dense", units=2),
        create_layer("conv1d", filters=2, kernel=1, padding=1),
        create_layer("dropout", rate=0.01),
    ):
        layers = [
            create_layer("residual", layers=[create_layer("layer_norm")]),
            *(layer_type | {"name": name} for name in unusual_names + reserved),
        ]
        assert_reproduced(create_request(layers, "ragged", optimizer={"frozen": ["*"]}))


@pytest.mark.parametrize("lesson", load_lessons("en"), ids=lambda lesson: lesson.id)
def test_lessons(lesson):
    for request in (lesson.step, *(change.step for change in lesson.changes)):
        trace = run(request)
        if all(np.isfinite(trace[address]).all() for address in trace) and np.isfinite(trace.loss_after):
            assert_reproduced(request)
        else:  # Non-finite values cannot be compared.
            compile(generate_script(trace), "step.py", "exec")
