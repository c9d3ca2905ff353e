"""Finds the cause by simulating each known mistake. A cause is reported only if it reproduces the submitted arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from ..common.errors import RefusalError
from .accumulation_mutations import create_accumulation_mutations
from .array_transforms import create_transform_hypotheses
from .budget import BudgetExceededError, CostBudget
from .causes import Cause, describe_unknown_cause, find_evident_cause
from .comparison import Comparison
from .derivative_mutations import create_derivative_mutations
from .factor_mutations import create_factor_mutations, create_loop_bound_mutations
from .hypotheses import ArrayGetter, Hypothesis
from .mutations import create_replay_hypotheses
from .omissions import create_omission_hypotheses, create_omission_mutations
from .padding import create_padding_hypotheses
from .path_mutations import create_path_mutations, create_rare_path_mutations
from .reruns import create_rerun_hypotheses
from .scale_factors import create_fitted_scale_hypotheses, create_known_scale_hypotheses

_MAX_SKIPPED_COUNT = 40
"""Per family. A cheaper hypothesis may follow one that exceeds the budget, but a deep network has thousands."""

_MUTATION_FACTORIES = (
    create_derivative_mutations,
    create_path_mutations,
    create_accumulation_mutations,
    create_omission_mutations,
    create_rare_path_mutations,
    create_factor_mutations,
    create_loop_bound_mutations,
)


def find_cause(comparisons: Sequence[Comparison]) -> tuple[Comparison, Cause]:
    """Return the cause that explains the most wrong arrays, and the one of `comparisons` under which it does."""
    primary = comparisons[0]
    if evident := find_evident_cause(primary):
        return primary, evident
    best: tuple[Comparison, Cause] | None = None
    searched_all = True
    for family, candidates in _iterate_hypothesis_families(comparisons):
        skipped_count = 0
        for hypothesis in family:
            try:
                get_array = cache(hypothesis.simulate())
                explanations = [(each, _list_explained_addresses(get_array, each)) for each in candidates]
            except RefusalError:
                continue  # The edited request cannot run, so the user's code did not compute it.
            except BudgetExceededError:
                searched_all, skipped_count = False, skipped_count + 1
                if skipped_count == _MAX_SKIPPED_COUNT:
                    break
                continue
            for comparison, explains in explanations:
                if len(explains) > (len(best[1].explains) if best else 0):
                    best = comparison, Cause(hypothesis.kind, hypothesis.advice, explains)
                    if len(explains) == sum(not submitted.is_correct for submitted in comparison.comparable_arrays):
                        return best
    comparison, cause = best or (primary, describe_unknown_cause(primary, searched_all))
    return comparison, replace(cause, searched_all=searched_all)


def _iterate_hypothesis_families(
    comparisons: Sequence[Comparison],
) -> Iterator[tuple[Iterator[Hypothesis], Sequence[Comparison]]]:
    """Yield each family with the comparisons to test it under. An expensive family is simulated once for all."""
    primary = comparisons[0]
    trace, first_wrong = primary.trace, primary.get_first_wrong()
    comparisons = [each for each in comparisons if each.get_first_wrong().actual is not None]
    for each in comparisons:
        yield create_transform_hypotheses(each), [each]
    yield create_omission_hypotheses(trace, primary.comparable_arrays), comparisons
    budget = CostBudget(trace.context)
    yield chain(create_padding_hypotheses(trace, budget), create_rerun_hypotheses(trace, budget)), comparisons
    if first_wrong.array_ref.kind != "value":
        mutations = chain.from_iterable(create(trace) for create in _MUTATION_FACTORIES)
        yield create_replay_hypotheses(primary, mutations), comparisons
    for create_hypotheses in (create_known_scale_hypotheses, create_fitted_scale_hypotheses):
        for each in comparisons:
            yield create_hypotheses(each), [each]


def _list_explained_addresses(get_array: ArrayGetter, comparison: Comparison) -> list[str]:
    """Return the wrong arrays that `get_array` reproduces, provided that it reproduces the first and correct ones."""
    first_wrong = comparison.get_first_wrong()
    if not first_wrong.matches(get_array(first_wrong.address)):
        return []
    explained = []
    for submitted in comparison.comparable_arrays:
        if submitted.matches(get_array(submitted.address)):
            explained += [] if submitted.is_correct else [submitted]
        elif submitted.is_correct:
            return []
    # Zeros are no evidence: many mistakes produce them, and so does an array that was never assigned.
    has_nonzero_element = any(np.any(submitted.actual) for submitted in explained)
    return [submitted.address for submitted in explained] if has_nonzero_element else []
