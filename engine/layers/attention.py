"""Scaled dot-product self-attention."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.float_range import apply_linear
from ..common.messages import create_message
from ..common.schema_types import Count
from ..common.shapes import SEQUENCES, Array, Shape
from ..graph.plan import Backward, Node
from ..graph.tape import Tape
from ..nn.activations import SOFTMAX
from ..nn.initializers import create_weight_initializer
from ..rules.expressions import Arrays, Constant, Term
from ..rules.index import BATCH, KEY, TIME, UNIT, K
from .base import WeightedLayer
from .dense import create_matrix_rules, sum_outer_products

_PROJECTIONS = {"q": create_message("queries"), "k": create_message("keys"), "v": create_message("values")}


class Attention(WeightedLayer):
    """Single-head self-attention: a = softmax(q·kᵀ / √d)·v, where q, k and v are linear projections of x."""

    type: Literal["attention"]
    units: Count = Field(title="Units", examples=[4])
    causal: bool = Field(False, title="Causal")

    accepted_layouts = (SEQUENCES,)

    def declare_tensors(self, node: Node) -> Shape:
        x = node.x.shape
        shape, time_step_count = x.with_feature_count(self.units), x.sizes[1]
        for name in _PROJECTIONS:
            sizes = (self.units, x.feature_count)
            node.declare_parameter(f"W_{name}", ("out", "in"), sizes, create_weight_initializer(self.init, self.gain))
        for name, title in _PROJECTIONS.items():
            node.declare_tensor(name, shape, "inner", title)
        scores_shape = Shape(
            ("batch", "time", "key"), (x.batch_size, time_step_count, time_step_count), x.lengths, x.timeline
        )
        node.declare_tensor("scores", scores_shape, "inner", create_message("scores"), symbol="S")
        node.declare_tensor(
            "weights", scores_shape, "inner", create_message("attention weights"), symbol="A", activation="softmax"
        )
        node.add_cost(3 * shape.element_count * x.feature_count + 2 * scores_shape.element_count * self.units)
        return shape

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        W = {name: tape.get_param(node[f"W_{name}"]) for name in _PROJECTIONS}
        q, k, v = (tape.record_value(node[name], x @ W[name].T) for name in _PROJECTIONS)
        scale = 1 / math.sqrt(self.units)
        scores = tape.record_value(node["scores"], apply_linear(lambda queries: queries @ k.mT * scale, q))
        weights = tape.record_value(
            node["weights"], SOFTMAX.forward(scores + self._create_attention_mask(node), axis=-1)
        )

        def backward(delta_a: Array) -> Array:
            delta_weights = tape.record_delta(node["weights"], delta_a @ v.mT)
            delta_scores = tape.record_delta(node["scores"], SOFTMAX.backward(delta_weights, scores, weights, axis=-1))
            deltas = {"q": delta_scores @ k * scale, "k": delta_scores.mT @ q * scale, "v": weights.mT @ delta_a}
            delta_x = np.zeros(x.shape)
            for name, delta in deltas.items():
                tape.record_grad(node[f"W_{name}"], sum_outer_products(tape.record_delta(node[name], delta), x))
                delta_x += delta @ W[name]
            return delta_x

        return weights @ v, backward

    def _create_attention_mask(self, node: Node) -> Array:
        """Return the additive mask (batch, time or 1, key): −∞ for padded or, if causal, future keys, or else 0."""
        visible = node.x.shape.valid_mask.mT
        if self.causal:
            visible = visible & np.tri(visible.shape[-1], dtype=bool)
        return np.where(visible, 0.0, -np.inf)

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        q, k, v, scores, weights, a = node["q"], node["k"], node["v"], node["scores"], node["weights"], node.a
        for name in _PROJECTIONS:
            yield from create_matrix_rules(node.x, node[f"W_{name}"], node[name])
        scale = Constant(r"\frac{1}{\sqrt{d}}", 1 / math.sqrt(self.units))
        yield scores.value.create_term(
            create_message("The query times the key"), scale, q[BATCH, TIME, UNIT], k[BATCH, KEY, UNIT]
        )
        yield from SOFTMAX.create_rules(scores, weights, arrays, self._create_attention_mask(node))
        yield a.value.create_term(create_message("Attention weight times the value"), weights[...], v[BATCH, KEY, UNIT])
        yield weights.delta.create_term(create_message("Through the output"), a.delta[...], v[BATCH, KEY, UNIT])
        yield v.delta.create_term(
            create_message("Attention weight times the output's δ"), weights[BATCH, K, TIME], a.delta[BATCH, K, UNIT]
        )
        yield q.delta.create_term(create_message("Through a score"), scale, scores.delta[...], k[BATCH, KEY, UNIT])
        yield k.delta.create_term(
            create_message("Through a score"), scale, scores.delta[BATCH, K, TIME], q[BATCH, K, UNIT]
        )

    def get_equations(self) -> tuple[str, str]:
        return r"a = \mathrm{softmax}(qk^\top / \sqrt{d})\,v", r"\delta v = A^\top \delta a"
