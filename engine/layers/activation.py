"""An activation function as a layer."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from ..common.shapes import Array, Shape
from ..graph.plan import Backward, Layer, Node, Values
from ..graph.tape import Tape
from ..nn.activations import ACTIVATIONS, ActivationName
from ..rules.expressions import Arrays, Tensor, Term


class Activation(Layer):
    """An activation function on its own, as after a normalization layer."""

    type: Literal["activation"]
    activation: ActivationName = Field("linear", title="Activation", examples=["relu"])

    @property
    def output_activation(self) -> str:
        return self.activation

    def declare_tensors(self, node: Node) -> Shape:
        return node.x.shape

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        sigma, axis = ACTIVATIONS[self.activation], node.x.shape.feature_axis
        a = sigma.forward(x, axis)

        def backward(delta_a: Array) -> Array:
            return sigma.backward(delta_a, x, a, axis)

        return a, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        return ACTIVATIONS[self.activation].create_rules(node.x, node.a, arrays)

    def get_logits(self, node: Node, values: Values) -> tuple[Array, Tensor]:
        return values[node.x.name], node.x

    def get_equations(self) -> tuple[str, str]:
        forward = ACTIVATIONS[self.activation].format_latex("x")
        return f"a = {forward}", r"\delta x = \left(\frac{\partial a}{\partial x}\right)^\top \delta a"
