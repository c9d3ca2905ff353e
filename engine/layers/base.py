"""Base classes of layers with weights, and the chain rule over a list of layers."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ..common.messages import create_message
from ..common.shapes import Array
from ..graph.plan import Backward, Layer, Node, Values
from ..graph.tape import Tape
from ..nn.activations import ACTIVATIONS, ActivationName
from ..nn.initializers import InitScheme
from ..rules.expressions import Tensor

Gain = Annotated[float, Field(ge=-1e6, le=1e6)]


class WeightedLayer(Layer):
    """A layer with weights to initialize."""

    init: InitScheme = Field("auto", title="Initial weights")
    gain: Gain = Field(1.0, title="Weight gain")


class AffineLayer(WeightedLayer):
    """A layer that ends in a = σ(z), where z is linear in its input."""

    activation: ActivationName = Field("linear", title="Activation")
    bias: bool = Field(True, title="Bias")

    @property
    def output_activation(self) -> str:
        return self.activation

    def get_logits(self, node: Node, values: Values) -> tuple[Array, Tensor]:
        return values[node["z"].name], node["z"]

    def format_activation(self, latex: str) -> str:
        """Return the LaTeX of σ(`latex` + b)."""
        return ACTIVATIONS[self.activation].format_latex(latex + (" + b" if self.bias else ""))


WEIGHTED_INPUT = create_message("weighted input")


def run_chain(nodes: Sequence[Node], tape: Tape, x: Array) -> tuple[Array, Backward]:
    """Run `nodes` on `x`. Return the output and a backward function that runs them in reverse: the chain rule."""
    backward_fns = []
    for node in nodes:
        a, backward_fn = node.layer.forward(node, tape, x)
        x = tape.record_value(node.a, a)
        backward_fns.append((node, backward_fn))

    def backward(delta: Array) -> Array:
        for node, backward_fn in reversed(backward_fns):
            delta = backward_fn(tape.record_delta(node.a, delta))
        return delta

    return x, backward
