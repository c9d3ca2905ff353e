"""Pooling that reduces a sequence of any length to a fixed number of time steps."""

from typing import Literal

import numpy as np
from pydantic import Field

from ...common.messages import create_message
from ...common.schema_types import Count
from ...common.shapes import SEQUENCES, Array, Integers, Shape
from ...graph.plan import Node
from ...rules.expressions import ElementRef
from ...rules.index import BATCH, INVALID_INDEX, TIME, K, create_lookup_index
from .selection import SelectionLayer, mask_candidates


class KMaxPool(SelectionLayer):
    """Keeps each unit's k largest time steps, in their original order."""

    type: Literal["k_max_pool"]
    k: Count = Field(title="Steps kept (k)", examples=[2])

    accepted_layouts = (SEQUENCES,)

    def declare_tensors(self, node: Node) -> Shape:
        return _create_fixed_length_shape(node, self.k, "k")

    def find_argmax_indices(self, node: Node, x: Array) -> Integers:
        descending_order = np.argsort(-mask_candidates(node, x), axis=1, kind="stable")
        return np.sort(descending_order[:, : self.k], axis=1)


class ChunkMaxPool(SelectionLayer):
    """Splits a sequence into chunks and takes the maximum of each. Earlier chunks take the remainder."""

    type: Literal["chunk_max_pool"]
    chunks: Count = Field(title="Chunks", examples=[2])

    accepted_layouts = (SEQUENCES,)

    def declare_tensors(self, node: Node) -> Shape:
        return _create_fixed_length_shape(node, self.chunks, "chunks")

    def find_argmax_indices(self, node: Node, x: Array) -> Integers:
        chunk_indices = self._get_chunk_indices(node)
        samples = np.arange(len(x))[:, None, None]
        values = np.where(chunk_indices[..., None] == INVALID_INDEX, -np.inf, x[samples, chunk_indices])
        return np.asarray(chunk_indices[:, :, :1] + values.argmax(axis=2)).T

    def get_candidates(self, node: Node) -> tuple[ElementRef, dict[str, tuple[str, int]]]:
        chunk_indices = self._get_chunk_indices(node)
        return node.x.value.get_element(time=create_lookup_index("t'", chunk_indices, BATCH, TIME, K)), {
            "k": ("offset", chunk_indices.shape[2])
        }

    def _get_chunk_indices(self, node: Node) -> Integers:
        """Return the time steps of each chunk: (batch, chunk, offset), padded with `INVALID_INDEX`."""
        size, remainder = np.divmod(np.array(node.x.shape.lengths)[:, None, None], self.chunks)
        chunk, offset = np.arange(self.chunks)[:, None], np.arange(size.max() + 1)
        start = chunk * size + np.minimum(chunk, remainder)
        chunk_indices: Integers = np.where(offset < size + (chunk < remainder), start + offset, INVALID_INDEX)
        return chunk_indices


def _create_fixed_length_shape(node: Node, time_step_count: int, field: str) -> Shape:
    x = node.x.shape
    if min(x.lengths) < time_step_count:
        problem = create_message(
            "has {field} = {steps}, but the shortest sample has length {length}. Decrease {field}.",
            field=field,
            steps=time_step_count,
            length=min(x.lengths),
        )
        raise node.create_error(problem, field)
    return Shape(SEQUENCES, (x.batch_size, time_step_count, x.feature_count), (time_step_count,) * x.batch_size)
