"""Batch normalization and layer normalization."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Literal

import numpy as np

from ..common.float_range import apply_linear
from ..common.messages import create_message
from ..common.norms import compute_norms
from ..common.shapes import Array, Shape
from ..graph.plan import Backward, Layer, Node
from ..graph.tape import Tape
from ..nn.initializers import ONES, ZEROS
from ..rules.expressions import MINUS_ONE, Arrays, Constant, Function, Term
from ..rules.index import get_index_variable

EPSILON = 1e-5
_MAX_MEAN_TO_STD = 1e6
"""Above this ratio of |μ| to √(σ² + ε), the rounding error of μ would appear in x̂."""


class Normalization(Layer):
    """x̂ = (x − μ) / √(σ² + ε), then a = γ·x̂ + β. Subclasses differ only in which elements share μ and σ."""

    @abstractmethod
    def get_reduction_axes(self, x: Shape) -> tuple[tuple[int, ...], int]:
        """Return the axes of the shape `x` that μ and σ reduce over, and each group's number of valid elements."""

    def declare_tensors(self, node: Node) -> Shape:
        x = node.x.shape
        axes = (x.axes[x.feature_axis],)
        node.declare_parameter("gamma", axes, (x.feature_count,), ONES, create_message("scale"), symbol="γ")
        node.declare_parameter("beta", axes, (x.feature_count,), ZEROS, create_message("shift"), symbol="β")
        node.declare_tensor("normalized", x, "inner", create_message("normalized"), symbol="x̂")
        return x

    def compute_statistics(self, shape: Shape, x: Array) -> tuple[Array, Array]:
        """Return μ and 1/√(σ² + ε) of `x`, which has `shape`, each with size 1 along the reduction axes."""
        axes, count = self.get_reduction_axes(shape)
        mean = x.sum(axes, keepdims=True) / count
        variance = shape.mask_padding((x - mean) ** 2).sum(axes, keepdims=True) / count
        std = np.sqrt(variance + EPSILON)
        is_accurate = np.isfinite(std) & (np.abs(mean) < _MAX_MEAN_TO_STD * std)
        if is_accurate.all():
            return mean, 1 / std
        # Divide before summing, correct μ by the mean residual, and take σ as a norm, which squares nothing large.
        refined_mean = (x / count).sum(axes, keepdims=True)
        refined_mean += shape.mask_padding((x - refined_mean) / count).sum(axes, keepdims=True)
        deviation = compute_norms(shape.mask_padding(x - refined_mean) / math.sqrt(count), axes).reshape(std.shape)
        refined_std = np.hypot(deviation, math.sqrt(EPSILON))
        return np.where(is_accurate, mean, refined_mean), 1 / np.where(is_accurate, std, refined_std)

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        shape = node.x.shape
        non_feature_axes = _get_non_feature_axes(shape)
        broadcast_sizes = [1 if axis in non_feature_axes else -1 for axis in range(x.ndim)]
        gamma, beta = (tape.get_param(node[name]).reshape(broadcast_sizes) for name in ("gamma", "beta"))
        mean, inverse_std = self.compute_statistics(shape, x)
        x_hat = tape.record_value(node["normalized"], (x - mean) * inverse_std)

        def backward(delta_a: Array) -> Array:
            tape.record_grad(node["gamma"], (delta_a * x_hat).sum(non_feature_axes))
            tape.record_grad(node["beta"], delta_a.sum(non_feature_axes))
            return apply_linear(compute_input_delta, tape.record_delta(node["normalized"], delta_a * gamma))

        def compute_input_delta(delta: Array) -> Array:
            axes, count = self.get_reduction_axes(shape)
            through_mean = delta.sum(axes, keepdims=True) / count
            through_variance = x_hat * (delta * x_hat).sum(axes, keepdims=True) / count
            return np.asarray(inverse_std * (delta - through_mean - through_variance))

        return gamma * x_hat + beta, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        x, x_hat, a, gamma, beta = node.x, node["normalized"], node.a, node["gamma"], node["beta"]
        axes, count = self.get_reduction_axes(x.shape)
        group = {x.shape.axes[axis]: get_index_variable(x.shape.axes[axis] + "'") for axis in axes}
        with np.errstate(all="ignore"):
            means, inverse_stds = self.compute_statistics(x.shape, arrays[x.value.address])
        centered = Function("(#1 - #2)", np.subtract, (x[...], Constant(r"\mu", means, x.shape.axes)))
        inverse_std = Constant(r"\frac{1}{\sqrt{\sigma^2+\epsilon}}", inverse_stds, x.shape.axes)
        inverse_count = Constant(r"\frac{1}{N}", 1 / count)

        yield x_hat.value.create_term(
            create_message("Centered, then scaled"), centered, inverse_std, dependencies=(x.value.get_element(**group),)
        )
        yield a.value.create_term(create_message("Scaled"), gamma[...], x_hat[...])
        yield a.value.create_term(create_message("Shifted"), beta[...])
        yield gamma.grad.create_term(create_message("δ times the input"), a.delta[...], x_hat[...])
        yield beta.grad.create_term(create_message("δ of its unit"), a.delta[...])
        yield x_hat.delta.create_term(create_message("Through the scale"), a.delta[...], gamma[...])
        group_delta = x_hat.delta.get_element(**group)
        yield x.delta.create_term(create_message("Directly"), inverse_std, x_hat.delta[...])
        yield x.delta.create_term(
            create_message("Through the mean"), MINUS_ONE, inverse_count, inverse_std, group_delta
        )
        yield x.delta.create_term(
            create_message("Through the variance"),
            MINUS_ONE,
            inverse_count,
            inverse_std,
            x_hat[...],
            x_hat.value.get_element(**group),
            group_delta,
        )

    def get_equations(self) -> tuple[str, str]:
        return (
            r"a = \gamma\,(x - \mu)/\sigma + \beta",
            r"\delta x = (\delta\hat{x} - \overline{\delta\hat{x}} - \hat{x}\overline{\hat{x}\delta\hat{x}})/\sigma",
        )


class BatchNorm(Normalization):
    """Normalizes each unit or channel by the batch's mean and variance, excluding padded time steps."""

    type: Literal["batch_norm"]

    couples_samples = True

    def get_reduction_axes(self, x: Shape) -> tuple[tuple[int, ...], int]:
        axes = _get_non_feature_axes(x)
        return axes, sum(x.lengths) or math.prod(x.sizes[axis] for axis in axes)

    def declare_tensors(self, node: Node) -> Shape:
        if self.get_reduction_axes(node.x.shape)[1] == 1:
            raise node.create_error(
                create_message("has only one value per unit to normalize. Use a batch of 2 or more, or layer_norm.")
            )
        return super().declare_tensors(node)


class LayerNorm(Normalization):
    """Normalizes each sample, time step or pixel over its own units or channels."""

    type: Literal["layer_norm"]

    def get_reduction_axes(self, x: Shape) -> tuple[tuple[int, ...], int]:
        return (x.feature_axis,), x.feature_count


def _get_non_feature_axes(x: Shape) -> tuple[int, ...]:
    return tuple(axis for axis in range(len(x.axes)) if axis != x.feature_axis)
