"""Code that applies the loss's mean in the gradients, and not in δ."""

import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.check import check
from support.course_programs import CLASSIFIER, SEQUENCE_MODEL, run_classifier, run_sequence_model
from support.student_programs import run_lstm


@pytest.fixture(scope="module")
def trace():
    return run(CLASSIFIER | {"params": {"h.b": [0.2, -0.1, 0.4, 0.3], "o.b": [-0.2]}})


@pytest.mark.parametrize("decimals", [15, 4])
def test_per_sample_deltas_are_accepted(trace, decimals):
    mine = {address: array.round(decimals) for address, array in run_classifier(trace).items()}
    result = check(trace, mine)
    assert (result.ok, result.convention.divisors, result.convention.scale) == (True, ("samples",), 5)
    assert result.caveats == []
    np.testing.assert_allclose(result.arrays["h.z.delta"].true, mine["h.z.delta"], atol=1e-4)
    np.testing.assert_allclose(result.arrays["h.z.delta"].difference, 0, atol=1e-4)


@pytest.mark.parametrize(
    ("divisor", "divisors"),
    [
        (2, "samples"),
        (3, "steps"),
        (5, "outputs"),
        (6, "samples steps"),
        (10, "samples outputs"),
        (15, "steps outputs"),
        (30, "samples steps outputs"),
    ],
)
def test_any_part_of_the_mean_may_be_applied_to_gradients(divisor, divisors):
    trace = run(SEQUENCE_MODEL)
    result = check(trace, run_sequence_model(trace, gradient_divisor=divisor))
    assert (result.ok, result.convention.divisors) == (True, tuple(divisors.split()))
    result = check(trace, run_sequence_model(trace, "no recurrence", gradient_divisor=divisor))
    assert (result.cause.kind, result.convention.scale) == ("missing_recurrence", divisor)


def test_other_factors_match_no_convention():
    trace = run(SEQUENCE_MODEL)
    assert check(trace, run_sequence_model(trace)).convention is None
    assert not check(trace, run_sequence_model(trace, gradient_divisor=4)).ok
    summed = run(CLASSIFIER | {"loss": {"type": "binary_cross_entropy", "reduction": "sum"}})
    assert not check(summed, {"o.z.delta": 5 * summed["o.z.delta"]}).ok


@pytest.mark.parametrize(
    ("bugs", "first", "kind", "advice"),
    [
        ("no slope", "h.z.delta", "missing_derivative", "σ′(z)"),
        ("slope(a)", "h.z.delta", "derivative_of_output", "1 − a²"),
        ("y - a", "o.z.delta", "sign", "a − y"),
        ("factor 2", "o.z.delta", "scaled", "is 2 times"),
        ("no b1, no b2", "h.a.value", "missing_bias", "h.b, o.b"),
        ("no 1/m in db", "o.b.grad", "scaled", "Divide by 5"),
        ("no 1/m in dW", "o.W.grad", "scaled", "Divide by 5"),
        ("dZ1 / m", "h.z.delta", "scaled", "Divide by 5 exactly once"),
    ],
)
def test_a_bug_is_found_within_the_convention(trace, bugs, first, kind, advice):
    result = check(trace, run_classifier(trace, *bugs.split(", ")))
    assert (result.first_wrong, result.cause.kind, result.convention.scale) == (first, kind, 5)
    assert advice in str(result.cause.message)
    assert set(result.cause.explains) == {address for address, array in result.arrays.items() if not array.ok}


def test_code_that_never_divides_has_no_convention(trace):
    result = check(trace, run_classifier(trace, "no 1/m in dW", "no 1/m in db"))
    assert (result.first_wrong, result.cause.kind, result.convention) == ("o.z.delta", "scaled", None)
    assert "either in the first δ, or in every parameter's gradient" in str(result.cause.message)


def test_division_in_the_update_is_reported_as_misplaced(trace):
    mine = run_classifier(trace, "no 1/m in dW", "no 1/m in db")
    mine["o.W.updated"] = trace["o.W.value"] - 0.1 / 5 * mine["o.W.grad"]
    result = check(trace, mine)
    assert result.first_wrong == "o.W.grad"
    assert "Move that division" in str(result.cause.message)


def test_deltas_alone_do_not_show_the_division(trace):
    result = check(trace, {"o.z.delta": run_classifier(trace)["o.z.delta"]})
    assert result.ok
    assert [caveat.kind for caveat in result.caveats] == ["not_given", "mean_not_checked"]


def test_unknown_cause_reports_the_first_wrong_time_step():
    trace = run(SEQUENCE_MODEL)
    result = check(trace, {"r.z.delta": run_sequence_model(trace, "damped", gradient_divisor=6)["r.z.delta"]})
    assert (result.cause.kind, result.convention.scale, result.arrays["r.z.delta"].step) == ("unknown", 6, 1)


def test_recurrent_bug_is_found_when_every_delta_is_wrong():
    request, mine = run_lstm("no dc_next")
    result = check(run(request), {name: 8 * array if "delta" in name else array for name, array in mine.items()})
    assert (result.first_wrong, result.cause.kind, result.convention.scale) == ("m.c.delta", "cell_not_carried", 8)
