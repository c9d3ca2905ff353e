"""The sliding window over a sequence or an image that convolution and pooling share.

Its arrays have the axes (feature, *positions, batch). With the batch last, a convolution is one matrix product for the
whole batch, and every copy moves long contiguous blocks of memory.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...common.freezing import Freezable
from ...common.messages import create_message
from ...common.schema_types import Count, override_union_error
from ...common.shapes import IMAGES, Array, Axes, Integers, Shape, format_shape
from ...graph.plan import LOOP_ITERATION_COST, Node
from ...rules.index import Index, get_index_variable

Extent = Annotated[
    Count | Annotated[list[Count], Field(min_length=2, max_length=2)],
    override_union_error(
        create_message("{field} must be an integer from 1 to 1,000,000, or [rows, cols] for an image.")
    ),
]


_ELEMENT_BYTES = 8

MAX_SCATTER_ELEMENT_COUNT = 100_000
"""Up to this size, the overhead of NumPy calls exceeds the cost of the memory that they move."""


def move_batch_last(array: Array) -> Array:
    """Transpose `array` from a batch of vectors, sequences or images to (feature, *positions, batch)."""
    return array.transpose(1, 2, 3, 0) if array.ndim == 4 else array.T


def move_batch_first(array: Array) -> Array:
    """Invert `move_batch_last`."""
    return array.transpose(3, 0, 1, 2) if array.ndim == 4 else array.T


def get_position_axes(shape: Shape) -> Axes:
    """Return the names of the axes of `shape` along which a window slides."""
    return ("row", "col") if shape.axes == IMAGES else ("time",)


def get_position_sizes(shape: Shape) -> tuple[int, ...]:
    """Return the sizes of the axes of `shape` along which a window slides."""
    return shape.sizes[2:] if shape.axes == IMAGES else shape.sizes[1:2]


def expand_per_axis(node: Node, field: str, extent: int | list[int]) -> tuple[int, ...]:
    """Return `extent`, the value of the layer's `field`, with one entry for each position axis of `node`'s input."""
    rank = len(get_position_axes(node.x.shape))
    if isinstance(extent, int):
        return (extent,) * rank
    if rank == 1:
        raise node.create_error(
            create_message("operates on sequences, so {field} must be one integer, not a pair.", field=field), field
        )
    return tuple(extent)


class WindowAxis(NamedTuple):
    """The geometry of a window along one axis."""

    axis: str
    length: int
    kernel: int
    stride: int
    dilation: int = 1
    padding_before: int = 0
    padding_after: int = 0

    @property
    def span(self) -> int:
        """The extent of the dilated kernel."""
        return self.dilation * (self.kernel - 1) + 1

    def compute_output_length(self, length: int) -> int:
        """Return the number of window positions: ⌊(`length` + padding − dilation·(kernel − 1) − 1) / stride⌋ + 1."""
        return (length + self.padding_before + self.padding_after - self.span) // self.stride + 1

    def get_input_slice(self, offset: int) -> slice:
        """Return the slice of the padded input that the kernel element `offset` reads."""
        start = offset * self.dilation
        return slice(
            start, self.padding_before + self.length + self.padding_after - (self.span - 1 - start), self.stride
        )

    def get_input_index(self, output_index: Index, offset: Index) -> Index:
        """Return the index of the input element that the kernel element `offset` reads for `output_index`."""
        return output_index * self.stride + offset * self.dilation - self.padding_before

    def get_output_index(self, input_index: Index, offset: Index) -> Index:
        """Return the index of the output for which the kernel element `offset` reads `input_index`."""
        return (input_index - offset * self.dilation + self.padding_before).divide_exactly(self.stride)


class Window(Freezable):
    """The geometry of a window over an input of the shape `x`. It holds no array."""

    def __init__(self, x: Shape, *settings: tuple[int, ...]) -> None:
        """`settings` are the fields of `WindowAxis` from `kernel` on, each with one entry per axis."""
        self.axes = axes = [
            WindowAxis(*row) for row in zip(get_position_axes(x), get_position_sizes(x), *settings, strict=True)
        ]
        feature_count, batch_size = x.feature_count, x.batch_size
        self.kernel = tuple(window_axis.kernel for window_axis in axes)
        self.element_count = math.prod(self.kernel)
        self.output_sizes = tuple(window_axis.compute_output_length(window_axis.length) for window_axis in axes)
        self.patch_sizes = (feature_count, *self.kernel, *self.output_sizes, batch_size)
        """The shape of the patches: (feature, *kernel, *output positions, batch)."""
        self._padded_sizes = (
            feature_count,
            *(axis.padding_before + axis.length + axis.padding_after for axis in axes),
            batch_size,
        )
        self._unpadded_slices = (
            slice(None),
            *(slice(axis.padding_before, axis.padding_before + axis.length) for axis in axes),
        )
        self._strides = self._compute_strides(self._padded_sizes)
        self._scatter_sizes = (feature_count, *self.kernel, *self._padded_sizes[1:])
        self._scatter_strides = self._compute_strides(self._scatter_sizes)

    def _compute_strides(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        """Return the byte strides of the patches in an array of `sizes`: the padded input or the scatter buffers."""
        rank = len(self.axes)
        feature, *inner_strides, sample = (_ELEMENT_BYTES * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
        axis_strides = list(zip(self.axes, inner_strides[:-rank] or [0] * rank, inner_strides[-rank:], strict=True))
        offsets = [
            kernel_stride + window_axis.dilation * position for window_axis, kernel_stride, position in axis_strides
        ]
        return feature, *offsets, *(window_axis.stride * position for window_axis, _, position in axis_strides), sample

    def declare_output(self, node: Node, feature_count: int, field: str) -> Shape:
        """Attach the window to `node`, count its cost, and return the output's shape with `feature_count` features.

        Raise `RefusalError` at the layer's `field` if the window is larger than a sample.
        """
        x = node.x.shape
        input_sizes = (min(x.lengths),) if x.lengths else get_position_sizes(x)
        if any(
            window_axis.compute_output_length(length) < 1
            for window_axis, length in zip(self.axes, input_sizes, strict=True)
        ):
            problem = create_message(
                "has a window of size {span}, which exceeds its input of size {input_size}. Decrease {field} or the "
                "downsampling before it, or use a larger input.",
                span=format_shape(tuple(window_axis.span for window_axis in self.axes)),
                input_size=format_shape(input_sizes),
                field=field,
            )
            raise node.create_error(problem, field)
        node.components.append(self)
        patch_element_count = math.prod(self.patch_sizes)
        node.add_cost(
            patch_element_count + LOOP_ITERATION_COST * sum(self.kernel),
            working_element_count=patch_element_count + math.prod(self._padded_sizes),
        )
        if not x.lengths:
            return Shape(x.axes, (x.batch_size, feature_count, *self.output_sizes))
        lengths = tuple(map(self.axes[0].compute_output_length, x.lengths))
        return Shape(
            x.axes,
            (x.batch_size, *self.output_sizes, feature_count),
            lengths,
            x.timeline if lengths == x.lengths else None,
        )

    def extract_patches(self, x: Array) -> Array:
        """Return the overlapping windows of the batch `x` as a view: (feature, *kernel, *output positions, batch)."""
        transposed = move_batch_last(x)
        if transposed.shape == self._padded_sizes:
            return self._create_patch_view(np.ascontiguousarray(transposed))
        padded = np.zeros(self._padded_sizes)
        padded[self._unpadded_slices] = transposed
        return self._create_patch_view(padded)

    def _create_patch_view[Number: (np.float64, np.int64)](self, padded: NDArray[Number]) -> NDArray[Number]:
        return np.ndarray(self.patch_sizes, padded.dtype, padded, 0, self._strides)

    def get_flat_indices(self, kernel_indices: NDArray[np.integer]) -> Integers:
        """Return the flat index in the padded input of the element `kernel_indices` of each patch.

        An index one past the last element, which a NaN produces, selects the first.
        """
        flat_indices: Any = self._create_patch_view(np.arange(math.prod(self._padded_sizes), dtype=np.int64))
        origin = (0,) * len(self.kernel)
        corners, offsets = flat_indices[:, *origin], flat_indices[0, ..., *origin, 0]
        return np.asarray(corners + offsets.take(kernel_indices, mode="wrap").reshape(corners.shape))

    def scatter_add_patches(self, patches: Array) -> Array:
        """The adjoint of `extract_patches`: sum `patches` into the input elements from which they were read."""
        is_small = math.prod(self._scatter_sizes) <= MAX_SCATTER_ELEMENT_COUNT
        return move_batch_first(
            (self._scatter_add_vectorized(patches) if is_small else self._scatter_add_by_axis(patches))[
                self._unpadded_slices
            ]
        )

    def _scatter_add_vectorized(self, patches: Array) -> Array:
        """Scatter each kernel element's values into a buffer of its own, and sum the buffers."""
        buffers = np.zeros(self._scatter_sizes)
        np.ndarray(self.patch_sizes, buffers.dtype, buffers, 0, self._scatter_strides)[...] = patches
        return (np.ones(self.element_count) @ buffers.reshape(len(buffers), self.element_count, -1)).reshape(
            self._padded_sizes
        )

    def _scatter_add_by_axis(self, total: Array) -> Array:
        """Accumulate along rows and then along columns, so that a 5 × 5 kernel takes 5 + 5 additions, not 25."""
        axis = len(self.axes)  # the index of the next output axis, after one kernel axis is removed
        leading_slices = (slice(None),) * axis
        for window_axis, length in zip(self.axes, self._padded_sizes[1:-1], strict=True):
            parts = total.swapaxes(0, 1)
            total = np.zeros((*parts.shape[1 : axis + 1], length, *parts.shape[axis + 2 :]))
            for offset in range(window_axis.kernel):
                region = total[*leading_slices, window_axis.get_input_slice(offset)]
                region += parts[offset]
        return total

    @property
    def offsets(self) -> list[Index]:
        """An index variable for each axis of the kernel."""
        return [get_index_variable(name) for name in ("m", "w")[: len(self.axes)]]

    @property
    def offset_ranges(self) -> dict[str, tuple[str, int]]:
        """The axis name and size of each variable in `offsets`."""
        axes = ("kernel_row", "kernel_col") if len(self.axes) == 2 else ("offset",)
        return {m.latex: (axis, size) for m, axis, size in zip(self.offsets, axes, self.kernel, strict=True)}

    def get_input_indices(self) -> dict[str, Index]:
        """Return, by axis, the indices of the input elements in an output element's window."""
        return {
            s.axis: s.get_input_index(get_index_variable(s.axis), m)
            for s, m in zip(self.axes, self.offsets, strict=True)
        }

    def get_output_indices(self) -> dict[str, Index]:
        """Return, by axis, the indices of the output elements whose windows contain an input element."""
        return {
            s.axis: s.get_output_index(get_index_variable(s.axis), m)
            for s, m in zip(self.axes, self.offsets, strict=True)
        }


def get_window(node: Node) -> Window:
    """Return the window of a convolution or pooling layer's `node`."""
    (window,) = node.components
    assert isinstance(window, Window)
    return window
