"""Mutations of an activation function's derivative."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from ..common.messages import create_message
from ..common.shapes import Array
from ..execution.trace import Trace
from ..nn.activations import ACTIVATIONS, SOFTMAX, ElementwiseActivation
from ..rules.expressions import MINUS_ONE, Constant, Derivative, ElementRef, Factor, Function, Term
from .mutations import RuleMutation, find_upstream_delta, iterate_backward_terms, substitute_factors
from .replay import TermEdit

_DERIVATIVES_FROM_OUTPUT: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a * a,
}
_SWAPPED_DERIVATIVES = {"sigmoid": _DERIVATIVES_FROM_OUTPUT["tanh"], "tanh": _DERIVATIVES_FROM_OUTPUT["sigmoid"]}


def create_derivative_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the mutations that omit, repeat or miscompute an activation's derivative in the rules of `trace`."""
    terms = list(iterate_backward_terms(trace, "delta"))
    yield RuleMutation(
        "missing_derivative",
        create_message(
            "δ is not multiplied by the activation's derivative. To backpropagate from a to z, use δz = δa ⊙ σ′(z)."
        ),
        _edit_derivatives(terms, lambda derivative: Constant("1", 1.0))
        + _edit_softmax_terms(terms, lambda a, delta: (delta,)),
    )
    yield RuleMutation(
        "derivative_of_output",
        create_message(
            "the derivative is evaluated at the output a, so the activation is applied twice. Pass z to σ′, or use the"
            " formula for a: a(1 − a) for a sigmoid, 1 − a² for tanh."
        ),
        _edit_derivatives(terms, _evaluate_at_output),
    )
    yield RuleMutation(
        "derivative_of_input",
        create_message(
            "a(1 − a) or 1 − a² is evaluated at the activation's input instead of its output. Apply the activation "
            "first."
        ),
        _edit_derivatives(terms, _apply_formula_to_input),
    )
    yield RuleMutation(
        "wrong_derivative",
        create_message("the derivative of another activation is used. A sigmoid's is a(1 − a), and tanh's is 1 − a²."),
        _edit_derivatives(terms, partial(_apply_formula_to_output, _SWAPPED_DERIVATIVES)),
    )
    yield RuleMutation(
        "wrong_derivative",
        create_message("the derivative is computed as 1 − a. A sigmoid's is a(1 − a), and tanh's is 1 − a²."),
        _edit_derivatives(
            terms, partial(_apply_formula_to_output, dict.fromkeys(_DERIVATIVES_FROM_OUTPUT, lambda a: 1 - a))
        ),
    )
    yield RuleMutation(
        "softmax_diagonal",
        create_message(
            "softmax is treated as elementwise, but each output depends on every input. Use δz = a ⊙ (δa − Σ a·δa)."
        ),
        _edit_softmax_terms(terms, lambda a, delta: (Function("", _DERIVATIVES_FROM_OUTPUT["sigmoid"], (a,)), delta)),
    )
    yield from _create_entropy_mutations(trace)


def _edit_derivatives(terms: list[Term], substitute: Callable[[Derivative], Factor]) -> list[TermEdit]:
    edits = substitute_factors(terms, lambda factor: substitute(factor) if isinstance(factor, Derivative) else factor)
    return [
        edit._replace(group=next(factor.activation for factor in edit.term.factors if isinstance(factor, Derivative)))
        for edit in edits
    ]


def _evaluate_at_output(derivative: Derivative) -> Derivative:
    activation = ACTIVATIONS[derivative.activation]
    assert isinstance(activation, ElementwiseActivation)
    if derivative.activation not in _DERIVATIVES_FROM_OUTPUT:
        return derivative  # A ReLU's output has the sign of its input, so the derivative is the same.
    return replace(derivative, arguments=(Function("", activation.function, derivative.arguments),))


def _apply_formula_to_output(formulas: Mapping[str, Callable[[Array], Array]], derivative: Derivative) -> Factor:
    formula = formulas.get(derivative.activation)
    return replace(_evaluate_at_output(derivative), function=formula) if formula else derivative


def _apply_formula_to_input(derivative: Derivative) -> Factor:
    formula = _DERIVATIVES_FROM_OUTPUT.get(derivative.activation)
    return replace(derivative, function=formula) if formula else derivative


def _edit_softmax_terms(
    terms: list[Term], substitute: Callable[[Factor, ElementRef], tuple[Factor, ...]]
) -> list[TermEdit]:
    """Edit δz = a ⊙ δa − a·Σ a·δa: replace the first term with `substitute(a, δa)`, and remove the second."""
    edits = []
    for term in terms:
        delta = find_upstream_delta(term)
        if delta is None or delta.array_ref.tensor.activation != "softmax":
            continue
        if any(element.array_ref == delta.array_ref.tensor.value for element in term.iterate_elements()):
            replacements = (
                () if term.factors[0] is MINUS_ONE else (replace(term, factors=substitute(term.factors[0], delta)),)
            )
            edits.append(TermEdit(term, replacements, "softmax"))
    return edits


def list_fused_loss_terms(trace: Trace) -> list[Term]:
    """Return the terms of δz = a − y, in which a cross-entropy loss is fused with the output activation."""
    a = trace.plan.output
    return [
        term
        for term in iterate_backward_terms(trace, "delta")
        if find_upstream_delta(term) is None and term.target != a.delta
    ]


def _create_entropy_mutations(trace: Trace) -> Iterator[RuleMutation]:
    a, fused_terms = trace.plan.output, list_fused_loss_terms(trace)
    if not fused_terms or a.activation is None:
        return
    z = fused_terms[0].target.tensor
    chain_rule = [term for term in ACTIVATIONS[a.activation].create_rules(z, a, trace) if term.target == z.delta]
    edits = _replace_terms(trace.rules[a.delta.address], [replace(term, target=a.delta) for term in fused_terms])
    yield RuleMutation(
        "softmax_twice" if a.activation == "softmax" else "derivative_twice",
        create_message(
            "a − y is already ∂L/∂z, which includes the activation's derivative. Do not backpropagate it through the "
            "activation again."
        ),
        edits + _replace_terms(fused_terms, chain_rule),
        is_divisible=False,
    )
    if a.activation == "softmax":
        second_softmax = Constant("", SOFTMAX.forward(trace[a.value.address], a.shape.feature_axis), a.shape.axes)
        yield RuleMutation(
            "softmax_twice",
            create_message("softmax is applied again to probabilities. Use δz = a − y, not softmax(a) − y."),
            substitute_factors(
                fused_terms,
                lambda factor: (
                    second_softmax if isinstance(factor, ElementRef) and factor.array_ref == a.value else factor
                ),
            ),
        )


def _replace_terms(old: list[Term], new: list[Term]) -> list[TermEdit]:
    return [TermEdit(old[0], tuple(new)), *map(TermEdit, old[1:])]
