"""Each cause, tested on the arrays of an independent program that has the bug."""

from functools import partial
from threading import Event

import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.check import check
from nablascope.engine.check.budget import CostBudget
from nablascope.engine.check.mutations import iterate_backward_terms
from nablascope.engine.check.replay import BackwardReplay, TermEdit, find_sources
from nablascope.engine.common.context import DEFAULT_CONTEXT, ExecutionContext, OperationCancelledError
from nablascope.engine.common.limits import Limits
from support.networks import create_layer_request, list_variants
from support.student_programs import run_batch_norm, run_cnn, run_embedding, run_gru, run_lstm, run_mlp

run_classifier, run_average_pool_cnn = partial(run_mlp, entropy=True), partial(run_cnn, pool="avg_pool")

BUGS = [
    (run_mlp, "no slope", "l2.z.delta", "missing_derivative"),
    (partial(run_mlp, layer_indices=[0, 1]), "no slope", "l1.z.delta", "missing_derivative"),
    (partial(run_mlp, layer_indices=[1]), "no slope", "l1.z.delta", "missing_derivative"),
    (run_mlp, "softmax output, no slope", "l2.z.delta", "missing_derivative"),
    (run_mlp, "softmax output, diagonal", "l2.z.delta", "softmax_diagonal"),
    (run_mlp, "slope(a)", "l2.z.delta", "derivative_of_output"),
    (partial(run_classifier, layer_indices=[0]), "slope(a)", "l0.z.delta", "derivative_of_output"),
    (run_mlp, "formula(z)", "l2.z.delta", "derivative_of_input"),
    (run_mlp, "y - a", "l2.z.delta", "sign"),
    (run_mlp, "ascent", "l0.W.updated", "sign"),
    (run_mlp, "sum", "l2.z.delta", "scaled"),
    (run_mlp, "last sample", "l2.W.grad", "not_accumulated"),
    (run_mlp, "update first", "l1.z.delta", "used_updated_weights"),
    (run_mlp, "no transpose", "l1.z.delta", "weights_not_transposed"),
    (run_mlp, "x·W", "l0.a.value", "weights_as_x_w"),
    (partial(run_mlp, layer_indices=[1]), "x·W", "l1.a.value", "weights_as_x_w"),
    (run_classifier, "loss applies softmax", "l2.z.delta", "softmax_twice"),
    (run_classifier, "softmax of a", "l2.z.delta", "softmax_twice"),
    (run_classifier, "jacobian again", "l2.z.delta", "softmax_twice"),
    (run_lstm, "no dc_next", "m.c.delta", "cell_not_carried"),
    (run_lstm, "no dh_next", "m.h.delta", "missing_recurrence"),
    (run_lstm, "no dh_next, no dc_next", "m.h.delta", "missing_recurrence"),
    (run_lstm, "no tanh slope", "m.c.delta", "missing_derivative"),
    (run_lstm, "1 - c²", "m.c.delta", "derivative_of_input"),
    (run_lstm, "tanh(g)", "m.h.delta", "derivative_of_output"),
    (run_lstm, "c[t]", "m.h.delta", "wrong_step"),
    (run_lstm, "h[t]", "m.W_hi.grad", "wrong_step"),
    (run_lstm, "no f", "m.c.delta", "missing_factor"),
    (run_lstm, "no o", "m.c.delta", "missing_factor"),
    (run_lstm, "f[t - 1]", "m.c.delta", "wrong_step"),
    (run_lstm, "c for tanh c", "m.h.delta", "wrong_factor"),
    (run_lstm, "own values", "m.h.delta", "wrong_factor"),
    (run_lstm, "g as sigmoid", "m.h.delta", "wrong_derivative"),
    (run_lstm, "no square", "m.c.delta", "wrong_derivative"),
    (run_lstm, "stops at 1", "out.W.grad", "step_skipped"),
    (run_lstm, "=", "m.W_xi.grad", "not_accumulated"),
    (run_lstm, "sliced ifog", "m.h.value", "gate_order"),
    (run_lstm, "joined ifog", "m.h.delta", "gate_order"),
    (run_lstm, "mean over samples", "out.W.grad", "scaled"),
    (run_lstm, "ragged", "m.h.value", "padding_not_masked"),
    (run_lstm, "ragged, zero padding", "m.h.value", "padding_not_masked"),
    (run_gru, "after", "m.a.value", "other_gru_form"),
    (partial(run_gru, reset="after"), "before", "m.a.value", "other_gru_form"),
    (run_gru, "1 - u", "m.a.value", "other_gru_form"),
    (run_gru, "no direct path", "m.h0.delta", "missing_term"),
    (run_cnn, "== max", "conv.z.delta", "tied_maxima"),
    (run_cnn, "argmax =", "conv.z.delta", "not_accumulated"),
    (run_cnn, "window =", "conv.z.delta", "not_accumulated"),
    (run_average_pool_cnn, "window =", "conv.z.delta", "not_accumulated"),
    (run_average_pool_cnn, "dx =", "input.a.delta", "not_accumulated"),
    (run_cnn, "unrotated kernel", "input.a.delta", "kernel_not_rotated"),
    (run_cnn, "rotated gradient", "conv.W.grad", "kernel_flipped"),
    (run_cnn, "true convolution", "conv.z.value", "kernel_flipped"),
    (run_embedding, "fancy +=", "e.W.grad", "not_accumulated"),
    (run_embedding, "each sample +=", "e.W.grad", "not_accumulated"),
    (run_batch_norm, "constant statistics", "d.W.grad", "missing_term"),
]
PROGRAMS = [run_mlp, run_classifier, run_lstm, run_gru, run_cnn, run_average_pool_cnn, run_embedding, run_batch_norm]


def run_check(request, mine, context=DEFAULT_CONTEXT):
    return check(run(request, context), mine)


def round_as_printed(mine):
    return {address: np.vectorize(lambda number: float(f"{number:.3e}"))(array) for address, array in mine.items()}


@pytest.mark.parametrize(("program", "bugs", "first_wrong", "kind"), BUGS, ids=[bug[1] for bug in BUGS])
def test_cause_is_identified_and_explains_every_wrong_array(program, bugs, first_wrong, kind):
    request, mine = program(*bugs.split(", "))
    result = run_check(request, mine)
    assert (result.ok, result.first_wrong, result.cause.kind) == (False, first_wrong, kind)
    assert set(result.cause.explains) == {address for address, array in result.arrays.items() if not array.ok}
    assert "{" not in str(result.cause.message)

    last = result.cause.explains[-1]
    assert run_check(request, round_as_printed({last: mine[last]})).cause.kind == kind


@pytest.mark.parametrize("program", PROGRAMS)
def test_correct_code_passes(program):
    request, mine = program()
    for arrays in (
        mine,
        round_as_printed(mine),
        {address: array.astype(np.float32) for address, array in mine.items()},
    ):
        result = run_check(request, arrays)
        assert (result.ok, result.first_wrong, result.cause) == (True, None, None)


@pytest.mark.parametrize("program", PROGRAMS)
def test_random_noise_has_unknown_cause(program):
    request, mine = program()
    random, address = np.random.default_rng(0), next(address for address in mine if address.endswith("grad"))
    for noise in (random.normal(size=mine[address].shape), mine[address] * random.normal(1, 0.05, mine[address].shape)):
        cause = run_check(request, {address: noise}).cause
        assert (cause.kind, cause.explains, cause.searched_all) == ("unknown", [], True)


def test_message_names_the_scope_and_the_factor():
    assert str(run_check(*run_mlp("no slope", layer_indices=[0, 1])).cause.message).startswith("In “l1, l0”:")
    assert str(run_check(*run_lstm("no tanh slope")).cause.message).startswith("In “m.c.delta”:")
    assert str(run_check(*run_lstm("=")).cause.message).startswith("In “m.W_xi.grad, …, m.W_xg.grad”:")
    assert "is 6 times the expected value. You sum over the 6 samples" in str(run_check(*run_mlp("sum")).cause.message)


def test_unknown_cause_is_localized_to_one_array():
    trace = run(run_lstm()[0])
    mine = {"m.h.value": trace["m.o.value"] * trace["m.c.value"], "m.c.value": trace["m.c.value"]}
    assert str(check(trace, mine).cause.message).endswith("its inputs: m.o.value.")
    mine["m.o.value"] = trace["m.o.value"]
    assert "the bug is in the line that computes it" in str(check(trace, mine).cause.message)


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 1, 0)])
def test_a_bug_is_found_in_either_order_of_two_equal_axes(order):
    request, mine = run_lstm("no dc_next", steps=3)
    assert run_check(request, {"m.c.delta": mine["m.c.delta"].transpose(order)}).cause.kind == "cell_not_carried"


def test_first_of_two_bugs_is_reported_with_its_arrays():
    result = run_check(*run_lstm("no dc_next", "="))
    assert result.cause.kind == "cell_not_carried"
    assert "m.W_hi.grad" in result.cause.explains
    assert "m.W_xi.grad" not in result.cause.explains


def test_hypothesis_that_changes_a_correct_array_is_rejected():
    request, wrong = run_mlp("no slope", layer_indices=[1])
    mine = {"l1.W.grad": wrong["l1.W.grad"], "l1.z.delta": run_mlp()[1]["l1.z.delta"]}
    assert run_check(request, mine).cause.kind == "unknown"


def test_transposed_square_gradient_is_detected():
    result = run_check(*run_mlp("outer swapped", layer_indices=[1]))
    assert (result.first_wrong, result.cause.kind) == ("l1.W.grad", "transposed")


def test_zeros_and_single_elements_identify_no_cause():
    request, _ = run_lstm()
    assert run_check(request, {"m.W_hi.grad": np.zeros((3, 3))}).cause.kind == "unknown"
    request = {"layers": [{"type": "dense", "units": 1}], "input": [1.0, 0.0], "target": [3.0]}
    assert run_check(request, {"dense1.W.grad": 1.7 * run(request)["dense1.W.grad"]}).cause.kind == "unknown"


def test_search_reports_an_exhausted_budget():
    context = ExecutionContext(Limits(search_cost=10_000))
    result = run_check(*run_lstm("no dc_next"), context)
    assert (result.first_wrong, result.cause.kind, result.cause.searched_all) == ("m.c.delta", "unknown", False)
    assert "too large" in str(result.cause.message)
    assert run_check(*run_mlp("sum"), context).cause.kind == "scaled"


def test_search_is_cancelled_through_the_context():
    cancellation = Event()
    request, mine = run_lstm("no dc_next")
    trace = run(request, ExecutionContext(is_cancelled=cancellation.is_set))
    cancellation.set()
    with pytest.raises(OperationCancelledError):
        check(trace, mine)


DEFAULT_VARIANTS = {
    name: each for name, each in list_variants().items() if "=" not in name or "gru-sequences-bidirectional" in name
}


@pytest.mark.parametrize("variant", DEFAULT_VARIANTS.values(), ids=DEFAULT_VARIANTS)
def test_every_layer_type_replays_exactly_and_completes_the_search(variant):
    trace = run(create_layer_request(**variant))
    unchanged = [TermEdit(term, (term,)) for term in iterate_backward_terms(trace, "delta", "grad")]
    replay = BackwardReplay(trace, find_sources(trace, trace.rules), unchanged, CostBudget(trace.context))
    backward = [address for address in trace if address.endswith(("delta", "grad"))]
    for address in backward:
        np.testing.assert_allclose(replay.compute_array(address), trace[address], atol=1e-10)
    assert set(replay.arrays) == set(backward)
    noise = np.random.default_rng(0).normal(size=trace[backward[-1]].shape)
    assert check(trace, {backward[-1]: noise}).cause.kind == "unknown"
