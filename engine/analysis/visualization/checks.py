"""The checks that every visualization makes before it allocates."""

from ...common.errors import ErrorCode, RefusalError
from ...common.limits import Limits, check_limit
from ...common.messages import create_message
from ...graph.plan import Node, Plan

_TRACE_LIMIT_DIVISOR = 6


def get_supported_node(plan: Plan, name: str, *layer_types: type) -> Node:
    """Return the node of the layer `name`, or raise `RefusalError` unless it is one of `layer_types`."""
    supported_names = [node.name for node in plan.nodes.values() if isinstance(node.layer, layer_types)]
    if name in supported_names:
        return plan.nodes[name]
    if supported_names:
        message = create_message(
            "layer is “{layer}”, expected a layer that supports this figure, such as “{other}”.",
            layer=name,
            other=supported_names[0],
        )
    else:
        message = create_message("This network has no layer that supports this figure.")
    raise RefusalError(
        message, ("layer",), ErrorCode.INCOMPATIBLE_LAYER if name in plan.nodes else ErrorCode.UNKNOWN_NAME
    )


def check_visualization_size(limits: Limits, element_count: int) -> None:
    """Raise `RefusalError` if `element_count` exceeds a visualization's fraction of the trace limit."""
    limit, hint = limits.trace_cells // _TRACE_LIMIT_DIVISOR, create_message("Use a smaller input or a smaller layer.")
    check_limit(element_count, limit, create_message("elements in one figure"), hint)
