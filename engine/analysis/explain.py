"""The explanation of one element: its rule, evaluated term by term on the trace."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.messages import LocalizedMessage, create_message
from ..common.schema_types import NullableFloat
from ..execution.prepared_step import ignore_float_errors
from ..execution.trace import Trace, format_element_address
from ..rules.evaluate import compute_products, create_index_grid, find_summed_variables
from ..rules.expressions import ArrayRef, ElementRef, Fallback, Term
from ..rules.index import IndexBindings
from ..rules.latex import add_signs, format_equation, format_factor, format_left_side, format_term
from .descriptions import describe_element, describe_position, join_messages

MAX_TERM_COUNT = 64


@dataclass(frozen=True)
class ElementValue:
    """An element's `value`, and its address in `cell`."""

    value: NullableFloat
    cell: str


@dataclass(frozen=True)
class ExplainedFactor:
    value: NullableFloat
    latex: str
    cell: str | None
    """Its address, if the factor is an element."""
    reads: str | None
    """If the factor is a function of elements, such as σ′(z), the address of the first."""


@dataclass(frozen=True)
class ExplainedTerm:
    value: NullableFloat
    label: LocalizedMessage
    factors: list[ExplainedFactor]
    inputs: list[ElementValue]
    """The elements that the term depends on but does not multiply."""


@dataclass(frozen=True)
class Explanation:
    cell: str
    value: NullableFloat
    description: LocalizedMessage
    pieces: list[str]
    """The formula in LaTeX: its left side, then each term."""
    terms: list[ExplainedTerm]
    copies: tuple[str, ...] = ()
    """The addresses that were skipped, since they only copy this element."""


def explain_element(trace: Trace, address: str, skip_copies: bool = False) -> Explanation:
    """Explain the element at `address`, such as `hidden.z.delta[0,1]`.

    With `skip_copies`, an element that only copies another is replaced by its source, repeatedly.
    """
    with ignore_float_errors():
        explanation = _build_explanation(trace, address)
        while skip_copies and (source := _find_copy_source(explanation)):
            explanation = replace(_build_explanation(trace, source), copies=(*explanation.copies, explanation.cell))
    return explanation


def format_formula(trace: Trace, array_ref: ArrayRef) -> list[str]:
    """Return the equation of `array_ref` as LaTeX pieces: its left side, then each term with its sign."""
    trace.context.check_cancellation()
    terms, inlined_terms = trace.rules[array_ref.address], _get_inlined_terms(trace, array_ref)
    if not terms and array_ref.kind == "value":
        return [format_left_side(array_ref)]
    if not inlined_terms:
        return format_equation(array_ref, terms)
    derivative = "".join(rf"\,{format_factor(factor, terms[0])}" for factor in terms[0].factors[1:])
    return [format_left_side(array_ref), *add_signs([format_term(term) + derivative for term in inlined_terms])]


def _build_explanation(trace: Trace, address: str) -> Explanation:
    array_ref, index = trace.parse_element_address(address, ("cell",))
    value, rule = float(trace[array_ref.address][index]), trace.rules[array_ref.address]
    index_ranges = {axis: range(i, i + 1) for axis, i in zip(array_ref.tensor.shape.axes, index, strict=True)}
    if inlined_terms := _get_inlined_terms(trace, array_ref):
        rule = [replace(term, factors=term.factors + rule[0].factors[1:]) for term in inlined_terms]
    terms = _expand_terms(trace, rule, index_ranges)
    terms = terms or [ExplainedTerm(value, _describe_empty_rule(array_ref, index), [], [])]
    description, formula = describe_element(trace, array_ref, index), format_formula(trace, array_ref)
    return Explanation(format_element_address(array_ref, index), value, description, formula, terms)


def _get_inlined_terms(trace: Trace, array_ref: ArrayRef) -> list[Term]:
    """For δz = ∂L/∂a · σ′(z) at a layer's output, return the terms of ∂L/∂a: textbooks print one equation."""
    tensor, terms = array_ref.tensor, trace.rules[array_ref.address]
    if tensor.role != "preactivation" or tensor.unrolled_name or [term.tag for term in terms] != ["slope"]:
        return []
    return trace.rules[next(terms[0].iterate_elements()).array_ref.address]


def _expand_terms(trace: Trace, rule: list[Term], index_ranges: dict[str, range]) -> list[ExplainedTerm]:
    """Return each product that `rule` sums for one element. Past MAX_TERM_COUNT, the smallest are merged into one."""
    if not rule:
        return []
    term_ranges = [index_ranges | _get_summed_ranges(term) for term in rule]
    grids = [compute_products(term, ranges, trace) for term, ranges in zip(rule, term_ranges, strict=True)]
    values = np.concatenate([products[is_present] for products, is_present in grids])
    present_indices = [np.flatnonzero(is_present) for _, is_present in grids]
    term_indices = np.repeat(np.arange(len(rule)), list(map(len, present_indices)))
    flat_indices = np.concatenate(present_indices)
    selected = np.arange(len(values))
    if len(values) > MAX_TERM_COUNT:
        selected = np.sort(np.argsort(-np.nan_to_num(np.abs(values), nan=np.inf), kind="stable")[: MAX_TERM_COUNT - 1])
    explained_terms, factor_latexes = [], [[format_factor(factor, term) for factor in term.factors] for term in rule]
    for term_index, flat_index, value in zip(
        term_indices[selected], flat_indices[selected], values[selected].tolist(), strict=True
    ):
        ranges = term_ranges[term_index]
        offsets = np.unravel_index(flat_index, [len(span) for span in ranges.values()])
        bindings = {name: np.asarray(ranges[name][offset]) for name, offset in zip(ranges, offsets, strict=True)}
        explained_terms.append(_explain_term(trace, rule[term_index], factor_latexes[term_index], bindings, value))
    if len(selected) < len(values):
        label = create_message("{count} smaller terms", count=len(values) - len(selected))
        explained_terms.append(ExplainedTerm(float(np.delete(values, selected).sum()), label, [], []))
    return explained_terms


def _get_summed_ranges(term: Term, elements: list[ElementRef] | None = None) -> dict[str, range]:
    return {name: range(size) for name, (_, size) in find_summed_variables(term, elements).items()}


def _explain_term(
    trace: Trace, term: Term, factor_latexes: list[str], bindings: IndexBindings, value: float
) -> ExplainedTerm:
    factors, inputs = [], []
    for factor, latex in zip(term.factors, factor_latexes, strict=True):
        operands = [each for ref in factor.iterate_elements() for each in _resolve_elements(trace, ref, bindings)]
        address = operands[0].cell if operands else None
        if isinstance(factor, ElementRef | Fallback):
            factors.append(ExplainedFactor(operands[0].value, latex, cell=address, reads=None))
        else:
            factors.append(ExplainedFactor(float(factor.evaluate(bindings, trace)[0]), latex, cell=None, reads=address))
            inputs += operands
    for element in term.dependencies:
        free_ranges = {name: span for name, span in _get_summed_ranges(term, [element]).items() if name not in bindings}
        inputs += _resolve_elements(trace, element, {**bindings, **create_index_grid(free_ranges)})
    label, summed = term.label, find_summed_variables(term)
    if positions := [describe_position(axis, int(bindings[name])) for name, (axis, size) in summed.items() if size > 1]:
        label = create_message("{what}: {where}", what=label, where=join_messages(positions))
    return ExplainedTerm(value, label, factors, list({operand.cell: operand for operand in inputs}.values()))


def _resolve_elements(trace: Trace, element: ElementRef, bindings: IndexBindings) -> list[ElementValue]:
    """Return the existing elements that `element` refers to under `bindings`, at most MAX_TERM_COUNT."""
    values, present = element.evaluate(bindings, trace)
    if values.ndim == 0:
        index = tuple(int(index.compute(bindings)) for index in element.indices)
        return [ElementValue(float(values), format_element_address(element.array_ref, index))] if present else []
    arrays: list[NDArray[Any]] = [present, values, *(index.compute(bindings) for index in element.indices)]
    mask, *columns = np.broadcast_arrays(*arrays)
    rows = zip(*(column[mask][:MAX_TERM_COUNT].tolist() for column in columns), strict=True)
    return [ElementValue(value, format_element_address(element.array_ref, tuple(index))) for value, *index in rows]


def _describe_empty_rule(array_ref: ArrayRef, index: tuple[int, ...]) -> LocalizedMessage:
    shape = array_ref.tensor.shape
    if any(axis in ("time", "key") and i >= shape.lengths[index[0]] for axis, i in zip(shape.axes, index, strict=True)):
        return create_message("Padding: this time step is past the sample's length")
    if array_ref.kind != "value":
        return create_message("The loss does not depend on this element")
    if array_ref.tensor.role in ("preactivation", "loss"):
        return create_message("The sum has no terms")
    return create_message("Given by the request, or generated from the seed")


def _find_copy_source(explanation: Explanation) -> str | None:
    if len(explanation.terms) == 1 and len(explanation.terms[0].factors) == 1 and not explanation.terms[0].inputs:
        return explanation.terms[0].factors[0].cell
    return None
