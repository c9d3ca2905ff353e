"""Layers that contain other layers."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from ..common.messages import create_message
from ..common.shapes import IMAGES, SEQUENCES, TOKENS, VECTORS, Array, Shape
from ..graph.plan import Backward, Layer, Node
from ..graph.tape import Tape
from ..rules.expressions import Arrays, Term
from ..rules.index import get_index_variable
from .base import run_chain

if TYPE_CHECKING:
    Layers = list[Layer]  # At run time `registry.py` resolves this name to a list of any layer type.


class Residual(Layer):
    """a = x + layers(x). The skip connection passes δ back without multiplying it by any weight."""

    type: Literal["residual"]
    layers: Layers = Field(examples=[[{"type": "dense", "units": 4, "activation": "tanh"}]])

    @property
    def child_branches(self) -> Sequence[Sequence[Layer]]:
        return [self.layers]

    def declare_tensors(self, node: Node) -> Shape:
        x, inner = node.x.shape, node.declare_branch(self.layers, "layers")
        if not _is_concatenable(x, inner) or x.feature_count != inner.feature_count:
            problem = create_message(
                "adds its input, {actual}, to its layers' output, {inner}. Their shapes and lengths must be equal.",
                actual=x.describe_layout(),
                inner=inner.describe_layout(),
            )
            raise node.create_error(problem)
        return x

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        branch = node.branches[0]
        inner, backward_fn = run_chain(branch, tape, x)

        def backward(delta_a: Array) -> Array:
            return delta_a + backward_fn(branch[-1].a.shape.match_padding(delta_a))

        return x + node.a.shape.match_padding(inner), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        x, inner, a = node.x, node.branches[0][-1].a, node.a
        yield a.value.create_term(create_message("Along the skip connection"), x[...])
        yield a.value.create_term(create_message("From “{layer}”", layer=inner.layer), inner[...], tag="branch")
        yield inner.delta.create_term(create_message("Passed back unchanged"), a.delta[...])
        yield x.delta.create_term(create_message("Along the skip connection"), a.delta[...], tag="skip")

    def get_equations(self) -> tuple[str, str]:
        return "a = x + F(x)", r"\delta x = \delta a + F'(x)^\top \delta a"


class Parallel(Layer):
    """Applies each branch to the same input, and concatenates their outputs along units or channels."""

    type: Literal["parallel"]
    branches: Annotated[list[Layers], Field(min_length=1, fail_fast=True)] = Field(
        examples=[[[{"type": "dense", "units": 2, "activation": "tanh"}], [{"type": "dense", "units": 2}]]]
    )

    accepted_layouts = (VECTORS, SEQUENCES, IMAGES, TOKENS)

    @property
    def child_branches(self) -> Sequence[Sequence[Layer]]:
        return self.branches

    def declare_tensors(self, node: Node) -> Shape:
        shapes = [node.declare_branch(layers, "branches", index) for index, layers in enumerate(self.branches)]
        for shape in shapes[1:]:
            if not _is_concatenable(shapes[0], shape):
                problem = create_message(
                    "cannot concatenate {one} with {other}: they may differ only in units or channels. Use padding "
                    "“same”, or end each branch with a global pooling layer.",
                    one=shapes[0].describe_layout(),
                    other=shape.describe_layout(),
                )
                raise node.create_error(problem)
        return shapes[0].with_feature_count(sum(shape.feature_count for shape in shapes))

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        shape = node.a.shape
        outputs, backward_fns = zip(*(run_chain(branch, tape, x) for branch in node.branches), strict=True)

        def backward(delta_a: Array) -> Array:
            parts = np.split(delta_a, _get_branch_offsets(node)[1:], shape.feature_axis)
            delta = np.zeros_like(x)
            for branch, backward_fn, part in zip(node.branches, backward_fns, parts, strict=True):
                delta += backward_fn(branch[-1].a.shape.match_padding(part))
            return delta

        return np.concatenate([shape.match_padding(output) for output in outputs], shape.feature_axis), backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        a = node.a
        axis = a.shape.axes[a.shape.feature_axis]
        for branch, start in zip(node.branches, _get_branch_offsets(node), strict=True):
            inner = branch[-1].a
            part = inner.value.get_element(**{axis: get_index_variable(axis) - start})
            yield a.value.create_term(create_message("From “{layer}”", layer=inner.layer), part, tag="branch")
            yield inner.delta.create_term(
                create_message("Passed back unchanged"), a.delta.get_element(**{axis: get_index_variable(axis) + start})
            )

    def get_equations(self) -> tuple[str, str]:
        return r"a = [F_1(x), F_2(x), \ldots]", r"\delta x = \sum_i F_i'(x)^\top \delta a_i"


def _get_branch_offsets(node: Node) -> list[int]:
    """Return the index of each branch's first feature in the concatenated output."""
    return [0, *itertools.accumulate(branch[-1].a.shape.feature_count for branch in node.branches[:-1])]


def _is_concatenable(first: Shape, second: Shape) -> bool:
    has_same_image_size = first.axes != IMAGES or first.sizes[2:] == second.sizes[2:]
    return first.axes == second.axes and first.lengths == second.lengths and has_same_image_size
