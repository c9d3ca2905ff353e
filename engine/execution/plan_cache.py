"""Reuse of plans: training, and an edit to one element, run the same layers on the same shapes again."""

import pickle
from collections.abc import Sequence

from ..common.context import ExecutionContext
from ..common.shapes import Shape
from ..graph.layer_tree import walk_layers
from ..graph.plan import Layer, Plan
from ..nn.losses import Loss
from .objective import Objective

# Upper estimates of a plan's memory. Each node may hold its own tuple of sequence lengths.
_BYTES_PER_TENSOR, _BYTES_PER_NODE, _BYTES_PER_LENGTH = 800, 6000, 40


def get_plan(
    layers: Sequence[Layer], loss: Loss, x: Shape, decoder: Shape | None, context: ExecutionContext
) -> tuple[Plan, Objective]:
    """Return the immutable plan and objective of `layers` on the input shapes `x` and `decoder`.

    They come from `context.plan_cache` if possible, and are checked against `context.limits` in either case.
    """
    key = None
    # An initial state is data of any size, which is not yet validated.
    if not any(vars(layer).get("initial_state") for layer in walk_layers(layers)):
        key = pickle.dumps([vars(model) for model in (loss, *layers)]), x, decoder  # only compared, never loaded
        cached: tuple[Plan, Objective] | None = context.plan_cache.get_value(key)
        if cached:
            cached[0].check_limits(context.limits)
            return cached
    plan = Plan(layers, x, decoder, limits=context.limits)
    objective = Objective(loss, plan)
    plan.freeze()
    objective.freeze()
    if key:
        node_bytes = _BYTES_PER_NODE + _BYTES_PER_LENGTH * len(x.lengths)
        byte_count = _BYTES_PER_TENSOR * len(plan.tensors) + node_bytes * (len(plan.nodes) + 1)
        context.plan_cache.add_value(key, (plan, objective), byte_count)
    return plan, objective
