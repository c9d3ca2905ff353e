"""Independent checks of a trace: finite differences, its rules and its explanations."""

import math
import re

import numpy as np
from numpy.testing import assert_allclose

from nablascope.engine.analysis.explain import MAX_TERM_COUNT, explain_element
from nablascope.engine.execution.prepared_step import ignore_float_errors
from nablascope.engine.execution.trace import format_element_address
from nablascope.engine.graph.tape import Perturbation
from nablascope.engine.rules.evaluate import evaluate_rule

EPSILON = 1e-6


def sample_indices(array, count):
    """Return up to `count` indices of `array`: that of the largest magnitude, and random others."""
    others = np.random.default_rng(array.size).permutation(array.size)[: count - 1]
    return [tuple(map(int, np.unravel_index(flat, array.shape))) for flat in {np.abs(array).argmax(), *others}]


def assert_finite_differences_agree(trace, element_count=4):
    """Check `element_count` elements of each δ, and each whole gradient along a random direction."""
    params, random = trace.tape.params, np.random.default_rng(0)
    for address, array_ref in trace.array_refs.items():
        tensor, exact = array_ref.tensor, trace[address]
        if array_ref.kind == "delta":
            for index in sample_indices(exact, element_count):
                passes = [(params, Perturbation(tensor, index, amount)) for amount in (EPSILON, -EPSILON)]
                _assert_derivative(trace, passes, exact[index], format_element_address(array_ref, index))
        elif array_ref.kind == "grad":
            direction = random.normal(size=exact.shape)
            perturbed = [params[tensor.name] + amount * direction for amount in (EPSILON, -EPSILON)]
            _assert_derivative(
                trace,
                [(params | {tensor.name: value}, None) for value in perturbed],
                np.vdot(exact, direction),
                address,
            )


def _assert_derivative(trace, passes, exact, address):
    with ignore_float_errors():
        loss_plus, loss_minus = (trace.prepared_step.forward(*arguments).loss for arguments in passes)
    tolerance = 1e-5 * abs(exact) + 1e-7 * max(1, abs(trace.loss))
    right, left = (loss_plus - trace.loss) / EPSILON, (trace.loss - loss_minus) / EPSILON
    # At a ReLU's kink or a tied maximum the one-sided derivatives differ, and backpropagation returns one of them.
    is_nondifferentiable = abs(right - left) > 1e3 * tolerance
    one_sided = (left, right) if is_nondifferentiable else ()
    is_close = abs((left + right) / 2 - exact) <= tolerance or any(abs(s - exact) <= 10 * tolerance for s in one_sided)
    assert is_close, f"{address} is {exact}, but the loss has the one-sided derivatives {left} and {right}"


def assert_rules_hold(trace):
    """Check that each computed array of `trace` equals its rule."""
    for address, array_ref in trace.array_refs.items():
        terms = trace.rules[address]
        if terms or array_ref.kind != "value":
            assert_allclose(
                evaluate_rule(array_ref, terms, trace), trace[address], rtol=1e-8, atol=1e-10, err_msg=address
            )
        else:
            assert array_ref.tensor.source != "computed", f"{address} has no rule"


def assert_explains(trace, element_address):
    """Check that the explanation of the element at `element_address` is consistent with `trace`, and return it."""
    explanation = explain_element(trace, element_address)
    assert explanation.value == get_element_value(trace, element_address)
    assert 1 <= len(explanation.terms) <= MAX_TERM_COUNT
    assert _is_close(math.fsum(term.value for term in explanation.terms), explanation.value), element_address
    for term in explanation.terms:
        assert not term.factors or _is_close(math.prod(factor.value for factor in term.factors), term.value), (
            element_address
        )
        for reference in (*term.factors, *term.inputs):
            assert reference.cell != element_address
            assert reference.cell is None or reference.value == get_element_value(trace, reference.cell), (
                element_address,
                reference,
            )
    if explanation.value and trace.rules[element_address.partition("[")[0]]:
        assert any(reference.cell for term in explanation.terms for reference in (*term.factors, *term.inputs)), (
            element_address
        )
    assert not re.search("[{}]", f"{explanation.description}{explanation.terms[0].label}")
    return explanation


def get_element_value(trace, element_address):
    """Return the element of `trace` at `element_address`, such as `it.z.delta[0,1]`."""
    address, _, index = element_address.partition("[")
    return trace[address][tuple(map(int, index[:-1].split(",")))]


def _is_close(first, second):
    return math.isclose(first, second, rel_tol=1e-8, abs_tol=1e-10)
