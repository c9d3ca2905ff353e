"""One element of a convolution, as the product of a kernel and a window of an array.

The output, the input's δ and the kernel's gradient are the same cross-correlation of different arrays. Every array
here is one sample's, with the axes (feature, *positions).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.errors import ErrorCode, RefusalError
from ...common.messages import create_message
from ...common.schema_types import FloatArray, NullableFloat
from ...common.shapes import Array, Integers
from ...execution.prepared_step import ignore_float_errors
from ...execution.trace import Trace
from ...graph.plan import Node
from ...layers.spatial.convolution import Convolution
from ...layers.spatial.pooling import MaxPool, Pool
from ...layers.spatial.window import WindowAxis, get_window
from ...rules.evaluate import evaluate_rule
from ...rules.expressions import ArrayRef
from ...rules.index import INVALID_INDEX
from .checks import check_visualization_size, get_supported_node


@dataclass(frozen=True)
class SlidingWindow:
    source: FloatArray
    """(feature, *positions): the array that the kernel slides over, padded and dilated with zeros."""
    features: list[int]
    """The indices of those units or channels in the original array."""
    origins: list[list[int]]
    """For each axis and position of `source`, its index in the original array; −1 for an inserted zero."""
    covered: list[list[int]]
    """For each axis, the positions of `source` in the window."""
    under: FloatArray
    """The window of `source`, in the shape of `kernel`."""
    kernel: FloatArray
    products: FloatArray
    """`under` ⊙ `kernel`."""
    sum: NullableFloat
    rest: NullableFloat
    """The element's other terms: the bias, other layers' δ, or other samples' contributions. 0 if there are none."""
    total: NullableFloat


class PaddedAxis(NamedTuple):
    """Index i of an array maps to position `start + i·spacing` of `size`. The window is the positions `covered`."""

    size: int
    start: int
    spacing: int
    covered: range

    def compute_source_indices(self, length: int) -> Integers:
        """Return, for each position, its index in an array of `length`, or INVALID_INDEX for an inserted zero."""
        index, remainder = np.divmod(np.arange(self.size) - self.start, self.spacing)
        return np.where((remainder == 0) & (index >= 0) & (index < length), index, INVALID_INDEX)


def compute_sliding_window(trace: Trace, layer: str, address: str, sample: int = 0) -> SlidingWindow:
    """Return the window that computes the element at `address` in the convolution or pooling `layer`.

    The element is an output, the input's δ or the kernel's gradient. Only the last uses `sample`.
    """
    node = get_supported_node(trace.plan, layer, Convolution, Pool)
    array_ref, index = trace.parse_element_address(address, ("cell",))
    window_builders = {node.a.value: _build_output_window}
    if isinstance(node.layer, Convolution):
        window_builders = {
            node["z"].value: _build_output_window,
            node.x.delta: _build_input_delta_window,
            node["W"].grad: _build_kernel_gradient_window,
        }
    if array_ref not in window_builders:
        arrays = ", ".join(supported.address for supported in window_builders)
        message = create_message("cell is {address}, expected an element of {arrays}.", address=address, arrays=arrays)
        raise RefusalError(message, ("cell",), ErrorCode.INVALID_VALUE)
    shape = array_ref.tensor.shape
    if shape.lengths and index[1] >= shape.lengths[index[0]]:
        message = create_message("cell is {address}, which is padding; expected an earlier time step.", address=address)
        raise RefusalError(message, ("cell",), ErrorCode.INDEX_OUT_OF_RANGE)
    with ignore_float_errors():
        return window_builders[array_ref](trace, node, (sample, *index) if array_ref.kind == "grad" else index)


def _build_output_window(trace: Trace, node: Node, index: tuple[int, ...]) -> SlidingWindow:
    """z = W ∗ x + b. Pooling is the same with a kernel of 1/n, or of 1 at the argmax and 0 elsewhere."""
    sample, feature, output_positions = _split_index(index)
    x, kernel = _get_sample_array(trace, node.x.value, sample), get_window(node).kernel
    axes = [
        _create_padded_axis(axis, length, position * axis.stride, axis.kernel, axis.dilation)
        for axis, length, position in zip(get_window(node).axes, x.shape[1:], output_positions, strict=True)
    ]
    if isinstance(node.layer, Convolution):
        bias = trace[node["b"].value.address][feature] if node.layer.bias else 0.0
        return _apply_kernel(trace, x, range(len(x)), axes, trace[node["W"].value.address][feature], bias)
    weights = np.full(math.prod(kernel), 1 / math.prod(kernel))
    if isinstance(node.layer, MaxPool):
        weights = 1.0 * (np.arange(weights.size) == x[feature][np.ix_(*(axis.covered for axis in axes))].argmax())
    return _apply_kernel(trace, x, range(feature, feature + 1), axes, weights.reshape(1, *kernel), 0.0)


def _build_input_delta_window(trace: Trace, node: Node, index: tuple[int, ...]) -> SlidingWindow:
    """∂L/∂x = rot180(W) ∗ δ, where δ is dilated by the stride and padded to restore the input's size."""
    sample, feature, positions = _split_index(index)
    delta = _get_sample_array(trace, node["z"].delta, sample)
    lengths = _get_sample_array(trace, node.x.value, sample).shape[1:]
    axes = [
        PaddedAxis(
            length + axis.span - 1,
            axis.span - 1 - axis.padding_before,
            axis.stride,
            range(position, position + axis.span, axis.dilation),
        )
        for axis, length, position in zip(get_window(node).axes, lengths, positions, strict=True)
    ]
    W = trace[node["W"].value.address][:, feature]
    rotated_kernel = np.flip(W, axis=tuple(range(1, W.ndim)))
    terms = trace.rules[node.x.delta.address]
    other_terms = [
        term for term in terms if all(element.array_ref != node["z"].delta for element in term.iterate_elements())
    ]
    bindings = dict(zip(node.x.shape.axes, index, strict=True))
    other_contributions = evaluate_rule(node.x.delta, other_terms, trace, **bindings).item()
    return _apply_kernel(trace, delta, range(len(delta)), axes, rotated_kernel, other_contributions)


def _build_kernel_gradient_window(trace: Trace, node: Node, index: tuple[int, ...]) -> SlidingWindow:
    """∂L/∂W = x ∗ δ. Now δ is the kernel, and stride and dilation swap roles."""
    sample, filter_index, feature, *offsets = index
    x = _get_sample_array(trace, node.x.value, sample)
    delta = _get_sample_array(trace, node["z"].delta, sample)[filter_index]
    axes = [
        _create_padded_axis(axis, length, offset * axis.dilation, window_count, axis.stride)
        for axis, length, offset, window_count in zip(
            get_window(node).axes, x.shape[1:], offsets, delta.shape, strict=True
        )
    ]
    grad = node["W"].grad
    bindings = dict(zip(grad.tensor.shape.axes, index[1:], strict=True))
    sample_gradient = evaluate_rule(grad, trace.rules[grad.address], trace, batch=sample, **bindings).item()
    other_contributions = trace[grad.address][index[1:]] - sample_gradient if node.x.shape.batch_size > 1 else 0.0
    return _apply_kernel(trace, x, range(feature, feature + 1), axes, delta[None], other_contributions)


def _apply_kernel(
    trace: Trace, array: Array, features: range, axes: list[PaddedAxis], kernel: Array, other_contributions: float
) -> SlidingWindow:
    source_size = len(features) * math.prod(axis.size for axis in axes)
    check_visualization_size(trace.context.limits, source_size + 3 * kernel.size)
    source_indices = [axis.compute_source_indices(length) for axis, length in zip(axes, array.shape[1:], strict=True)]
    # INVALID_INDEX is −1, so it reads the zero that is appended to each axis.
    source = np.pad(array, (0, 1))[np.ix_(np.array(features), *source_indices)]
    patch = source[np.ix_(range(len(source)), *(axis.covered for axis in axes))]
    products = patch * kernel
    return SlidingWindow(
        source=source,
        features=list(features),
        origins=[indices.tolist() for indices in source_indices],
        covered=[list(axis.covered) for axis in axes],
        under=patch,
        kernel=kernel,
        products=products,
        sum=products.sum(),
        rest=other_contributions,
        total=products.sum() + other_contributions,
    )


def _create_padded_axis(axis: WindowAxis, length: int, start: int, count: int, spacing: int) -> PaddedAxis:
    covered = range(start, start + count * spacing, spacing)
    return PaddedAxis(axis.padding_before + length + axis.padding_after, axis.padding_before, 1, covered)


def _get_sample_array(trace: Trace, array_ref: ArrayRef, sample: int) -> Array:
    """Return one sample's unpadded elements as (feature, *positions)."""
    array, lengths = trace[array_ref.address][sample], array_ref.tensor.shape.lengths
    return np.asarray(array[: lengths[sample]].T if lengths else array)


def _split_index(index: tuple[int, ...]) -> tuple[int, int, tuple[int, ...]]:
    """Return an element's sample, feature and position."""
    return (index[0], index[1], index[2:]) if len(index) == 4 else (index[0], index[2], index[1:2])
