"""The embedding layer."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.messages import create_message
from ..common.schema_types import Count
from ..common.shapes import SEQUENCES, TOKENS, Array, Shape
from ..graph.plan import Backward, Node
from ..graph.tape import Tape
from ..nn.initializers import create_weight_initializer
from ..rules.expressions import Arrays, Term
from ..rules.index import BATCH, TIME, UNIT, create_lookup_index, get_index_variable
from .base import WeightedLayer


class Embedding(WeightedLayer):
    """Looks up a row of W for each token id."""

    type: Literal["embedding"]
    vocabulary: Count = Field(title="Vocabulary", examples=[8])
    units: Count = Field(title="Units", examples=[4])

    accepted_layouts = (TOKENS,)

    def declare_tensors(self, node: Node) -> Shape:
        x = node.x.shape
        node.declare_parameter(
            "W", ("token", "unit"), (self.vocabulary, self.units), create_weight_initializer(self.init, self.gain)
        )
        return Shape(SEQUENCES, (*x.sizes, self.units), x.lengths, x.timeline)

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        if x.max() >= self.vocabulary:
            problem = create_message(
                "received the token id {token}, but with vocabulary = {size} the ids range from 0 to {last}. Increase"
                " vocabulary.",
                token=f"{x.max():g}",
                size=self.vocabulary,
                last=self.vocabulary - 1,
            )
            raise node.create_error(problem, "vocabulary")
        W, ids = tape.get_param(node["W"]), x.astype(np.intp)

        def backward(delta_a: Array) -> Array:
            grad = np.zeros_like(W)
            np.add.at(grad, ids, delta_a)  # grad[ids] += … would keep only one occurrence of a repeated token
            tape.record_grad(node["W"], grad)
            return np.zeros_like(x)  # ids have no δ

        return W[ids], backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        W, a = node["W"], node.a
        token = create_lookup_index("x_t", arrays[node.x.value.address].astype(np.intp), BATCH, TIME)
        yield a.value.create_term(create_message("The token's row"), W[token, UNIT], dependencies=(node.x[...],))
        yield W.grad.create_term(
            create_message("An occurrence of this token"),
            a.delta[...],
            condition=token.equals(get_index_variable("token")),
            tag="token",
        )

    def get_equations(self) -> tuple[str, str]:
        return r"a_t = W_{x_t}", r"\frac{\partial L}{\partial W_v} = \sum_{x_t = v} \delta a_t"
