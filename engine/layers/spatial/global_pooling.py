"""Pooling over all time steps or pixels."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ...common.float_range import apply_linear
from ...common.messages import create_message
from ...common.shapes import IMAGES, SEQUENCES, Array, Integers, Shape
from ...graph.plan import Backward, Layer, Node
from ...graph.tape import Tape
from ...rules.expressions import Arrays, Constant, Term
from ...rules.index import UNIT, get_index_variable
from .selection import SelectionLayer, flatten_positions, mask_candidates


class GlobalMaxPool(SelectionLayer):
    """Takes each feature's maximum over all valid time steps or pixels."""

    type: Literal["global_max_pool"]

    def declare_tensors(self, node: Node) -> Shape:
        return node.x.shape.to_vector_shape(node.x.shape.feature_count)

    def find_argmax_indices(self, node: Node, x: Array) -> Integers:
        return np.asarray(mask_candidates(node, x).argmax(axis=1, keepdims=True))


class GlobalAvgPool(Layer):
    """Takes each feature's mean over all valid time steps or pixels."""

    type: Literal["global_avg_pool"]

    accepted_layouts = (SEQUENCES, IMAGES)

    def declare_tensors(self, node: Node) -> Shape:
        return node.x.shape.to_vector_shape(node.x.shape.feature_count)

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        mean_weights = _compute_mean_weights(node.x.shape)[:, None]

        def backward(delta_a: Array) -> Array:
            positions = 1 if node.x.shape.axes == SEQUENCES else (2, 3)
            return np.broadcast_to(np.expand_dims(delta_a * mean_weights, positions), x.shape)

        return apply_linear(lambda values: values.sum(axis=1).T * mean_weights, flatten_positions(x)), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        x, a = node.x, node.a
        feature = x.shape.axes[x.shape.feature_axis]
        mean_weight = Constant(r"\frac{1}{n}", _compute_mean_weights(x.shape), ("batch",))
        yield a.value.create_term(create_message("From the input"), mean_weight, x.value.get_element(**{feature: UNIT}))
        yield x.delta.create_term(
            create_message("Through “{tensor}”", tensor=a.name), mean_weight, a.delta[..., get_index_variable(feature)]
        )

    def get_equations(self) -> tuple[str, str]:
        return r"a = \mathrm{mean}\, x", r"\delta x = \delta a / n"


def _compute_mean_weights(x: Shape) -> Array:
    """Return 1/n for each sample, where n is its number of valid time steps or pixels."""
    return 1.0 / np.array(x.lengths or [x.sizes[2] * x.sizes[3]] * x.batch_size, dtype=np.float64)
