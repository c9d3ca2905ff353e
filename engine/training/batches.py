"""The batch of each step of a training run."""

from copy import copy

from ..execution.prepared_step import PreparedStep
from ..request.schema import Step


def has_resampled_batches(request: Step) -> bool:
    """Return whether each `step_index` of `request` has a new batch."""
    return request.data is not None and request.data.is_resampled


def advance_step(prepared_step: PreparedStep, step_count: int = 1) -> PreparedStep:
    """Return `prepared_step` as it is `step_count` steps later. A fixed batch is shared, not parsed again."""
    step_index = prepared_step.step_index + step_count
    if step_count and has_resampled_batches(prepared_step.request):
        return PreparedStep(prepared_step.request, step_index, context=prepared_step.context)
    advanced = copy(prepared_step)
    advanced.step_index = step_index
    return advanced
