"""Rough CPU-time estimates, by which a transport can schedule a request before running it.

An estimate plans the network, so it also raises the RefusalError of a request that exceeds a limit.
"""

from ...engine import ExecutionContext, RefusalError
from ...engine.execution.prepared_step import PreparedStep
from ...engine.graph.plan import Plan
from .requests import StepRequest

_SECONDS_PER_MULTIPLICATION = 4e-10
"""Per multiplication of the forward pass. It covers the backward pass and the second forward pass too."""
_SECONDS_PER_ELEMENT = 1.5e-7
"""Per activation or parameter element, most of which is serialization."""
_SECONDS_PER_TENSOR = 6e-5
_SECONDS_PER_UNPLANNED_LAYER = 1e-3


def estimate_plan_seconds(plan: Plan) -> float:
    """Return the time to run one step of `plan` and serialize its trace."""
    return (
        _SECONDS_PER_MULTIPLICATION * plan.multiplication_count
        + _SECONDS_PER_ELEMENT * (plan.element_count + plan.parameter_count)
        + _SECONDS_PER_TENSOR * len(plan.tensors)
    )


def estimate_step_seconds(request: StepRequest, context: ExecutionContext) -> float:
    """Return the time of an operation that costs about as much as `request.step`."""
    return estimate_plan_seconds(PreparedStep(request.step, context=context).plan)


def estimate_unchecked_step_seconds(request: StepRequest, context: ExecutionContext) -> float:
    """Like `estimate_step_seconds`, for an operation that also accepts a step that cannot run."""
    try:
        return estimate_step_seconds(request, context)
    except RefusalError:
        return _SECONDS_PER_UNPLANNED_LAYER * len(request.step.layers)


def estimate_search_seconds(request: StepRequest, context: ExecutionContext) -> float:
    """Return the time of a search, which runs until its own budget is spent however small the network is."""
    return estimate_step_seconds(request, context) + 1
