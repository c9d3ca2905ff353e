"""The backward pass of pooling: δ is routed to each window's argmax, or distributed over the window."""

from dataclasses import dataclass

import numpy as np

from ...common.schema_types import FloatArray
from ...execution.prepared_step import ignore_float_errors
from ...execution.trace import Trace
from ...layers.spatial.global_pooling import GlobalAvgPool
from ...layers.spatial.pooling import AvgPool
from ...layers.spatial.selection import SelectionLayer
from .checks import check_visualization_size, get_supported_node


@dataclass(frozen=True)
class PoolingBackward:
    delta: FloatArray
    """This layer's contribution to the δ of one sample's input, in that input's shape."""
    wins: FloatArray | None
    """For each input element, the number of outputs that selected it; null for average pooling."""


def compute_pooling_backward(trace: Trace, layer: str, sample: int) -> PoolingBackward:
    """Return the δ that the pooling `layer` backpropagates to the input of `sample`."""
    node = get_supported_node(trace.plan, layer, SelectionLayer, AvgPool, GlobalAvgPool)
    x, a = node.x.shape, node.a.shape
    check_visualization_size(trace.context.limits, 2 * x.element_count // x.batch_size)
    with ignore_float_errors():
        _, backward_fn = node.layer.forward(node, trace.tape, trace[node.x.value.address])
        delta = x.mask_padding(backward_fn(trace[node.a.delta.address]))[sample]
        is_selection = isinstance(node.layer, SelectionLayer)
        argmax_counts = backward_fn(a.mask_padding(np.ones(a.sizes)))[sample] if is_selection else None
    return PoolingBackward(delta, argmax_counts)
