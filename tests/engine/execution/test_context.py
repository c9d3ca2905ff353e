"""Limits and cancellation come from the caller's context."""

import pickle

import pytest

from nablascope.engine import ErrorCode, ExecutionContext, Limits, OperationCancelledError, RefusalError, run

DENSE, LAST_STATE = {"type": "dense", "units": 1}, {"type": "rnn", "units": 1, "output": "last"}
DATA = {"input": [[1]], "target": [[1]]}


def create_nested_layer(depth):
    return {"type": "parallel", "branches": [[create_nested_layer(depth - 1)]]} if depth else DENSE


OVER_DEFAULT_LIMITS = {
    "layers": ({"layers": [DENSE] * 401, "optimizer": {"frozen": ["dense1.b"] * 401}, **DATA}, {"layers": 401}),
    "branches": (
        {"layers": [{"type": "parallel", "branches": [[DENSE]] * 401}, DENSE], **DATA},
        {"layers": 403},
    ),
    "nesting": ({"layers": [create_nested_layer(32)], **DATA}, {"nesting": 32}),
    "parameters": ({"layers": [DENSE | {"units": 1000}] * 2, "data": {"task": "random"}}, {"parameters": 2_000_000}),
    **{
        data["task"]: ({"layers": [LAST_STATE], "data": data}, {"time_steps": 2001})
        for data in (
            {"task": "random", "size": 2001},
            {"task": "adding", "length": 2001},
            {"task": "remember", "length": 2001, "symbols": 2},
            {"task": "sentence", "text": "a " * 2001 + "| b"},
        )
    },
}


@pytest.mark.parametrize("name", OVER_DEFAULT_LIMITS)
def test_a_caller_can_raise_a_limit(name):
    request, limits = OVER_DEFAULT_LIMITS[name]
    with pytest.raises(RefusalError) as error:
        run(request)
    assert error.value.code == ErrorCode.LIMIT_EXCEEDED
    assert run(request, ExecutionContext(Limits(**limits))).loss >= 0


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"data": {"task": "adding"}}, ("data",)),
        ({"input": [[[1]] * 60, [[1]]], "target": [1, 1]}, ("input",)),
        ({"input": [[[1]]], "target": [[[1]] * 60, [[1]]]}, ("target",)),
    ],
)
def test_a_lowered_limit_is_checked_before_a_batch_is_allocated(fields, path):
    with pytest.raises(RefusalError, match="100") as error:
        run({"layers": [LAST_STATE], **fields}, ExecutionContext(Limits(trace_cells=100)))
    assert (error.value.code, error.value.path) == (ErrorCode.LIMIT_EXCEEDED, path)


def test_cancellation():
    with pytest.raises(OperationCancelledError):
        run({"layers": [DENSE], **DATA}, ExecutionContext(is_cancelled=lambda: True))


def test_a_trace_and_its_context_can_be_pickled():
    trace = run({"layers": [LAST_STATE], "data": {"task": "adding"}}, ExecutionContext(Limits(layers=3)))
    copy = pickle.loads(pickle.dumps(trace))
    assert (copy.loss, copy.context.limits.layers) == (trace.loss, 3)
    assert run(copy.prepared_step.request, copy.context).loss == trace.loss
