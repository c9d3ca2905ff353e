"""The contribution of each time step to the gradient of a parameter that all time steps share."""

from dataclasses import dataclass

import numpy as np

from ...common.errors import ErrorCode, RefusalError
from ...common.limits import check_limit
from ...common.messages import create_message
from ...common.schema_types import FloatArray
from ...common.shapes import Array
from ...execution.prepared_step import ignore_float_errors
from ...execution.trace import Trace
from ...graph.plan import LOOP_ITERATION_COST
from ...rules.evaluate import evaluate_rule, find_summed_variables
from .checks import check_visualization_size

MAX_PAGE_STEP_COUNT = 12
_MAX_PAGE_ELEMENT_COUNT = 100_000
_RULE_COST = 8
"""One product in the rule evaluator costs about this many multiplications of a matrix product."""


@dataclass(frozen=True)
class GradientContributions:
    steps: int
    """The number of time steps."""
    page: int
    """The number of time steps per page."""
    first: int
    shares: FloatArray
    """The contributions, (step, *parameter axes), from time step `first` on. Each is summed over the batch."""
    sums: FloatArray
    """The cumulative sums from time step 0, in the shape of `shares`."""


def compute_gradient_contributions(trace: Trace, parameter: str, first: int = 0) -> GradientContributions:
    """Return the page of contributions to `parameter` that starts at time step `first`, or at most the last page."""
    tensor, limits = trace.plan.parameters.get(parameter), trace.context.limits
    terms = trace.rules[tensor.grad.address] if tensor else []
    summed = [find_summed_variables(term) for term in terms]
    if not tensor or not summed or not all("time" in ranges for ranges in summed):
        message = create_message(
            "parameter is “{name}”, expected one that time steps share, such as rnn1.W_h.", name=parameter
        )
        raise RefusalError(message, ("parameter",), ErrorCode.INVALID_VALUE if tensor else ErrorCode.UNKNOWN_NAME)
    step_count, element_count = summed[0]["time"].size, tensor.shape.element_count
    page_size = min(MAX_PAGE_STEP_COUNT, max(1, _MAX_PAGE_ELEMENT_COUNT // element_count))
    first = min(first, (step_count - 1) // page_size * page_size)
    end = min(step_count, first + page_size)
    check_visualization_size(limits, 2 * element_count * (end - first))
    work = end * (_RULE_COST * element_count * trace.plan.input.shape.batch_size + LOOP_ITERATION_COST)
    hint = create_message("Use a smaller input or a smaller layer.")
    check_limit(work, limits.multiplications, create_message("multiplications"), hint)

    def compute_contribution(time_step: int) -> Array:
        trace.context.check_cancellation()
        return evaluate_rule(tensor.grad, terms, trace, time=time_step)

    with ignore_float_errors():
        contributions = np.stack([compute_contribution(time_step) for time_step in range(first, end)])
        cumulative_sums = sum(map(compute_contribution, range(first))) + contributions.cumsum(axis=0)
    return GradientContributions(step_count, page_size, first, contributions, cumulative_sums)
