"""Evaluation of rules, for one element or a whole array."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..common.float_range import multiply_factors
from ..common.shapes import Array, Mask
from .expressions import ArrayRef, Arrays, ElementRef, Term
from .index import IndexBindings

MAX_GRID_ELEMENT_COUNT = 1_000_000


class Range(NamedTuple):
    """The axis that a variable indexes, and its size."""

    axis: str
    size: int


def find_summed_variables(term: Term, elements: Iterable[ElementRef] | None = None) -> dict[str, Range]:
    """Return the range of each variable that `term` sums over or, if given, that `elements` range over."""
    variables: dict[str, Range] = {}
    target_axes = term.target.tensor.shape.axes
    # An activation's axis name ("unit") is clearer in a label than a weight's ("in"), so it takes precedence.
    for element in sorted(
        term.iterate_elements() if elements is None else elements,
        key=lambda element: element.array_ref.tensor.is_parameter,
    ):
        shape = element.array_ref.tensor.shape
        for index, axis, size in zip(element.indices, shape.axes, shape.sizes, strict=True):
            if index.name and index.name not in variables and index.name not in target_axes:
                variables[index.name] = Range(axis, size)
            if term.ranges:
                variables |= {name: Range(*term.ranges[name]) for name in index.variables if name in term.ranges}
    if term.condition and elements is None:
        variables |= {name: Range(*term.ranges[name]) for name in term.condition.variables if name in term.ranges}
    return {name: span for name, span in variables.items() if name not in target_axes}


def create_index_grid(ranges: Mapping[str, range]) -> IndexBindings:
    """Return an open grid of indices with one axis for each variable in `ranges`."""
    return dict(zip(ranges, np.ix_(*(np.arange(r.start, r.stop) for r in ranges.values())), strict=True))


def compute_products(term: Term, ranges: Mapping[str, range], arrays: Arrays) -> tuple[Array, Mask]:
    """Return the value of `term` at each combination of `ranges` (one axis each), and where it is present."""
    bindings = create_index_grid(ranges)
    _, present = term.target.get_element().evaluate(bindings, arrays)
    if term.condition:
        present = present & term.condition.compute(bindings).astype(bool)
    values = []
    with np.errstate(all="ignore"):
        for factor in term.factors:
            value, has_value = factor.evaluate(bindings, arrays)
            values.append(value)
            present = present & has_value
        # Two factors have no partial product that could overflow or underflow.
        product = multiply_factors(values) if len(values) > 2 else math.prod(values, start=np.ones(()))
    present = np.broadcast_to(present, [len(span) for span in ranges.values()])
    return np.where(present, product, 0.0), present


def evaluate_rule(array_ref: ArrayRef, terms: Iterable[Term], arrays: Arrays, **fixed_indices: int) -> Array:
    """Return the array `array_ref` computed as the sum of its `terms`, which read `arrays`.

    `fixed_indices` fixes variables. `time=3` gives one time step of an activation (its time axis stays, with size 1),
    or that time step's contribution to a gradient, which sums over time.
    """
    shape = array_ref.tensor.shape

    def get_range(name: str, size: int) -> range:
        return range(fixed_indices[name], fixed_indices[name] + 1) if name in fixed_indices else range(size)

    output_ranges = {axis: get_range(axis, size) for axis, size in zip(shape.axes, shape.sizes, strict=True)}
    total = np.zeros([len(each) for each in output_ranges.values()])
    with np.errstate(all="ignore"):
        for term in terms:
            summed = {name: get_range(name, size) for name, (_, size) in find_summed_variables(term).items()}
            total += _sum_products(term, output_ranges | summed, len(output_ranges), arrays)
    return total


def _sum_products(term: Term, ranges: dict[str, range], kept_axis_count: int, arrays: Arrays) -> Array:
    """Sum over all but the first `kept_axis_count` variables, bisecting the grid while it is too large to allocate."""
    if math.prod(map(len, ranges.values())) <= MAX_GRID_ELEMENT_COUNT:
        return np.asarray(
            compute_products(term, ranges, arrays)[0].sum(axis=tuple(range(kept_axis_count, len(ranges))))
        )
    axis, (name, span) = max(enumerate(ranges.items()), key=lambda entry: len(entry[1][1]))
    middle = len(span) // 2
    first, second = (
        _sum_products(term, ranges | {name: half}, kept_axis_count, arrays) for half in (span[:middle], span[middle:])
    )
    return np.concatenate([first, second], axis) if axis < kept_axis_count else first + second
