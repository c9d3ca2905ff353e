"""Convolution over images and sequences."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ...common.errors import ErrorCode
from ...common.messages import create_message
from ...common.schema_types import MAX_COUNT, Count, override_union_error
from ...common.shapes import IMAGES, SEQUENCES, Array, Axes, Shape
from ...graph.plan import Backward, Node
from ...graph.tape import Tape
from ...nn.activations import ACTIVATIONS
from ...nn.initializers import ZEROS, create_weight_initializer
from ...rules.expressions import Arrays, Term
from ...rules.index import K, get_index_variable
from ..base import WEIGHTED_INPUT, AffineLayer
from ..dense import create_bias_rules
from .window import Extent, Window, expand_per_axis, get_window, move_batch_first, move_batch_last

PaddingSize = Annotated[int, Field(ge=0, le=MAX_COUNT)]
PaddingPair = Annotated[list[PaddingSize], Field(min_length=2, max_length=2)]
ImagePadding = Annotated[
    PaddingSize | PaddingPair | Literal["valid", "same"],
    override_union_error(
        create_message("{field} must be an integer from 0 to 1,000,000, [rows, cols], “valid” or “same”.")
    ),
]
SequencePadding = Annotated[
    PaddingSize | Literal["valid", "same", "causal"],
    override_union_error(
        create_message("{field} must be an integer from 0 to 1,000,000, “valid”, “same” or “causal”.")
    ),
]


class Convolution(AffineLayer):
    """A dense layer applied to every window, with shared weights."""

    filters: Count = Field(title="Filters", examples=[3])
    kernel: Extent
    stride: Extent
    padding: PaddingSize | PaddingPair | Literal["valid", "same", "causal"]
    dilation: Extent

    kernel_axes: ClassVar[Axes]

    def create_window(self, node: Node) -> Window:
        """Return the window over `node`'s input, with named padding modes resolved to sizes."""
        kernel, stride = expand_per_axis(node, "kernel", self.kernel), expand_per_axis(node, "stride", self.stride)
        dilation = expand_per_axis(node, "dilation", self.dilation)
        if not isinstance(self.padding, str):
            before = after = expand_per_axis(node, "padding", self.padding)
        elif self.padding == "same" and max(stride) > 1:
            raise node.create_error(
                create_message("has padding “same”, which requires stride 1. Specify the padding as a number."),
                "stride",
                code=ErrorCode.CONFLICTING_FIELDS,
            )
        else:
            total_padding = [
                0 if self.padding == "valid" else d * (k - 1) for k, d in zip(kernel, dilation, strict=True)
            ]
            before = tuple(total if self.padding == "causal" else total // 2 for total in total_padding)
            after = tuple(total - first for total, first in zip(total_padding, before, strict=True))
        return Window(node.x.shape, kernel, stride, dilation, before, after)

    def declare_tensors(self, node: Node) -> Shape:
        window = self.create_window(node)
        shape = window.declare_output(node, self.filters, "kernel")
        sizes = (self.filters, node.x.shape.feature_count, *window.kernel)
        weights = create_weight_initializer(self.init, self.gain, self.activation)
        W = node.declare_parameter("W", self.kernel_axes, sizes, weights, create_message("kernels"))
        if self.bias:
            node.declare_parameter("b", ("filter",), (self.filters,), ZEROS)
        node.declare_tensor("z", shape, "preactivation", WEIGHTED_INPUT)
        node.add_cost(shape.element_count * W.shape.element_count // self.filters)
        return shape

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        window, sigma, axis = get_window(node), ACTIVATIONS[self.activation], node.a.shape.feature_axis
        W = tape.get_param(node["W"]).reshape(self.filters, -1)  # a row for each filter
        columns = window.extract_patches(x).reshape(W.shape[1], -1)  # a column for each window of each sample
        z = W @ columns
        if self.bias:
            z += tape.get_param(node["b"])[:, None]
        z = tape.record_value(node["z"], move_batch_first(z.reshape(self.filters, *window.output_sizes, -1)))
        a = sigma.forward(z, axis)

        def backward(delta_a: Array) -> Array:
            delta = tape.record_delta(node["z"], sigma.backward(delta_a, z, a, axis))
            delta = move_batch_last(delta).reshape(self.filters, -1)
            # δ·columnsᵀ, which BLAS computes faster in this order when there are few filters.
            tape.record_grad(node["W"], (columns @ delta.T).T.reshape(node["W"].shape.sizes))
            if self.bias:
                tape.record_grad(node["b"], delta.sum(axis=1))
            return window.scatter_add_patches((W.T @ delta).reshape(window.patch_sizes))

        return a, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        window, x, W, z = get_window(node), node.x, node["W"], node["z"]
        feature = x.shape.axes[x.shape.feature_axis]
        feature_index, offsets, ranges = get_index_variable(feature), window.offsets, window.offset_ranges
        window_input = x.value.get_element(**window.get_input_indices(), **{feature: K})
        yield z.value.create_term(
            create_message("From the window"), W[feature_index, K, *offsets], window_input, ranges=ranges
        )
        window_delta = z.delta.get_element(**window.get_output_indices(), **{feature: K})
        label = create_message("Through “{tensor}”", tensor=z.name)
        yield x.delta.create_term(label, W[K, feature_index, *offsets], window_delta, ranges=ranges, tag="window")

        # Here row and col are the kernel's axes, so the image's positions need other variables.
        names = ("p", "q") if len(offsets) == 2 else ("time",)
        output_indices = {
            window_axis.axis: get_index_variable(name) for window_axis, name in zip(window.axes, names, strict=True)
        }
        input_indices = {
            window_axis.axis: window_axis.get_input_index(output_indices[window_axis.axis], get_index_variable(axis))
            for window_axis, axis in zip(window.axes, self.kernel_axes[2:], strict=True)
        }
        delta_z = z.delta.get_element(**output_indices, **{feature: get_index_variable("filter")})
        yield W.grad.create_term(create_message("δ times the input"), delta_z, x.value.get_element(**input_indices))
        if self.bias:
            yield from create_bias_rules(node["b"], z)
        yield from ACTIVATIONS[self.activation].create_rules(z, node.a, arrays)

    def get_equations(self) -> tuple[str, str]:
        return "a = " + self.format_activation(r"W \ast x"), r"\delta x = \mathrm{rot}_{180}(W) \ast \delta z"


class Conv2d(Convolution):
    """2-D convolution of an image (cross-correlation, as in PyTorch)."""

    type: Literal["conv2d"]
    kernel: Extent = Field(title="Kernel", examples=[3])
    stride: Extent = Field(1, title="Stride")
    padding: ImagePadding = Field(0, title="Padding", examples=["same"])
    dilation: Extent = Field(1, title="Dilation")

    accepted_layouts = (IMAGES,)
    kernel_axes = ("filter", "channel", "row", "col")


class Conv1d(Convolution):
    """1-D convolution along a sequence. On text, each filter is an n-gram detector."""

    type: Literal["conv1d"]
    kernel: Count = Field(title="Kernel", examples=[2])
    stride: Count = Field(1, title="Stride")
    padding: SequencePadding = Field(0, title="Padding", examples=["same"])
    dilation: Count = Field(1, title="Dilation")

    accepted_layouts = (SEQUENCES,)
    kernel_axes = ("filter", "unit", "offset")
