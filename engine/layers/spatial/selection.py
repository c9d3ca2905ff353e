"""The base class of the max pooling layers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ...common.messages import LocalizedMessage, create_message
from ...common.shapes import IMAGES, SEQUENCES, Array, Axes, Integers
from ...graph.plan import Backward, Layer, Node, Values
from ...graph.tape import Tape
from ...rules.expressions import Arrays, ElementRef, Term
from ...rules.index import BATCH, create_lookup_index, get_index_variable
from .window import get_position_axes, get_position_sizes, move_batch_first, move_batch_last


class SelectionLayer(Layer):
    """A layer whose every output element is one input element, which receives all of its δ."""

    accepted_layouts: ClassVar[tuple[Axes, ...]] = (SEQUENCES, IMAGES)

    @abstractmethod
    def find_argmax_indices(self, node: Node, x: Array) -> Integers:
        """Return each output's row-major position in the input `x`: (feature, output position, batch)."""

    def get_candidates(self, node: Node) -> tuple[ElementRef, dict[str, tuple[str, int]]]:
        """Return the elements from which an output is selected (by default all), and the ranges of their variables."""
        return node.x.value.get_element(
            **{axis: get_index_variable(f"{axis}'") for axis in get_position_axes(node.x.shape)}
        ), {}

    def select_elements(self, node: Node, x: Array) -> tuple[Array, Callable[[], Integers]]:
        """Return the selected elements of `x`, and a function that gives their indices in `flatten_positions(x)`."""
        transposed = flatten_positions(x)
        feature_count, position_count, batch_size = transposed.shape
        flat_indices = (
            np.arange(feature_count)[:, None, None] * position_count + self.find_argmax_indices(node, x)
        ) * batch_size + np.arange(batch_size)
        return transposed.take(flat_indices), lambda: flat_indices

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        selected, flat_indices = self.select_elements(node, x)

        def backward(delta_a: Array) -> Array:
            # bincount accumulates, which matters where one element is the maximum of several overlapping windows.
            delta = np.bincount(flat_indices().ravel(), move_batch_last(delta_a).ravel(), minlength=x.size)
            return unflatten_positions(delta.astype(np.float64, copy=False), x.shape)

        return unflatten_positions(selected, node.a.shape.sizes), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        x, a = node.x, node.a
        axes, feature = get_position_axes(x.shape), get_index_variable(x.shape.axes[x.shape.feature_axis])
        outputs = get_position_axes(a.shape) if len(a.shape.axes) > 2 else ()
        argmax_indices = self.find_argmax_indices(node, arrays[x.value.address])
        argmax_indices = argmax_indices.reshape(
            len(argmax_indices), *(get_position_sizes(a.shape) if outputs else ()), -1
        )
        unit = get_index_variable(a.shape.axes[a.shape.feature_axis])
        index_tables = np.unravel_index(argmax_indices, get_position_sizes(x.shape))
        selected_indices = {
            axis: create_lookup_index(
                f"{get_index_variable(axis).latex}^*", table, unit, *map(get_index_variable, outputs), BATCH
            )
            for axis, table in zip(axes, index_tables, strict=True)
        }
        candidates, ranges = self.get_candidates(node)
        same_feature = {x.shape.axes[x.shape.feature_axis]: unit}
        candidates = candidates.array_ref.get_element(
            **dict(zip(x.shape.axes, candidates.indices, strict=True)) | same_feature
        )
        yield a.value.create_term(
            create_message("The selected maximum"),
            x.value.get_element(**selected_indices, **same_feature),
            dependencies=(candidates,),
            ranges=ranges,
        )

        output_indices = {axis: get_index_variable(f"{axis}'") for axis in outputs}
        position = np.arange(math.prod(get_position_sizes(x.shape))).reshape(get_position_sizes(x.shape))
        is_selected = create_lookup_index("", argmax_indices, feature, *output_indices.values(), BATCH).equals(
            create_lookup_index("", position, *map(get_index_variable, axes))
        )
        delta = a.delta.get_element(**output_indices, **{a.shape.axes[a.shape.feature_axis]: feature})
        label = create_message("From the output of “{layer}” that selected it", layer=node.name)
        yield x.delta.create_term(label, delta, condition=replace(is_selected, latex=r"\text{selected}"), tag="winner")

    def get_equations(self) -> tuple[str, str]:
        return r"a = \max x", r"\delta x = \delta a \; [x \text{ selected}]"

    def explain_finite_difference_mismatch(
        self, node: Node, values_plus: Values, values_minus: Values
    ) -> LocalizedMessage | None:
        if np.array_equal(
            self.find_argmax_indices(node, values_plus[node.x.name]),
            self.find_argmax_indices(node, values_minus[node.x.name]),
        ):
            return None
        return create_message(
            "The perturbation breaks a tie in “{layer}”. The finite difference averages the selected and "
            "unselected cases; backpropagation routes all of δ to the first of the equal values.",
            layer=node.name,
        )


def flatten_positions(array: Array) -> Array:
    """Reshape the batch `array` to (feature, position, batch). A vector has one position."""
    transposed = move_batch_last(array)
    return transposed.reshape(len(transposed), -1, len(array))


def unflatten_positions(array: Array, sizes: tuple[int, ...]) -> Array:
    """Invert `flatten_positions`, to the shape `sizes`."""
    return move_batch_first(array.reshape((*sizes[1:], sizes[0]) if len(sizes) == 4 else sizes[::-1]))


def mask_candidates(node: Node, x: Array) -> Array:
    """Return `flatten_positions(x)` with −∞ at padded time steps, so that they are never selected."""
    return flatten_positions(np.where(node.x.shape.valid_mask, x, -np.inf) if node.x.shape.is_padded else x)
