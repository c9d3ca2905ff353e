import json
import math
import pickle
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import RefusalError, Step, run
from nablascope.engine.common.context import DEFAULT_CONTEXT, ExecutionContext, OperationCancelledError
from nablascope.engine.common.limits import Limits
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training import run as run_module
from nablascope.engine.training.run import iterate_training_lines, run_training_slice
from support.networks import create_layer_request, list_variants

HIDDEN, SINGLE_OUTPUT = {"type": "dense", "units": 6, "activation": "tanh"}, {"type": "dense", "units": 1}
XOR = {
    "layers": [HIDDEN, SINGLE_OUTPUT | {"activation": "sigmoid"}],
    "data": {"task": "xor"},
    "loss": {"type": "binary_cross_entropy"},
    "optimizer": {"type": "adam", "lr": 0.1},
}


def run_training(request, step_count):
    return list(iterate_training_lines(parse_model(Step, request), step_count))


def apply_checkpoint(request, line):
    return request | {key: line[key] for key in ("params", "optimizer", "step_index")}


def test_a_checkpoint_reproduces_the_metrics_of_its_line():
    layers = [{"type": "gru", "name": "gru", "units": 3}, {"type": "dense", "units": 4, "activation": "softmax"}]
    request = {"layers": layers, "data": {"task": "next_token", "text": "a b c d a\nb a"}}
    lines = run_training(request, 150)
    assert sum("params" in line for line in lines) == 51
    line = lines[90]
    trace = run(apply_checkpoint(request, line))
    assert line["loss"] == trace.loss
    grads = [trace[address].ravel() for address in trace if address.startswith("gru.") and address.endswith(".grad")]
    assert_allclose(line["gradients"]["gru"], np.linalg.norm(np.concatenate(grads)))
    predictions = trace["dense1.a.value"].argmax(2)
    assert line["accuracy"] == np.mean(np.append(predictions[0], predictions[1, 0]) == [1, 2, 3, 0, 0])


@pytest.mark.parametrize("data", [{"task": "xor"}, {"task": "spirals", "batch": 16}])
@pytest.mark.parametrize("update_count", [1, 4, 9])
def test_the_last_line_has_the_metrics_of_its_own_checkpoint(data, update_count):
    request = XOR | {"data": data, "layers": [HIDDEN, {"type": "dropout", "rate": 0.2}, XOR["layers"][1]]}
    last = run_training(request, update_count)[-1]
    trace = run(apply_checkpoint(request, last))
    assert last["metrics"]["loss"] == trace.loss
    assert last["metrics"]["accuracy"] == np.mean((trace["dense2.a.value"] > 0.5) == trace["loss.target.value"])
    expected_norm = np.linalg.norm(np.append(trace["dense1.W.grad"], trace["dense1.b.grad"]))
    assert_allclose(last["metrics"]["gradients"]["dense1"], expected_norm)
    assert not {"step", "loss", "accuracy", "gradients"} & last.keys()


def test_the_boundary_is_the_networks_output():
    *lines, last = run_training(XOR, 100)
    assert lines[-1]["accuracy"] == 1
    boundary = last["boundary"]
    assert (boundary.names, boundary.classes) == (["0", "1"], [0, 1, 1, 0])
    point = {"input": [boundary.x[40], boundary.y[20]], "target": [0], "data": None}
    assert_allclose(
        boundary.outputs[1, 20, 40], run(apply_checkpoint(XOR, last) | point)["dense2.a.value"][0, 0], atol=5e-4
    )


def test_the_boundary_has_no_dropout_and_the_batchs_own_statistics():
    layers = [{"type": "batch_norm"}, {"type": "dropout", "rate": 0.5}, XOR["layers"][1]]
    x = np.array([[0, 0], [1, 5], [9, 1]])
    request = {"layers": layers, "input": x, "target": [[0], [1], [1]], "params": {"dense1.W": [[1, 0]]}}
    boundary = run_training(request, 1)[0]["boundary"]
    z = (boundary.x - x[:, 0].mean()) / x[:, 0].std()
    assert_allclose(boundary.outputs[1, 7], 1 / (1 + np.exp(-z)), atol=6e-4)


def test_regression_has_no_accuracy_or_boundary():
    line = run_training({"layers": [SINGLE_OUTPUT], "input": [[1, 2]], "target": [[1]]}, 1)[0]
    assert not {"accuracy", "boundary"} & line.keys()


@pytest.mark.parametrize(("x", "optimizer"), [(3.0, {"lr": 50}), (1e200, {"type": "adam"})])
def test_overflow_ends_the_run_at_a_finite_checkpoint(x, optimizer):
    request = {"layers": [SINGLE_OUTPUT], "input": [[x]], "target": [[1]], "optimizer": optimizer}
    *lines, last = run_training(request, 500)
    assert last["step_index"] == len(lines) < 500
    assert np.isfinite([line["loss"] for line in lines]).all()
    (finding,) = last["findings"]
    assert finding.kind == "overflow"
    assert finding.at in run(apply_checkpoint(request, last))


def test_adam_resumes_exactly_where_its_second_moment_exceeds_the_float_range():
    request = {"layers": [SINGLE_OUTPUT], "input": [[1e100]], "target": [[1]], "optimizer": {"type": "adam"}}
    first, *_, last = run_training(request, 6)
    assert last["metrics"]["loss"] < first["loss"]
    assert run_training(apply_checkpoint(request, run_training(request, 3)[-1]), 3)[-1]["metrics"] == last["metrics"]


def run_in_slices(request, step_count, slice_seconds, context=DEFAULT_CONTEXT):
    """Return the lines of each slice. The progress is pickled between slices, as it is between worker processes."""
    slices, progress = [], None
    while progress or not slices:
        lines, progress = run_training_slice(parse_model(Step, request), step_count, progress, slice_seconds, context)
        slices.append(lines)
        progress = pickle.loads(pickle.dumps(progress))
    return slices


def serialize_lines(lines):
    return json.dumps(lines, default=lambda value: value.tolist() if isinstance(value, np.ndarray) else vars(value))


SLICED_REQUESTS = {
    **{
        name: create_layer_request(**options) | {"optimizer": {"type": "adam"}}
        for name, options in list_variants().items()
    },
    "fixed batch": XOR | {"step_index": 7, "optimizer": {"momentum": 0.9, "frozen": ["*.b"]}},
    "resampled batch": XOR | {"step_index": 7, "data": {"task": "spirals", "batch": 16}},
    "overflow": {"layers": [SINGLE_OUTPUT], "input": [[3]], "target": [[1]], "optimizer": {"lr": 1e60}},
}


@pytest.mark.parametrize("name", SLICED_REQUESTS)
def test_slices_of_one_step_equal_an_uninterrupted_run_bit_for_bit(name):
    request = parse_model(Step, SLICED_REQUESTS[name])
    first_lines, progress = run_training_slice(request, 6, None, math.inf)
    other_lines, progress = run_training_slice(request, 6, progress, math.inf)
    assert (len(first_lines), progress) == (1, None)
    actual = [line for (line,) in run_in_slices(SLICED_REQUESTS[name], 6, 0)]
    assert serialize_lines(actual) == serialize_lines(first_lines + other_lines)


def test_the_timeout_counts_the_time_in_slices_and_not_between_them(monkeypatch):
    clock = SimpleNamespace(seconds=0)

    def spend_one_second():  # polled once per forward pass
        clock.seconds += 1
        return False

    monkeypatch.setattr(run_module, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    request, context = parse_model(Step, XOR), ExecutionContext(Limits(training_seconds=8), spend_one_second)
    line_counts, progress = [], None
    while progress or not line_counts:
        lines, progress = run_training_slice(request, 50, progress, 3, context)
        line_counts.append(len(lines))
        clock.seconds += 1000
    assert line_counts == [1, 3, 3, 3]
    assert (lines[-1]["step_index"], lines[-1]["findings"][0].kind) == (9, "time_limit")


def test_cancellation_interrupts_a_slice_with_resampled_batches():
    poll_counter = count()
    context = ExecutionContext(is_cancelled=lambda: next(poll_counter) >= 5)
    with pytest.raises(OperationCancelledError):
        run_in_slices(SLICED_REQUESTS["resampled batch"], 50, math.inf, context)


@pytest.mark.parametrize(
    ("layers", "step_count", "quantity"),
    [
        ([], 10**30, "training steps"),
        ([HIDDEN | {"units": 600}] * 2, 20_000, "multiplications"),
        ([HIDDEN | {"units": 900}] * 2, 1, "bytes for a checkpoint"),
        ([HIDDEN] * 200, 20_000, "bytes of results"),
    ],
)
def test_limits(layers, step_count, quantity):
    request = XOR | {"layers": [*layers, *XOR["layers"]], "data": {"task": "xor", "batch": 64}}
    with pytest.raises(RefusalError, match=quantity):
        run_training_slice(parse_model(Step, request), step_count)


@pytest.mark.parametrize(("cell", "learns"), [({"type": "lstm", "forget_bias": 3}, True), ({"type": "rnn"}, False)])
def test_recall_from_30_steps_back(cell, learns):
    request = {
        "layers": [cell | {"units": 16, "output": "last"}, {"type": "dense", "units": 4, "activation": "softmax"}],
        "data": {"task": "remember", "length": 31, "batch": 16},
        "loss": {"type": "cross_entropy"},
        "optimizer": {"type": "adam", "lr": 0.01, "clip_norm": 1},
    }
    assert (np.mean([line["accuracy"] for line in run_training(request, 300)[-51:-1]]) > 0.95) == learns
