"""The tolerance, the order of computation, and the accepted array shapes."""

import numpy as np
import pytest

from nablascope.engine import RefusalError, run
from nablascope.engine.check import check
from support.networks import create_random_request


def is_within_tolerance(actual, expected):
    """The input is the one array that a request can set to anything."""
    trace = run({"layers": [{"type": "activation"}], "input": expected, "target": expected})
    return check(trace, {"input.a.value": actual}).ok


@pytest.mark.parametrize(
    ("actual", "expected", "is_match"),
    [
        ([np.pi, 1 / 3 + 3e-5], [np.pi, 1 / 3], True),
        ([np.pi, 1 / 3 + 3.3e-5], [np.pi, 1 / 3], False),
        ([0.1235, 0.25], [0.1234, 0.25004], True),
        ([0.1236, 0.25], [0.1234, 0.25004], False),
        ([0.1234, 0.25], [0.1234, 0.2503], False),
        ([0.3, 1.0], [0.34, 1.0], True),
        ([0.3, 1.0], [0.36, 1.0], False),
        ([0.0, 0.0], [2e-9, 1e-9], False),
        ([1e-13, 2e-13], [2e-13, 4e-13], False),
        ([1.234e-2, 5.678e-7], [1.23444e-2, 5.67811e-7], True),
        ([1.236e-2, 5.678e-7], [1.23444e-2, 5.67811e-7], False),
        ([1.234e10, 5.678e9], [1.23444e10, 5.67811e9], True),
        ([100, 200], [103, 200], False),
        ([0, 0], [0, 0], True),
        ([1e-320, 1e308], [0, 1e308], True),
    ],
)
def test_tolerance(actual, expected, is_match):
    assert is_within_tolerance(actual, expected) == is_match


@pytest.fixture(scope="module")
def bidirectional_trace():
    return run(
        create_random_request([{"type": "lstm", "name": "m", "units": 2, "bidirectional": True}], "sequences", (5, 3))
    )


def corrupt_array(trace, address, *steps):
    array = trace[address].copy()
    array[0, steps, 1] += 1
    return {address: array}


@pytest.mark.parametrize(
    ("early", "late", "time_step"),
    [
        (("m.forward.h.value", 1, 4), ("m.forward.i.value", 2), 1),
        (("m.forward.i.value", 2), ("m.forward.h.value", 2), 2),
        (("m.reverse.h.value", 0, 3), ("m.reverse.i.value", 2), 3),
        (("m.forward.z_i.delta", 0, 3), ("m.forward.h.delta", 2), 3),
        (("m.reverse.z_i.delta", 1, 4), ("m.reverse.h.delta", 2), 1),
        (("m.a.value", 4), ("m.a.delta", 0), 4),
    ],
)
def test_the_first_wrong_array_is_the_first_in_time(bidirectional_trace, early, late, time_step):
    result = check(
        bidirectional_trace, corrupt_array(bidirectional_trace, *late) | corrupt_array(bidirectional_trace, *early)
    )
    verdict = result.arrays[early[0]]
    assert (result.first_wrong, verdict.step, verdict.cell) == (early[0], time_step, (0, time_step, 1))
    assert verdict.wrong_cells == len(early) - 1
    assert verdict.difference[verdict.cell] == pytest.approx(1)


def test_sequences_may_be_ragged_but_padding_must_be_zero(bidirectional_trace):
    a = bidirectional_trace["m.a.value"]
    assert check(bidirectional_trace, {"m.a.value": [a[0].tolist(), a[1, :3].tolist()]}).ok
    assert check(bidirectional_trace, {"m.a.value": np.where(a == 0, 7, a)}).cause.kind == "padding_not_masked"
    assert check(bidirectional_trace, {"m.a.value": a.swapaxes(0, 1)}).cause.kind == "transposed"


@pytest.fixture(scope="module")
def single_sample_trace():
    layers = [{"type": "dense", "name": "h", "units": 3}, {"type": "dense", "name": "out", "units": 1}]
    return run({"layers": layers, "input": [0.5, -1.0], "target": [1.0]})


def test_one_sample_may_be_flat_or_a_column(single_sample_trace):
    delta, bias = single_sample_trace["h.z.delta"], single_sample_trace["h.b.grad"]
    assert check(single_sample_trace, {"h.z.delta": delta[0], "h.b.grad": bias[:, None]}).ok
    assert check(
        single_sample_trace, {"h.z.delta": delta.T, "out.a.value": single_sample_trace["out.a.value"].item()}
    ).ok


def test_other_shapes_are_wrong_and_never_broadcast(single_sample_trace):
    for address in ("h.W.grad", "out.W.grad"):
        assert check(single_sample_trace, {address: single_sample_trace[address].T}).cause.kind == "transposed"
    for mine in (single_sample_trace["h.W.grad"].ravel(), single_sample_trace["h.W.grad"][0], 0.0):
        result = check(single_sample_trace, {"h.W.grad": mine})
        assert (result.cause.kind, result.arrays["h.W.grad"].difference) == ("wrong_shape", None)


def test_a_transposed_array_is_still_searched_for_a_second_mistake(single_sample_trace):
    result = check(single_sample_trace, {"h.W.grad": -single_sample_trace["h.W.grad"].T})
    assert (result.cause.kind, result.arrays["h.W.grad"].transposed) == ("sign", True)


@pytest.mark.parametrize(
    "mine",
    [
        {},
        {"h.W": [1]},
        {"h.W.delta": [1]},
        {"h.b.grad": [1, "2", True]},
        {"h.b.grad": None},
        {"h.W.grad": [[1, 2], [3]]},
    ],
)
def test_invalid_submission_is_rejected_with_its_path(single_sample_trace, mine):
    with pytest.raises(RefusalError) as error:
        check(single_sample_trace, mine)
    assert error.value.path == ("mine", *mine)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, None])
def test_non_finite_element_is_a_mismatch(single_sample_trace, value):
    mine = {address: single_sample_trace[address].round(4).tolist() for address in ("out.W.grad", "h.W.grad")}
    mine["h.W.grad"][2][1] = value
    result = check(single_sample_trace, mine)
    verdict = result.arrays["h.W.grad"]
    assert (result.first_wrong, result.cause.kind) == ("h.W.grad", "non_finite")
    assert (verdict.wrong_cells, verdict.cell, result.arrays["out.W.grad"].ok) == (1, (2, 1), True)

    result = check(single_sample_trace, mine | {"out.W.grad": -single_sample_trace["out.W.grad"]})
    assert (result.cause.kind, result.cause.explains) == ("sign", ["out.W.grad"])


def test_ragged_array_may_contain_nan(bidirectional_trace):
    a = bidirectional_trace["m.a.value"]
    assert check(bidirectional_trace, {"m.a.value": [a[0], [[None] * 4] * 3]}).cause.kind == "non_finite"


def test_unsubmitted_arrays_are_not_assumed_correct(single_sample_trace):
    mine = {"h.z.value": [1.0, 2.0, 3.5]}
    assert "other values for input.a.value, h.W.value, h.b.value" in str(check(single_sample_trace, mine).cause.message)
    mine |= {address: single_sample_trace[address] for address in ("input.a.value", "h.W.value", "h.b.value")}
    assert "the bug is in the line that computes it" in str(check(single_sample_trace, mine).cause.message)
    assert "is given, not computed" in str(check(single_sample_trace, {"input.a.value": [0.7, 3.0]}).cause.message)


def test_an_array_that_overflowed_is_not_compared():
    request = {"layers": [{"type": "dense", "units": 1}], "input": [1e200, 1], "target": [0]}
    result = check(run(request | {"params": {"dense1.W": [[1e200, 1]]}}), {"dense1.W.grad": [1, 2]})
    assert result.cause.kind == "unknown"
    assert "overflows" in str(result.cause.message)
