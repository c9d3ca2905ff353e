"""Mutations of one factor in a recurrent cell's products, and of the bounds of the loop over time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..execution.trace import Trace
from ..rules.expressions import Derivative, ElementRef, Factor, Function, Term
from ..rules.index import TIME, create_lookup_index
from .mutations import RuleMutation, find_upstream_delta, iterate_backward_terms
from .replay import TermEdit

type FactorSubstitution = tuple[str, LocalizedMessage, Factor | None]
"""The cause's kind, the advice, and the replacement factor (None removes the factor)."""


def create_factor_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield each substitution of one factor in `trace`, grouped across layers and directions, which share code."""
    terms = [term for term in iterate_backward_terms(trace, "delta") if _is_in_recurrent_cell(term)]
    mutations: dict[tuple[str, str], tuple[LocalizedMessage, list[TermEdit]]] = {}
    for term in terms:
        for index, factor in enumerate(term.factors):
            for kind, advice, replacement in _list_substitutions(term, factor):
                factors = (*term.factors[:index], *([replacement] if replacement else []), *term.factors[index + 1 :])
                edit = TermEdit(term, (replace(term, factors=factors),))
                mutations.setdefault((kind, str(advice)), (advice, []))[1].append(edit)
    yield from (RuleMutation(kind, advice, edits) for (kind, _), (advice, edits) in mutations.items())
    yield from _create_self_product_mutations(terms)


def _is_in_recurrent_cell(term: Term) -> bool:
    delta = find_upstream_delta(term)
    return (
        delta is not None
        and delta.array_ref.tensor.unrolled_name is not None
        and term.target.tensor.unrolled_name is not None
    )


def _is_gate(factor: Factor) -> bool:
    if not isinstance(factor, ElementRef) or factor.array_ref.kind != "value":
        return False
    return factor.array_ref.tensor.unrolled_name is not None and factor.array_ref.tensor.activation is not None


def _list_substitutions(term: Term, factor: Factor) -> Iterator[FactorSubstitution]:
    target = term.target.tensor.symbol.rstrip("0₀_")
    if isinstance(factor, ElementRef) and _is_gate(factor):
        names = {"target": target, "factor": factor.array_ref.tensor.symbol, "label": term.label}
        advice = create_message("the term “{label}” of δ{target} lacks the factor {factor}. Multiply by it.")
        yield "missing_factor", advice.with_values(**names), None
        if term.tag == "carry" and term.target.tensor.shape.lengths:
            advice = create_message(
                "δ{target} is backpropagated through the {factor} of the wrong time step. Use that of step t + 1."
            )
            yield "wrong_step", advice.with_values(target=target, factor=names["factor"]), factor.array_ref[...]
    elif isinstance(factor, Function) and not isinstance(factor, Derivative) and factor.function is np.tanh:
        advice = create_message(
            "δ{target} is multiplied by c instead of tanh c. Use tanh c, as in the forward pass.", target=target
        )
        yield "wrong_factor", advice, factor.arguments[0]


def _create_self_product_mutations(terms: list[Term]) -> Iterator[RuleMutation]:
    """In a product i ⊙ g, multiply each operand's δ by its own value instead of the other operand's."""
    edits = []
    for term in terms:
        if len(term.factors) == 2 and _is_gate(term.factors[1]) and _is_gate(value := term.target.tensor.value[...]):
            edits.append(TermEdit(term, (replace(term, factors=(term.factors[0], value)),)))
    advice = create_message(
        "an operand's δ is multiplied by its own value instead of the other operand's. In i ⊙ g, δi = δc ⊙ g and δg = "
        "δc ⊙ i."
    )
    yield RuleMutation("wrong_factor", advice, edits)


def create_loop_bound_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the off-by-one mutation of `trace` in which range(T − 1, 0, −1) skips time step 0."""
    edits = []
    for term in iterate_backward_terms(trace, "grad"):
        delta = find_upstream_delta(term)
        if delta and delta.array_ref.tensor.shape.lengths and term.condition is None and TIME in delta.indices:
            is_after_first_step = create_lookup_index("", np.arange(delta.array_ref.tensor.shape.sizes[1]) > 0, TIME)
            edits.append(TermEdit(term, (replace(term, condition=is_after_first_step),)))
    advice = create_message("the first time step is skipped. range(T − 1, 0, −1) excludes 0: use reversed(range(T)).")
    yield RuleMutation("step_skipped", advice, edits)
