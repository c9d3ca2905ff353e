"""Parses the submitted arrays, converts them to the trace's layout, and compares them with the trace."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from ..common.arrays import parse_padded_array
from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits
from ..common.messages import create_message
from ..common.shapes import Array, Mask, Shape, format_shape
from ..execution.trace import Trace
from ..rules.evaluate import evaluate_rule
from ..rules.expressions import ArrayRef, Function
from .budget import BudgetExceededError, CostBudget, estimate_terms_cost
from .tolerance import compute_max_magnitude, find_mismatched_elements, infer_resolution

_ROUNDING_TOLERANCE = 1e-12
"""The rounding error of a sum whose terms cancel, relative to the terms' magnitude."""


@dataclass(frozen=True)
class SubmittedArray:
    """One array from the user, with the trace's `expected` array."""

    array_ref: ArrayRef
    expected: Array
    given_shape: tuple[int, ...]
    actual: Array | None = None
    """In the layout of `expected`. None if `given_shape` is incompatible."""
    resolution: Array | None = None
    is_transposed: bool = False
    """Whether the axes were submitted in a different order."""
    cancellation_scale: float | None = None
    """If `expected` is 0 up to rounding error, the magnitude of the terms that cancel in it."""
    scale: float = 1
    """The convention's factor for a δ. It is not included in `expected` or in the argument of `matches`."""

    @property
    def address(self) -> str:
        return self.array_ref.address

    @cached_property
    def is_correct(self) -> bool:
        """Whether the values are correct, regardless of the axis order."""
        return self.matches(self.expected)

    def find_mismatches(self, array: Array) -> Mask:
        """Return the mask of the elements of `actual` that differ from `scale` times `array`, of the same shape."""
        assert self.actual is not None
        assert self.resolution is not None
        reference = self.cancellation_scale and self.scale * max(self.cancellation_scale, compute_max_magnitude(array))
        return find_mismatched_elements(self.actual, self.resolution, self.scale * array, reference)

    def matches(self, array: Array) -> bool:
        """Whether `actual` equals `scale` times `array` within the tolerance."""
        return self.actual is not None and not self.find_mismatches(array).any()


@dataclass(frozen=True)
class ParsedArray:
    """One array from the user, before its axis order is selected."""

    array_ref: ArrayRef
    shape: tuple[int, ...]
    layouts: list[tuple[Array, Array, bool]]
    """For each compatible axis order: the reordered array, its resolution, and whether it was transposed."""


def parse_submission(trace: Trace, mine: Mapping[str, object]) -> list[ParsedArray]:
    """Return the arrays of `mine` in the computation order of `trace`. Raises `RefusalError`."""
    if not mine:
        example = trace.plan.output.value.address
        message = create_message(
            "mine is empty: expected at least one array under its address, such as {example}.", example=example
        )
        raise RefusalError(message, ("mine",), ErrorCode.MISSING_FIELD)
    for address in mine:
        trace.get_array_ref(address, ("mine", address))
    return [
        _parse_array(trace.array_refs[address], mine[address], trace.context.limits)
        for address in trace
        if address in mine
    ]


def _parse_array(array_ref: ArrayRef, data: object, limits: Limits) -> ParsedArray:
    shape, path = array_ref.tensor.shape, ("mine", array_ref.address)
    given, ragged_lengths = parse_padded_array(data, path, allow_non_finite=True, limits=limits)
    if ragged_lengths and ragged_lengths != shape.lengths:
        message = create_message(
            "{field} must be a rectangular array of shape {shape}, but its rows have lengths {lengths}.",
            field=array_ref.address,
            shape=format_shape(shape.sizes),
            lengths=list(ragged_lengths),
        )
        raise RefusalError(message, path, ErrorCode.SHAPE_MISMATCH)
    layouts = [
        (actual, infer_resolution(actual), is_transposed)
        for actual, is_transposed in _list_layouts(given, shape, array_ref)
    ]
    return ParsedArray(array_ref, given.shape, layouts)


def match_layout(trace: Trace, array: ParsedArray, scale: float, budget: CostBudget) -> SubmittedArray:
    """Return `array` in the layout that best matches `scale` times the trace's array."""
    unaligned = SubmittedArray(array.array_ref, trace[array.array_ref.address], array.shape, scale=scale)
    candidates = [
        replace(unaligned, actual=actual, resolution=resolution, is_transposed=is_transposed)
        for actual, resolution, is_transposed in array.layouts
    ]
    for submitted in candidates:
        if submitted.is_correct:
            return submitted
    if not candidates:
        return unaligned
    # Several orders fit if two axes have the same size. Assume the one with the fewest mismatches.
    nearest = min(candidates, key=lambda submitted: int(submitted.find_mismatches(submitted.expected).sum()))
    return replace(nearest, cancellation_scale=_find_cancellation_scale(trace, array.array_ref, budget))


def _list_layouts(given: Array, shape: Shape, array_ref: ArrayRef) -> Iterator[tuple[Array, bool]]:
    """Yield each conversion of `given` to `shape`, and whether it transposes. Axes of size 1 are ignored."""
    if shape.lengths and given.shape == (shape.batch_size, max(shape.lengths), *shape.sizes[2:]):
        yield shape.match_padding(given), False
    elif given.squeeze().shape == tuple(size for size in shape.sizes if size > 1):
        # A (1, n) weight matrix given as (n, 1) is not a column vector: it uses the (in, out) layout.
        is_matrix = array_ref.tensor.is_parameter and given.ndim == len(shape.sizes) == 2
        yield given.reshape(shape.sizes), is_matrix and given.shape != shape.sizes
    elif given.size == shape.element_count:
        yield from ((array, True) for array in iterate_transposes(given, shape.sizes))


def iterate_transposes(array: Array, sizes: tuple[int, ...]) -> Iterator[Array]:
    """Yield each non-identity transpose of `array` that has the shape `sizes`, ignoring axes of size 1."""
    array, expected_sizes = array.squeeze(), tuple(size for size in sizes if size > 1)
    if array.ndim == len(expected_sizes):
        for order in list(permutations(range(array.ndim)))[1:]:
            if array.transpose(order).shape == expected_sizes:
                yield array.transpose(order).reshape(sizes)


def _find_cancellation_scale(trace: Trace, array_ref: ArrayRef, budget: CostBudget) -> float | None:
    """Return the magnitude of the terms of `array_ref` if they cancel, and otherwise None.

    The exact gradient of a bias before batch normalization is 0, so only rounding error remains, and it differs between
    correct programs. The terms' magnitude is then the tolerance scale.
    """
    magnitude = compute_max_magnitude(trace[array_ref.address])
    if magnitude > _ROUNDING_TOLERANCE:
        return None
    terms = [
        replace(term, factors=tuple(Function("", np.abs, (factor,)) for factor in term.factors))
        for term in trace.rules[array_ref.address]
    ]
    with suppress(BudgetExceededError):
        budget.add_cost(estimate_terms_cost(terms))
        term_magnitude = compute_max_magnitude(evaluate_rule(array_ref, terms, trace))
        if magnitude < _ROUNDING_TOLERANCE * term_magnitude:
            return term_magnitude
    return None
