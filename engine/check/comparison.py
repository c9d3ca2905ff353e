"""Compares the submitted arrays with the trace, under each δ convention that they are consistent with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..execution.trace import Trace
from .budget import CostBudget
from .conventions import Convention, list_conventions
from .submission import SubmittedArray, match_layout, parse_submission
from .tolerance import MAX_RELATIVE_TOLERANCE, compute_max_magnitude
from .verdict import Verdict, create_verdict, sort_verdicts

_MIN_MATCHING_ELEMENT_COUNT = 2
"""A single element can match a scaled δ by coincidence."""


@dataclass(frozen=True)
class Comparison:
    """All submitted arrays under one `convention`, where None is the engine's."""

    trace: Trace
    convention: Convention | None
    submitted_arrays: list[SubmittedArray]
    """In computation order."""

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdicts by address. A recurrent layer's arrays are ordered by their first wrong time step."""
        return sort_verdicts(
            self.trace, {submitted.address: create_verdict(submitted) for submitted in self.submitted_arrays}
        )

    @cached_property
    def first_wrong(self) -> SubmittedArray | None:
        """The earliest wrong array, or None if all are correct."""
        by_address = {submitted.address: submitted for submitted in self.submitted_arrays}
        return next((by_address[address] for address, verdict in self.verdicts.items() if not verdict.ok), None)

    def get_first_wrong(self) -> SubmittedArray:
        """Return `first_wrong`, which must exist."""
        assert self.first_wrong is not None
        return self.first_wrong

    @cached_property
    def comparable_arrays(self) -> list[SubmittedArray]:
        """The submitted arrays that have a valid shape."""
        return [submitted for submitted in self.submitted_arrays if submitted.actual is not None]


def compare_submission(trace: Trace, mine: Mapping[str, object]) -> list[Comparison]:
    """Return the comparisons with `trace` that `mine` is consistent with, the most plausible first.

    The earliest δ that is correct under only some conventions selects one. If there is no such δ, the search for a
    cause must test every convention.
    """
    arrays, budget = parse_submission(trace, mine), CostBudget(trace.context)
    submitted_arrays = [match_layout(trace, array, 1, budget) for array in arrays]
    standard = Comparison(trace, None, submitted_arrays)
    delta_indices = [index for index, array in enumerate(arrays) if array.array_ref.kind == "delta"]
    if all(submitted_arrays[index].is_correct for index in delta_indices):
        return [standard]
    comparisons = [standard]
    for convention in list_conventions(trace):
        scaled = {index: match_layout(trace, arrays[index], convention.scale, budget) for index in delta_indices}
        comparisons.append(Comparison(trace, convention, [scaled.get(*entry) for entry in enumerate(submitted_arrays)]))
    for index in delta_indices:
        matching = [each for each in comparisons if each.submitted_arrays[index].is_correct]
        if 0 < len(matching) < len(comparisons):
            return [standard if _is_mean_omitted(matching[0], index) else matching[0]]
    return sorted(comparisons, key=_count_matching_elements, reverse=True)


def _is_mean_omitted(comparison: Comparison, delta_index: int) -> bool:
    """Whether the gradients after `submitted_arrays[delta_index]` have its scale too, so the code never divides."""
    if comparison.convention is None:
        return False
    later_arrays = [
        submitted
        for submitted in comparison.submitted_arrays[delta_index:]
        if submitted.array_ref.kind in ("grad", "updated")
        and submitted.cancellation_scale is None
        and submitted.expected.any()
    ]
    # A frozen parameter's update is correct for any gradient.
    frozen = comparison.trace.prepared_step.updater.frozen
    if any(
        each.is_correct and (each.array_ref.kind == "grad" or each.array_ref.tensor.name not in frozen)
        for each in later_arrays
    ):
        return False
    return any(submitted.matches(submitted.expected * comparison.convention.scale) for submitted in later_arrays)


def _count_matching_elements(comparison: Comparison) -> int:
    """Count the correct elements of all δ, excluding those so small that they match at any scale."""
    count = sum(
        np.count_nonzero(
            ~submitted.find_mismatches(submitted.expected)
            & (np.abs(submitted.expected) > MAX_RELATIVE_TOLERANCE * compute_max_magnitude(submitted.expected))
        )
        for submitted in comparison.comparable_arrays
        if submitted.array_ref.kind == "delta"
    )
    return int(count) if count >= _MIN_MATCHING_ELEMENT_COUNT else 0
