"""Max pooling and average pooling over a sliding window."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...common.float_range import apply_linear
from ...common.messages import create_message
from ...common.shapes import IMAGES, SEQUENCES, Array, Axes, Integers, Shape
from ...graph.plan import Backward, Layer, Node
from ...graph.tape import Tape
from ...rules.expressions import Arrays, Constant, ElementRef, Term
from .selection import SelectionLayer, flatten_positions, unflatten_positions
from .window import Extent, Window, expand_per_axis, get_window, move_batch_last


def _extract_flat_patches(window: Window, x: Array) -> Array:
    """Return the patches of `x`: (feature, window element, output position × batch)."""
    return window.extract_patches(x).reshape(window.patch_sizes[0], window.element_count, -1)


def _create_descending_ranks(element_count: int) -> NDArray[np.unsignedinteger]:
    return np.arange(element_count, 0, -1, dtype=np.min_scalar_type(element_count))[:, None]


class Pool(Layer):
    """A layer that reduces each window to one element for each feature."""

    size: Extent = Field(title="Window size", examples=[2])
    stride: Extent | None = Field(None, title="Stride")

    accepted_layouts: ClassVar[tuple[Axes, ...]] = (SEQUENCES, IMAGES)

    def declare_tensors(self, node: Node) -> Shape:
        size, stride = (
            expand_per_axis(node, "size", self.size),
            expand_per_axis(node, "stride", self.stride or self.size),
        )
        return Window(node.x.shape, size, stride).declare_output(node, node.x.shape.feature_count, "size")


class MaxPool(Pool, SelectionLayer):
    """Takes the maximum of each window. The backward pass routes all of δ to the argmax."""

    type: Literal["max_pool"]

    def select_elements(self, node: Node, x: Array) -> tuple[Array, Callable[[], Integers]]:
        window = get_window(node)
        patches = _extract_flat_patches(window, x)
        maxima = np.maximum.reduce(patches, 1, keepdims=True)

        def find_flat_indices() -> Integers:
            # Find the first maximum by its descending rank. argmax is several times slower along so short an axis.
            ranks = np.maximum.reduce((patches == maxima) * _create_descending_ranks(window.element_count), 1)
            return window.get_flat_indices(window.element_count - ranks)

        return maxima, find_flat_indices

    def find_argmax_indices(self, node: Node, x: Array) -> Integers:
        feature_count, position_count, batch_size = flatten_positions(x).shape
        return np.asarray(
            self.select_elements(node, x)[1]().reshape(feature_count, -1, batch_size) // batch_size % position_count
        )

    def get_candidates(self, node: Node) -> tuple[ElementRef, dict[str, tuple[str, int]]]:
        return node.x.value.get_element(**get_window(node).get_input_indices()), get_window(node).offset_ranges


class AvgPool(Pool):
    """Takes the mean of each window. The backward pass distributes δ evenly over the window."""

    type: Literal["avg_pool"]

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        window = get_window(node)

        def backward(delta_a: Array) -> Array:
            element_deltas = np.expand_dims(
                move_batch_last(delta_a) / window.element_count, tuple(range(1, x.ndim - 1))
            )
            return window.scatter_add_patches(np.broadcast_to(element_deltas, window.patch_sizes))

        means = apply_linear(
            lambda patches: patches.sum(axis=1) / window.element_count, _extract_flat_patches(window, x)
        )
        return unflatten_positions(means, node.a.shape.sizes), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        window, x, a = get_window(node), node.x, node.a
        element_count, ranges = window.element_count, window.offset_ranges
        mean_weight = Constant(rf"\frac{{1}}{{{element_count}}}", 1 / element_count)
        yield a.value.create_term(
            create_message("From the window"),
            mean_weight,
            x.value.get_element(**window.get_input_indices()),
            ranges=ranges,
        )
        label = create_message("Through “{tensor}”", tensor=a.name)
        yield x.delta.create_term(
            label, mean_weight, a.delta.get_element(**window.get_output_indices()), ranges=ranges, tag="window"
        )

    def get_equations(self) -> tuple[str, str]:
        return r"a = \mathrm{mean}\, x", r"\delta x = \delta a / n"
