"""Inverted dropout."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.messages import create_message
from ..common.randomness import create_random
from ..common.shapes import Array, Shape
from ..graph.plan import Backward, Layer, Node
from ..graph.tape import Tape
from ..rules.expressions import Arrays, Constant, Term


class Dropout(Layer):
    """Sets each element to 0 with probability `rate`, and scales the others to preserve the mean."""

    type: Literal["dropout"]
    rate: float = Field(ge=0, lt=1, title="Rate", examples=[0.25])

    def declare_tensors(self, node: Node) -> Shape:
        title = create_message("dropout mask")
        node.declare_tensor("mask", node.x.shape, "gate", title, symbol="m", has_delta=False, is_constant=True)
        return node.x.shape

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        # Only valid time steps consume random numbers, so the mask does not depend on the padding.
        valid_mask = np.broadcast_to(node.x.shape.valid_mask if node.x.shape.lengths else True, x.shape)
        mask = np.zeros(x.shape)
        mask[valid_mask] = (
            create_random(tape.seed, node.name, tape.step_index).random_sample(int(valid_mask.sum())) >= self.rate
        )
        scale = tape.record_value(node["mask"], mask) / (1 - self.rate)

        def backward(delta_a: Array) -> Array:
            return delta_a * scale

        return x * scale, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        mask, scale = node["mask"][...], Constant(r"\frac{1}{1-p}", 1 / (1 - self.rate))
        yield node.a.value.create_term(create_message("Kept and scaled up, or dropped"), node.x[...], mask, scale)
        yield node.x.delta.create_term(create_message("Through the same mask"), node.a.delta[...], mask, scale)

    def get_equations(self) -> tuple[str, str]:
        return r"a = m \odot x / (1 - p)", r"\delta x = m \odot \delta a / (1 - p)"
