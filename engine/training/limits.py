"""The estimated cost and response size of a training run, and their limits."""

import math

from ..common.limits import check_limit
from ..common.messages import create_message
from ..execution.prepared_step import PreparedStep
from ..graph.plan import LOOP_ITERATION_COST, Plan

MAX_CHECKPOINT_COUNT = 50
MAX_JSON_NUMBER_BYTES = 25
"""The maximum length of a number and its comma in JSON."""


def estimate_update_cost(plan: Plan) -> int:
    """Return the cost of one forward pass, backward pass (about two forward passes) and update, in multiplications."""
    forward_cost = plan.multiplication_count + plan.element_count
    return 3 * forward_cost + 10 * plan.parameter_count + LOOP_ITERATION_COST * len(plan.tensors)


def choose_checkpoint_interval(prepared_step: PreparedStep, step_count: int, boundary_plan: Plan | None) -> int:
    """Return the number of steps between checkpoints, or raise `RefusalError` if the run exceeds a limit.

    `boundary_plan` is the plan that evaluates the decision boundary at each checkpoint, if there is one.
    """
    plan, optimizer, limits = prepared_step.plan, prepared_step.request.optimizer, prepared_step.context.limits
    path, hint = ("steps",), create_message("Use fewer steps, or a smaller network or batch.")
    check_limit(step_count, limits.training_steps, create_message("training steps"), hint, path)

    arrays_per_parameter = 3 if optimizer.type == "adam" else 2 if optimizer.momentum else 1
    key_bytes = sum(map(_estimate_key_bytes, plan.parameters))
    checkpoint_bytes = arrays_per_parameter * (MAX_JSON_NUMBER_BYTES * plan.parameter_count + key_bytes)
    size_hint = create_message("Use fewer units or filters.")
    check_limit(checkpoint_bytes, limits.checkpoint_bytes, create_message("bytes for a checkpoint"), size_hint)
    if boundary_plan:
        boundary_element_count = 2 * boundary_plan.output.shape.element_count + plan.input.shape.element_count
        checkpoint_bytes += MAX_JSON_NUMBER_BYTES * boundary_element_count

    layers = {tensor.layer for tensor in plan.parameters.values()}
    metrics_bytes = step_count * ((5 + len(layers)) * MAX_JSON_NUMBER_BYTES + sum(map(_estimate_key_bytes, layers)))
    min_bytes = metrics_bytes + 2 * checkpoint_bytes
    check_limit(min_bytes, limits.training_bytes, create_message("bytes of results"), hint, path)
    affordable_count = (limits.training_bytes - metrics_bytes) // max(checkpoint_bytes, 1) - 1
    checkpoint_count = min(MAX_CHECKPOINT_COUNT, step_count, affordable_count)

    boundary_cost = checkpoint_count * boundary_plan.multiplication_count if boundary_plan else 0
    cost = step_count * estimate_update_cost(plan) + boundary_cost
    check_limit(cost, limits.training_multiplications, create_message("multiplications"), hint, path)
    return math.ceil(step_count / checkpoint_count)


def _estimate_key_bytes(name: str) -> int:
    return 2 * len(name.encode()) + 4
