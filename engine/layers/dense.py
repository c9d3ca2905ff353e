"""The fully connected layer."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from ..common.messages import create_message
from ..common.schema_types import Count
from ..common.shapes import SEQUENCES, VECTORS, Array, Shape
from ..graph.plan import Backward, Node
from ..graph.tape import Tape
from ..nn.activations import ACTIVATIONS
from ..nn.initializers import ZEROS, create_weight_initializer
from ..rules.expressions import Arrays, Tensor, Term
from ..rules.index import IN, OUT, UNIT, K, get_index_variable
from .base import WEIGHTED_INPUT, AffineLayer


class Dense(AffineLayer):
    """Fully connected: z = W·x + b, a = σ(z). On a sequence it is applied at each time step."""

    type: Literal["dense"]
    units: Count = Field(title="Units", examples=[4])

    accepted_layouts = (VECTORS, SEQUENCES)

    def declare_tensors(self, node: Node) -> Shape:
        input_count = node.x.shape.feature_count
        shape = node.x.shape.with_feature_count(self.units)
        initializer = create_weight_initializer(self.init, self.gain, self.activation)
        node.declare_parameter("W", ("out", "in"), (self.units, input_count), initializer)
        if self.bias:
            node.declare_parameter("b", ("out",), (self.units,), ZEROS)
        node.declare_tensor("z", shape, "preactivation", WEIGHTED_INPUT)
        node.add_cost(shape.element_count * input_count)
        return shape

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        # Samples are rows, so the textbook's W·x is x·Wᵀ here, and its Wᵀ·δ is δ·W.
        sigma, W = ACTIVATIONS[self.activation], tape.get_param(node["W"])
        z = multiply_matrix(x, W.T)
        if self.bias:
            z += tape.get_param(node["b"])
        z = tape.record_value(node["z"], z)
        a = sigma.forward(z, axis=-1)

        def backward(delta_a: Array) -> Array:
            delta = tape.record_delta(node["z"], sigma.backward(delta_a, z, a, axis=-1))  # δ = ∂L/∂a ⊙ σ′(z)
            tape.record_grad(node["W"], sum_outer_products(delta, x))  # ∂L/∂W = δ·xᵀ
            if self.bias:
                tape.record_grad(node["b"], flatten_to_rows(delta).sum(axis=0))  # ∂L/∂b = δ
            return multiply_matrix(delta, W)  # ∂L/∂x = Wᵀ·δ

        return a, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        yield from create_matrix_rules(node.x, node["W"], node["z"])
        if self.bias:
            yield from create_bias_rules(node["b"], node["z"])
        yield from ACTIVATIONS[self.activation].create_rules(node["z"], node.a, arrays)

    def get_equations(self) -> tuple[str, str]:
        return f"a = {self.format_activation('Wx')}", r"\delta x = W^\top \delta z"


def flatten_to_rows(array: Array) -> Array:
    """Reshape `array` (…, unit) to a matrix with one row for each time step of each sample."""
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


def multiply_matrix(x: Array, matrix: Array) -> Array:
    """Return `x` (…, in) @ `matrix` (in, out). For a 2-D `x`, `dot` does the same with less overhead."""
    result: Array = x.dot(matrix) if x.ndim == 2 else x @ matrix
    return result


def sum_outer_products(delta: Array, x: Array) -> Array:
    """Return Σ δ·xᵀ (out, in) over samples and time steps, for `delta` (…, out) and `x` (…, in)."""
    return multiply_matrix(flatten_to_rows(delta).T, flatten_to_rows(x))


def create_matrix_rules(x: Tensor, W: Tensor, z: Tensor) -> Iterator[Term]:
    """Yield the terms of `z`, of `W`'s gradient and of `x`'s δ that follow from z = W·x + …."""
    yield z.value.create_term(create_message("From the input"), W[UNIT, K], x[..., K])
    yield W.grad.create_term(create_message("δ times the input"), z.delta[..., OUT], x[..., IN])
    yield x.delta.create_term(create_message("Through “{tensor}”", tensor=z.name), W[K, UNIT], z.delta[..., K])


def create_bias_rules(b: Tensor, z: Tensor) -> Iterator[Term]:
    """Yield the terms of `z` and of `b`'s gradient that follow from z = … + b."""
    feature = z.shape.axes[z.shape.feature_axis]
    yield z.value.create_term(create_message("The bias"), b[get_index_variable(feature)])
    yield b.grad.create_term(
        create_message("δ of its unit"), z.delta.get_element(**{feature: get_index_variable(b.shape.axes[0])})
    )
