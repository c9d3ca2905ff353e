"""Mutations of the paths of backpropagation: an omitted path, or one with the wrong weights or time step."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from ..common.grouping import group_by
from ..common.messages import create_message
from ..execution.trace import Trace
from ..layers.normalization import Normalization
from ..layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ..rules.expressions import MINUS_ONE, ArrayRef, ElementRef, Factor, Fallback, Term
from ..rules.index import create_lookup_index
from .mutations import RuleMutation, get_term_layer, iterate_backward_terms, substitute_factors
from .replay import TermEdit


def create_path_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the common mutations of the paths that δ takes in `trace`."""
    terms = list(iterate_backward_terms(trace, "delta"))
    carry_edits = [TermEdit(term) for term in terms if term.tag == "carry"]
    cell_state_edits = [edit for edit in carry_edits if edit.term.target.tensor.symbol == "c"]
    missing_recurrence_advice = create_message(
        "the δ from step t + 1 to hₜ is omitted. Add it to the δ from the next layer."
    )
    yield RuleMutation(
        "cell_not_carried",
        create_message(
            "the cell state's δ is not backpropagated through time. Add δcₜ₊₁ ⊙ fₜ₊₁ to δcₜ, in addition to the term "
            "from hₜ."
        ),
        cell_state_edits,
    )
    yield RuleMutation(
        "missing_recurrence",
        missing_recurrence_advice,
        [edit for edit in carry_edits if edit.term.target.tensor.symbol == "h"],
    )
    if cell_state_edits:
        advice = create_message("no δ is backpropagated from step t + 1. Add its contributions to both δhₜ and δcₜ.")
        for edits in (carry_edits, *group_by(carry_edits, lambda edit: get_term_layer(edit.term)).values()):
            yield RuleMutation("missing_recurrence", advice, edits, is_divisible=False)
    yield RuleMutation(
        "kernel_not_rotated",
        create_message(
            "the kernel is not rotated. For the input's δ, rotate it by 180°, then cross-correlate it with the padded "
            "δ."
        ),
        substitute_factors((term for term in terms if term.tag == "window"), _rotate_kernel),
    )
    yield RuleMutation(
        "used_updated_weights",
        create_message(
            "δ is backpropagated through weights that were already updated. Compute every gradient first, then update."
        ),
        substitute_factors(
            (term for term in terms if get_term_layer(term) != term.target.tensor.layer), _use_updated_weight
        ),
    )
    yield RuleMutation(
        "weights_not_transposed",
        create_message(
            "δ is backpropagated through W instead of its transpose. Use Wᵀ·δ, which is δ @ W if samples are rows."
        ),
        substitute_factors(terms, _transpose_weight),
    )
    yield RuleMutation(
        "wrong_step",
        create_message(
            "the state of step t is used instead of that of step t − 1. Use the state that was the input of step t."
        ),
        substitute_factors(iterate_backward_terms(trace, "delta", "grad"), _use_current_state),
    )


def create_rare_path_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the omission of each single path in `trace`, and gate swaps. These are numerous, so they come later."""
    summands = [term for term in iterate_backward_terms(trace, "delta") if len(trace.rules[term.target.address]) > 1]
    for terms in group_by(summands, lambda term: str(term.label)).values():
        advice = create_message("δ lacks the term “{label}”. Sum δ over every path.", label=terms[0].label)
        yield RuleMutation("missing_term", advice, list(map(TermEdit, terms)))
    normalization_layers = {name for name, node in trace.plan.nodes.items() if isinstance(node.layer, Normalization)}
    yield RuleMutation(
        "missing_term",
        create_message(
            "the mean and the variance are treated as constants. They depend on x, so backpropagate through them too."
        ),
        [
            TermEdit(term)
            for term in summands
            if term.factors[0] is MINUS_ONE and get_term_layer(term) in normalization_layers
        ],
    )
    for terms in group_by(iterate_backward_terms(trace, "delta", "grad"), get_term_layer).values():
        node = trace.plan.nodes.get(get_term_layer(terms[0]))
        if node and get_unrolled_rnns(node):
            yield from _create_gate_swap_mutations(get_unrolled_rnns(node), terms)


def _is_weight(factor: ElementRef) -> bool:
    return factor.array_ref.tensor.role == "weight"


def _rotate_kernel(factor: Factor) -> Factor:
    if not (isinstance(factor, ElementRef) and _is_weight(factor)):
        return factor
    kernel = zip(factor.indices[2:], factor.array_ref.tensor.shape.sizes[2:], strict=True)
    rotated_indices = (create_lookup_index("", np.arange(size)[::-1], index) for index, size in kernel)
    return replace(factor, indices=(*factor.indices[:2], *rotated_indices))


def _use_updated_weight(factor: Factor) -> Factor:
    if isinstance(factor, ElementRef) and _is_weight(factor):
        return replace(factor, array_ref=factor.array_ref.tensor.updated)
    return factor


def _transpose_weight(factor: Factor) -> Factor:
    if isinstance(factor, ElementRef) and _is_weight(factor):
        rows, *columns = factor.array_ref.tensor.shape.sizes
        if columns == [rows] and rows > 1:
            return replace(factor, indices=factor.indices[::-1])
    return factor


def _use_current_state(factor: Factor) -> Factor:
    return factor.first.array_ref[..., factor.first.indices[-1]] if isinstance(factor, Fallback) else factor


def _create_gate_swap_mutations(unrolled_rnns: list[UnrolledRnn], terms: list[Term]) -> Iterator[RuleMutation]:
    """Yield, for each pair of gates, δ concatenated in a different order than the stacked weights."""
    gates = unrolled_rnns[0].layer.gates
    for first_gate, second_gate in combinations(gates, 2):
        swaps = {
            unrolled[f"z_{old}"].delta: unrolled[f"z_{new}"].delta
            for unrolled in unrolled_rnns
            for old, new in ((first_gate, second_gate), (second_gate, first_gate))
        }
        advice = create_message(
            "the δ of the {one} and of the {other} are swapped. Concatenate the gates' δ in the order of their "
            "weights.",
            one=gates[first_gate],
            other=gates[second_gate],
        )
        edits = substitute_factors(terms, partial(_substitute_array, swaps))
        yield RuleMutation("gate_order", advice, edits, is_divisible=False)


def _substitute_array(substitutions: Mapping[ArrayRef, ArrayRef], factor: Factor) -> Factor:
    if isinstance(factor, ElementRef) and factor.array_ref in substitutions:
        return replace(factor, array_ref=substitutions[factor.array_ref])
    return factor
