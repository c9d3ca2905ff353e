"""The output-size formula of a convolution or pooling layer, with that layer's values."""

from dataclasses import dataclass

from ...graph.plan import Plan
from ...layers.spatial.convolution import Convolution
from ...layers.spatial.pooling import Pool
from ...layers.spatial.window import WindowAxis, get_window
from .checks import get_supported_node

FORMULA_TEMPLATE = r"\left\lfloor \frac{%s + %s - %s \cdot (%s - 1) - 1}{%s} \right\rfloor + 1"
SYMBOLIC_FORMULA = FORMULA_TEMPLATE % ("n", "p", "d", "k", "s")


@dataclass(frozen=True)
class AxisSize:
    axis: str
    length: int
    padding: int
    """The total of both sides."""
    dilation: int
    kernel: int
    stride: int
    windows: int
    dropped: int
    """The number of input positions after the last window, which no output reads."""
    formula: str
    """LaTeX."""


@dataclass(frozen=True)
class OutputSize:
    axes: list[AxisSize]
    parameters: int
    dense_parameters: int
    """The parameter count of a dense layer with the same input and output sizes; 0 for pooling."""


def compute_output_size(plan: Plan, layer: str, sample: int) -> OutputSize:
    """Return the formula for each spatial axis of `layer`. `sample` selects the length of a sequence."""
    node = get_supported_node(plan, layer, Convolution, Pool)
    x, a = node.x.shape, node.a.shape
    axes = [_compute_axis_size(axis, x.lengths[sample] if x.lengths else axis.length) for axis in get_window(node).axes]
    parameter_count = sum(tensor.shape.element_count for tensor in node.tensors.values() if tensor.is_parameter)
    input_count, output_count = x.element_count // x.batch_size, a.element_count // a.batch_size
    dense_parameter_count = (input_count + ("b" in node.tensors)) * output_count
    return OutputSize(axes, parameter_count, dense_parameter_count if parameter_count else 0)


def _compute_axis_size(axis: WindowAxis, length: int) -> AxisSize:
    window_count = axis.compute_output_length(length)
    operands = (length, axis.padding_before + axis.padding_after, axis.dilation, axis.kernel, axis.stride)
    dropped_count = min(length, max(0, axis.padding_before + length - (window_count - 1) * axis.stride - axis.span))
    return AxisSize(
        axis.axis, *operands, window_count, dropped_count, f"{FORMULA_TEMPLATE % operands} = {window_count}"
    )
