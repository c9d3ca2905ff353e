"""The flatten layer."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from ..common.messages import create_message
from ..common.shapes import Array, Shape
from ..graph.plan import Backward, Layer, Node
from ..graph.tape import Tape
from ..rules.expressions import Arrays, Term
from ..rules.index import BATCH, UNIT, create_lookup_index, get_index_variable


class Flatten(Layer):
    """Reshapes each sample to a vector, in row-major order."""

    type: Literal["flatten"]

    def declare_tensors(self, node: Node) -> Shape:
        x = node.x.shape
        if len(set(x.lengths)) > 1:
            raise node.create_error(
                create_message("received sequences of different lengths. Use a global pooling layer instead.")
            )
        return x.to_vector_shape(math.prod(_get_unpadded_sizes(x)))

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        sizes = _get_unpadded_sizes(node.x.shape)

        def backward(delta_a: Array) -> Array:
            return node.x.shape.match_padding(delta_a.reshape(len(x), *sizes))

        return x[:, : sizes[0]].reshape(len(x), -1), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        x, a = node.x, node.a
        axis_indices = [get_index_variable(axis) for axis in x.shape.axes[1:]]
        sizes = x.shape.sizes[1:]
        index_tables = np.unravel_index(np.arange(a.shape.feature_count), sizes)
        source = [
            create_lookup_index(f"{index.latex}(j)", table, UNIT)
            for index, table in zip(axis_indices, index_tables, strict=True)
        ]
        yield a.value.create_term(create_message("Passed on unchanged"), x[BATCH, *source])
        name = f"j({','.join(index.latex for index in axis_indices)})"
        unit = create_lookup_index(name, np.arange(math.prod(sizes)).reshape(sizes), *axis_indices)
        yield x.delta.create_term(create_message("Passed back unchanged"), a.delta[BATCH, unit])

    def get_equations(self) -> tuple[str, str]:
        return r"a = \mathrm{flatten}(x)", r"\delta x = \mathrm{reshape}(\delta a)"


def _get_unpadded_sizes(x: Shape) -> tuple[int, ...]:
    """Return one sample's sizes, without padding."""
    return (x.lengths[0], x.feature_count) if x.lengths else x.sizes[1:]
