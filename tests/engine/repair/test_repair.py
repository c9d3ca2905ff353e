from contextlib import suppress
from typing import get_args

import numpy as np
import pytest

from nablascope.engine import RefusalError, Step, run
from nablascope.engine.common.context import ExecutionContext, OperationCancelledError
from nablascope.engine.common.errors import ErrorCode
from nablascope.engine.common.limits import Limits
from nablascope.engine.datasets.registry import AnyDataset
from nablascope.engine.layers.registry import LAYER_TYPES
from nablascope.engine.repair.pipeline import repair_request
from nablascope.engine.request.validation import parse_model

TASKS = [get_args(task.model_fields["task"].annotation)[0] for task in get_args(get_args(AnyDataset)[0])]


def create_layer(kind, **fields):
    return {"type": kind, **fields}


def create_default_layer(kind):
    """Return the layer with the example values that the page's editor uses."""
    fields = LAYER_TYPES[kind].model_fields
    return create_layer(kind, **{name: field.examples[0] for name, field in fields.items() if field.examples})


def create_dense(units, activation=None):
    return create_layer("dense", units=units) | ({"activation": activation} if activation else {})


def run_repair(request, keep="layers"):
    result = repair_request(parse_model(Step, request), keep)
    return result.step, [str(note) for note in result.notes]


def list_layer_types(repaired):
    return [each["type"] for each in repaired["layers"]]


CONV, POOL = create_layer("conv2d", filters=3, kernel=3), create_layer("max_pool", size=2)
EMBEDDING = create_layer("embedding", vocabulary=3, units=3)
ENTROPY = {"loss": {"type": "cross_entropy"}}
NETWORKS = {
    "dense": [create_dense(5, "tanh"), create_dense(3)],
    "cnn": [CONV, POOL, create_layer("flatten"), create_dense(3, "softmax")],
    "last": [create_layer("lstm", units=5, output="last"), create_dense(3)],
    "sequence": [create_layer("gru", units=5)],
    "text": [EMBEDDING, create_layer("conv1d", filters=2, kernel=2), create_layer("global_max_pool"), create_dense(3)],
    "attention": [EMBEDDING, create_layer("attention", units=3), create_layer("layer_norm")],
    "translator": [create_layer("encoder_decoder", cell="gru", units=5), create_dense(3)],
}
TOKEN_TASKS = {"sentence", "next_token", "remember", "reverse"}
SEQUENCE_TASKS = TOKEN_TASKS | {"sine", "adding"}
COMPATIBLE_TASKS = {
    "dense": set(TASKS),
    "cnn": {"digits", "shapes"},
    "last": SEQUENCE_TASKS,
    "sequence": SEQUENCE_TASKS,
    "text": TOKEN_TASKS,
    "attention": TOKEN_TASKS,
    "translator": {"reverse"},
}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("task", TASKS)
def test_any_task_can_be_chosen_for_any_network(task, network):
    request = {"layers": NETWORKS[network], "data": {"task": task}}
    repaired, notes = run_repair(request, "data")
    assert repaired["data"] == {"task": task}
    assert np.isfinite(run(repaired).loss)
    assert bool(notes) == (repaired != request)
    assert any("replaced with a small default network" in note for note in notes) == (
        task not in COMPATIBLE_TASKS[network] | {"random"}
    )
    if task != "random":
        assert ("entropy" in repaired.get("loss", {}).get("type", "")) == (task not in ("sine", "adding"))
    assert run_repair(repaired, "data") == (repaired, [])

    repaired, _ = run_repair(request, "layers")
    assert np.isfinite(run(repaired).loss)
    assert set(list_layer_types(request)) <= set(list_layer_types(repaired))
    is_time_axis_reduced = network == "text" and task in ("next_token", "reverse")
    assert repaired["data"]["task"] == (
        task if task in COMPATIBLE_TASKS[network] and not is_time_axis_reduced else "random"
    )


VALID_REQUESTS = {
    "dense": {"layers": [create_dense(5, "tanh"), create_dense(1)], "data": {"task": "xor", "batch": 1}},
    "cnn": {
        "layers": [CONV, POOL, create_layer("flatten"), create_dense(10, "softmax")],
        "data": {"task": "digits"},
        **ENTROPY,
    },
    "last": {"layers": [NETWORKS["last"][0], create_dense(4, "softmax")], "data": {"task": "remember"}, **ENTROPY},
    "sequence": {"layers": [create_layer("rnn", units=5), create_dense(1)], "data": {"task": "sine"}},
}
SEQUENCE_LAYER_TYPES = {"conv1d", "k_max_pool", "chunk_max_pool", "embedding", "rnn", "gru", "lstm", "encoder_decoder"}
INCOMPATIBLE_TYPES = {
    "dense": set(),
    "cnn": SEQUENCE_LAYER_TYPES | {"attention"},
    "last": {"conv2d"},
    "sequence": {"conv2d"},
}


@pytest.mark.parametrize("network", VALID_REQUESTS)
@pytest.mark.parametrize("kind", LAYER_TYPES)
def test_any_layer_can_be_added(kind, network):
    *body, last = VALID_REQUESTS[network]["layers"]
    request = VALID_REQUESTS[network] | {"layers": [*body, create_default_layer(kind), last]}
    if kind in INCOMPATIBLE_TYPES[network]:
        with pytest.raises(RefusalError) as original:
            run(request)
        with pytest.raises(RefusalError) as error:
            run_repair(request)
        assert str(error.value) == str(original.value)
        return
    repaired, notes = run_repair(request)
    assert np.isfinite(run(repaired).loss)
    assert set(list_layer_types(request)) <= set(list_layer_types(repaired))
    assert bool(notes) == (repaired != request)
    if network == "cnn" or (network == "last" and kind != "encoder_decoder"):
        assert repaired["data"] == request["data"]


def test_result_has_only_given_or_changed_fields():
    repaired, notes = run_repair({"layers": [CONV, create_dense(3)], "data": {"task": "shapes"}}, "data")
    assert repaired == {
        "layers": [CONV, create_layer("flatten"), create_dense(4, "softmax")],
        "data": {"task": "shapes"},
        **ENTROPY,
    }
    assert notes == [
        "Inserted flatten before the dense layer.",
        "Set units of the dense layer to 4.",
        "Set activation of the dense layer to softmax.",
        "Set the loss to cross_entropy.",
    ]


def test_residual_and_parallel_branches_are_repaired_for_images():
    inner = [
        create_layer("residual", layers=[create_dense(4)]),
        create_layer("parallel", branches=[[create_dense(2)], [CONV]]),
    ]
    repaired, _ = run_repair({"layers": [CONV, *inner, create_dense(4)], "data": {"task": "shapes"}})
    assert repaired["layers"][1]["layers"] == [create_layer("conv2d", filters=3, kernel=1)]
    assert repaired["layers"][2]["branches"] == [
        [create_layer("conv2d", filters=2, kernel=1)],
        [CONV | {"padding": "same"}],
    ]


def test_a_changed_activation_changes_the_loss():
    repaired, _ = run_repair(
        {"layers": [create_dense(1, "tanh")], "data": {"task": "xor"}, "loss": {"type": "binary_cross_entropy"}}
    )
    assert (repaired["layers"], repaired["loss"]) == ([create_dense(1, "tanh")], {"type": "half_squared_error"})


@pytest.mark.parametrize(
    ("given_data", "layers", "expected_layers"),
    [
        ({"input": [0.5, -1], "target": [1, 0, 0]}, [create_dense(2)], [create_dense(3)]),
        ({"input": [[1], [2]], "target": [4, 0], **ENTROPY}, [create_dense(3)], [create_dense(5, "softmax")]),
        ({"input": [[0, 7]], "target": [[[1], [2]]]}, [EMBEDDING], [EMBEDDING | {"vocabulary": 8}, create_dense(1)]),
        (
            {"input": [[[1], [2]]], "target": [[1]]},
            [create_layer("rnn", units=1)],
            [create_layer("rnn", units=1, output="last")],
        ),
    ],
)
def test_given_data_is_preserved(given_data, layers, expected_layers):
    assert run_repair(given_data | {"layers": layers}, "data")[0] == given_data | {"layers": expected_layers}


def test_only_stale_fields_are_removed():
    request = {
        "layers": [create_dense(2), create_dense(1)],
        "input": [[1, 2]],
        "target": [[1]],
        "labels": {"classes": ["a", "b"], "tokens": [["x"]]},
        "params": {"dense1.W": [[1, 2]], "dense2.b": [3], "gone.W": [[1]]},
        "optimizer": {"type": "adam", "frozen": ["*.b", "gone.*"], "state": {"m": {"dense1.b": [1]}}},
    }
    repaired, notes = run_repair(request)
    kept = {"labels": {}, "params": {"dense2.b": [3]}, "optimizer": {"type": "adam", "frozen": ["*.b"]}}
    assert repaired == request | kept
    assert len(notes) == 5


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"layers": [CONV], "input": [[[1.0]]], "target": [[1]]}, "channel axis"),
        ({"layers": [create_dense(1)], "input": [[1]], "target": [[1]], "data": {"task": "xor"}}, "one of the two"),
        ({"layers": [create_dense(2000), create_dense(2000), create_dense(1)], "data": {"task": "xor"}}, "limit"),
        ({"layers": [create_dense(1)], "data": {"task": "sentence", "text": " "}}, "empty"),
    ],
)
@pytest.mark.parametrize("keep", ["layers", "data"])
def test_unrepairable_request_raises_its_error(request_, cause, keep):
    with pytest.raises(RefusalError, match=cause):
        run_repair(request_, keep)


def test_random_requests_are_repaired_or_rejected():
    random, repaired_count = np.random.default_rng(0), 0
    given_data = [
        {"input": [[1, 2]], "target": [1], **ENTROPY},
        {"input": [[[1], [2], [3]]], "target": [[[1], [0], [1]]]},
    ]
    sources = [*given_data, *({"data": {"task": task}} for task in TASKS)]
    for _ in range(300):
        layers = [create_default_layer(str(kind)) for kind in random.choice(list(LAYER_TYPES), random.integers(1, 4))]
        with suppress(RefusalError):
            repaired, _ = run_repair(random.choice(sources) | {"layers": layers}, random.choice(["layers", "data"]))
            repaired_count += bool(np.isfinite(run(repaired).loss))
    assert repaired_count > 200


def test_a_pinned_field_keeps_its_value_even_if_its_layer_moves():
    layers = [{"type": "conv2d", "filters": 1, "kernel": 1}, {"type": "dense", "units": 1}]
    repaired = parse_model(Step, {"layers": layers, "input": [[[[1, 2], [3, 4]]]], "target": [[0, 1]]})
    assert (
        repair_request(repaired, pinned=[("layers", 0, "kernel"), ("layers", 9, "units")]).step["layers"][2]["units"]
        == 2
    )
    with pytest.raises(RefusalError):
        repair_request(repaired, pinned=[("layers", 1, "units")])
    repaired = parse_model(Step, repaired.model_dump(exclude_unset=True) | {"target": [[0]]})
    assert repair_request(repaired, pinned=[("layers", 1, "units")]).step["layers"][2] == layers[1]


@pytest.mark.parametrize("state", [{"h": [1, 2, 3]}, {"c": [1, 2]}, {"h": [[1, 2], [3]]}, {"h": ["a", "b"]}])
def test_invalid_initial_state_is_removed(state):
    layer = create_layer("gru", units=2)
    request = {"layers": [layer], "data": {"task": "random"}}
    assert run_repair(request | {"layers": [layer | {"initial_state": state}]})[0] == request


def test_loss_step_past_the_sequence_is_removed():
    request = {"layers": [create_layer("rnn", units=1)], "input": [[[1], [2]]], "target": [[[1], [0]]]}
    assert run_repair(request | {"loss": {"only_step": 5}})[0] == request | {"loss": {}}


def test_window_larger_than_the_task_replaces_the_layers_only_if_data_is_kept():
    request = {"layers": [CONV | {"kernel": 50}], "data": {"task": "digits"}}
    assert run_repair(request, "data")[0]["layers"][0]["kernel"] == 3
    with pytest.raises(RefusalError):
        run_repair(request, "layers")


def test_repair_uses_the_limits_and_cancellation_of_its_context():
    request = parse_model(Step, {"layers": [create_dense(50), create_dense(3)], "data": {"task": "xor"}})
    with pytest.raises(RefusalError) as error:
        repair_request(request, "data", context=ExecutionContext(Limits(parameters=100)))
    assert error.value.code == ErrorCode.LIMIT_EXCEEDED
    with pytest.raises(OperationCancelledError):
        repair_request(request, "data", context=ExecutionContext(is_cancelled=lambda: True))
