"""A last rnn under an entropy, at logits for which the output rounds to 0 or 1."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import run
from nablascope.engine.analysis.explain import explain_element
from nablascope.engine.analysis.finite_difference import compute_finite_difference
from nablascope.engine.analysis.flow.loss_flow import compute_gradient_flow
from nablascope.engine.check import check
from nablascope.engine.execution.trace import format_element_address
from nablascope.engine.layers.recurrent.unrolled import get_unrolled_rnns
from nablascope.engine.rules.evaluate import evaluate_rule
from support.networks import create_random_request

LOSSES = {"sigmoid": "binary_cross_entropy", "softmax": "cross_entropy"}
CASES = [
    (activation, options)
    for activation in LOSSES
    for options in (
        {},
        {"output": "last"},
        {"truncate": 2},
        {"bidirectional": True},
        {"bidirectional": True, "output": "last"},
    )
    if activation == "sigmoid" or "bidirectional" not in options
]


def create_request(activation, options, **loss_options):
    """Returns a padded batch in which one step has logits of ±900 and the others have logits near 0."""
    layer = {"type": "rnn", "name": "r", "units": 3, "activation": activation, **options}
    request = create_random_request([layer], "sequences", loss={"type": LOSSES[activation], **loss_options})
    trace = run(request)
    x = trace["input.a.value"].copy()
    weights = next(value for name, value in trace.tape.params.items() if name.endswith("W_x"))
    x[0, trace.plan.input.shape.lengths[0] - 1] = 900 * weights[0] / weights[0].dot(weights[0]) * 3
    return request | {"input": x, "lengths": list(trace.plan.input.shape.lengths)}


@pytest.mark.parametrize(
    ("activation", "logits", "target", "expected_loss", "expected_grad"),
    [
        ("sigmoid", [800], [0], 800, [1]),
        ("sigmoid", [-1e300], [1], 1e300, [-1]),
        ("softmax", [900, 0], [0, 1], 900, [1, -1]),
        ("softmax", [50, 0], [1, 0], math.exp(-50), [-math.exp(-50), math.exp(-50)]),
    ],
)
def test_one_step_matches_the_closed_form(activation, logits, target, expected_loss, expected_grad):
    layer = {"type": "rnn", "name": "r", "units": len(logits), "activation": activation}
    request = {"layers": [layer], "input": [[[1]]], "target": [[target]], "loss": {"type": LOSSES[activation]}}
    trace = run(request | {"params": {"r.W_x": np.c_[logits]}})
    assert_allclose(trace.loss, expected_loss, rtol=1e-12)
    assert_allclose(trace["r.W_x.grad"].ravel(), expected_grad, rtol=1e-12)


@pytest.mark.parametrize(("activation", "options"), CASES, ids=str)
def test_rules_and_explanations_match_the_backward_pass(activation, options):
    trace = run(create_request(activation, options))
    assert trace.tape.exact_deltas
    for address, array_ref in trace.array_refs.items():
        array = trace[address]
        if array_ref.kind == "value" or not np.isfinite(array).all():
            assert array_ref.kind == "value" or address.endswith((".a.delta", ".h.delta"))
            continue
        assert_allclose(
            evaluate_rule(array_ref, trace.rules[address], trace), array, rtol=1e-8, atol=1e-12, err_msg=address
        )
        for index in np.ndindex(array.shape) if address.endswith(".z.delta") else ():
            terms = explain_element(trace, format_element_address(array_ref, index)).terms
            assert math.fsum(term.value for term in terms) == pytest.approx(array[index], abs=1e-12)


@pytest.mark.parametrize(("activation", "options"), [case for case in CASES if "truncate" not in case[1]], ids=str)
def test_finite_differences_agree_at_the_step_before_saturation(activation, options):
    trace = run(create_request(activation, options))
    unrolled = get_unrolled_rnns(trace.plan.layers[-1])[0]
    for name in ("z", "h"):
        assert compute_finite_difference(trace, unrolled[name].delta, (0, 2, 0)).verdict == "agrees"


@pytest.mark.parametrize(("activation", "options"), CASES, ids=str)
def test_gradient_flow_matches_the_backward_pass_of_each_loss_step(activation, options):
    result = compute_gradient_flow(run(create_request(activation, options)).prepared_step, "input.a")
    for row, step in zip(result.norms, result.loss_steps or [None], strict=True):
        delta = run(create_request(activation, options, only_step=step))["input.a.delta"][0]
        assert np.isfinite(row).all()
        assert_allclose(row, np.linalg.norm(delta, axis=-1), rtol=1e-9)


@pytest.mark.parametrize(("activation", "options"), CASES, ids=str)
def test_the_check_accepts_exact_gradients_and_rejects_truncated_ones(activation, options):
    trace, truncated = (
        run(create_request(activation, options | extra_options)) for extra_options in ({}, {"truncate": 1})
    )
    addresses = [address for address in trace if address.endswith((".grad", ".z.delta"))]
    assert check(trace, {address: trace[address] for address in addresses}).ok
    assert check(trace, {address: truncated[address] for address in addresses}).first_wrong.endswith(".z.delta")


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "residual", "layers": [{"type": "rnn", "units": 1, "activation": "linear"}]},
        {"type": "parallel", "branches": [[{"type": "rnn", "units": 1, "activation": "linear"}]]},
    ],
)
def test_logits_from_an_rnn_in_a_container_are_exact(layer):
    request = {"layers": [layer, {"type": "activation", "activation": "sigmoid"}], "input": [[[1]]], "target": [[[0]]]}
    trace = run(request | {"params": {"rnn1.W_x": [[800]]}, "loss": {"type": "binary_cross_entropy"}})
    assert trace["rnn1.W_x.grad"] == 1


def test_a_saturated_rnn_passes_its_exact_delta_to_an_encoder_decoder():
    layers = [
        {"type": "encoder_decoder", "name": "e", "cell": "gru", "units": 1},
        {"type": "rnn", "name": "r", "units": 1, "activation": "sigmoid"},
    ]
    request = {"layers": layers, "input": [[[1], [2]]], "decoder_input": [[[1]]], "target": [[[0]]]}
    trace = run(request | {"params": {"r.W_x": [[3]], "r.b": [800]}, "loss": {"type": "binary_cross_entropy"}})
    assert trace["e.a.delta"] == 3
    assert all(np.isfinite(grad).all() for grad in trace.tape.grads.values())
