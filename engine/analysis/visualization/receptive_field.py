"""The receptive field of a time step through all preceding layers, and each filter's highest-scoring n-gram.

A receptive field is the connectivity, independent of the weights. Batch norm's shared statistics are ignored.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...common.errors import ErrorCode, RefusalError
from ...common.messages import create_message
from ...common.schema_types import NullableFloat
from ...common.shapes import Integers, Mask
from ...execution.prepared_step import PreparedStep
from ...execution.trace import Trace
from ...graph.plan import Node, Plan
from ...layers.attention import Attention
from ...layers.containers import Residual
from ...layers.recurrent.base import RecurrentLayer
from ...layers.recurrent.encoder_decoder import EncoderDecoder
from ...layers.spatial.convolution import Conv1d
from ...layers.spatial.pooling import Pool
from ...layers.spatial.text_pooling import ChunkMaxPool, KMaxPool
from ...layers.spatial.window import get_window
from ...rules.expressions import Tensor
from ..checks import check_work_limit
from .checks import check_visualization_size, get_supported_node

MAX_LINK_COUNT = 400
_TIME_MIXING_LAYERS = (Conv1d, Pool, RecurrentLayer, Attention, KMaxPool, ChunkMaxPool, EncoderDecoder)


@dataclass(frozen=True)
class ReceptiveFieldLevel:
    """A layer that mixes time steps, or the input."""

    layer: str
    length: int
    steps: list[int]
    """The time steps that the selected output depends on."""
    links: dict[str, list[list[int]]]
    """For each level that this one reads, pairs of (time step here, time step there), unless over MAX_LINK_COUNT."""


@dataclass(frozen=True)
class Ngram:
    """A filter's argmax over time (the first, in a tie), which max-over-time pooling selects."""

    step: int
    value: NullableFloat
    tokens: list[int]
    """The input time steps in its receptive field."""


def compute_receptive_field(
    prepared_step: PreparedStep, layer: str, sample: int, time_step: int
) -> list[ReceptiveFieldLevel]:
    """Return the levels that the output `time_step` of `layer` depends on, from `layer` back to the input."""
    node = get_supported_node(prepared_step.plan, layer, Conv1d, Pool)
    if not node.a.shape.lengths:
        message = create_message(
            "layer is “{layer}”, which reads images; expected a layer that reads sequences.", layer=layer
        )
        raise RefusalError(message, ("layer",), ErrorCode.INCOMPATIBLE_LAYER)
    if time_step >= (length := node.a.shape.lengths[sample]):
        message = create_message(
            "time is {time}, expected 0 to {last} for this sample and layer.", time=time_step, last=length - 1
        )
        raise RefusalError(message, ("time",), ErrorCode.INDEX_OUT_OF_RANGE)
    levels = []
    for tensor, (dependencies,), connectivity in _trace_dependencies(
        prepared_step, node, sample, np.array([time_step])
    ):
        active_links = {name: matrix & dependencies[:, None] for name, matrix in connectivity.items()}
        links = {
            name: np.argwhere(mask).tolist() for name, mask in active_links.items() if mask.sum() <= MAX_LINK_COUNT
        }
        levels.append(
            ReceptiveFieldLevel(tensor.layer, len(dependencies), np.flatnonzero(dependencies).tolist(), links)
        )
    return levels


def find_top_ngrams(trace: Trace, layer: str, sample: int) -> list[Ngram]:
    """Return, for each filter of the conv1d `layer`, the n-gram of `sample` with the largest activation."""
    node = get_supported_node(trace.plan, layer, Conv1d)
    check_visualization_size(trace.context.limits, node.a.shape.feature_count * trace.plan.input.shape.lengths[sample])
    a = trace[node.a.value.address][sample, : node.a.shape.lengths[sample]]
    argmax_indices = a.argmax(axis=0)
    for _, dependencies, _ in _trace_dependencies(trace.prepared_step, node, sample, argmax_indices):
        tokens = [np.flatnonzero(row).tolist() for row in dependencies]
    return [Ngram(int(time_step), a[time_step, unit], tokens[unit]) for unit, time_step in enumerate(argmax_indices)]


def _trace_dependencies(
    prepared_step: PreparedStep, start_node: Node, sample: int, time_steps: Integers
) -> Iterator[tuple[Tensor, Mask, dict[str, Mask]]]:
    """Yield each level that `time_steps` of `start_node` depend on.

    A level is its tensor, a dependency mask of shape (len(time_steps), length), and its connectivity by source layer.
    """
    plan, context = prepared_step.plan, prepared_step.context
    preceding_nodes = [
        node for node in plan.nodes.values() if node.a.position <= start_node.a.position and node.a.shape.lengths
    ]
    pair_count = sum(node.a.shape.lengths[sample] * node.x.shape.lengths[sample] for node in preceding_nodes)
    check_work_limit(context.limits, pair_count * (len(time_steps) + 16), create_message("Use shorter sequences."))
    pending_masks = {start_node.a: time_steps[:, None] == np.arange(start_node.a.shape.lengths[sample])}
    while pending_masks:
        context.check_cancellation()
        tensor = max(pending_masks, key=lambda each: each.position)
        dependencies, connectivity = pending_masks.pop(tensor), {}
        sources = [] if tensor is plan.input else _compute_connectivity(plan.nodes[tensor.layer], sample)
        for source, matrix in sources:
            level = _find_level_tensor(plan, source)
            connectivity[level.layer] = matrix
            pending_masks[level] = pending_masks.get(level, False) | (dependencies.astype(np.float32) @ matrix > 0)
        yield tensor, dependencies, connectivity


def _find_level_tensor(plan: Plan, tensor: Tensor) -> Tensor:
    """Skip the layers that process each time step independently."""
    while (
        (node := plan.nodes.get(tensor.layer)) and not node.branches and not isinstance(node.layer, _TIME_MIXING_LAYERS)
    ):
        tensor = node.x
    return tensor


def _compute_connectivity(node: Node, sample: int) -> list[tuple[Tensor, Mask]]:
    """Return each tensor that `node` reads, with a mask of shape (output time step, input time step)."""
    layer, length = node.layer, node.x.shape.lengths[sample]
    output, source = np.arange(node.a.shape.lengths[sample])[:, None], np.arange(length)
    if node.branches:
        branch_outputs = [branch[-1].a for branch in node.branches] + ([node.x] if isinstance(layer, Residual) else [])
        return [(branch_output, output == output.T) for branch_output in branch_outputs]
    matrix = np.ones((len(output), length), dtype=np.bool_)
    if isinstance(layer, Conv1d | Pool):
        (window_axis,) = get_window(node).axes
        offset = source + window_axis.padding_before - output * window_axis.stride
        matrix = (offset >= 0) & (offset < window_axis.span) & (offset % window_axis.dilation == 0)
    elif isinstance(layer, ChunkMaxPool):
        matrix = output == np.repeat(output, [len(chunk) for chunk in np.array_split(source, layer.chunks)])
    elif (isinstance(layer, RecurrentLayer) and not layer.bidirectional) or (
        isinstance(layer, Attention) and layer.causal
    ):
        matrix = source <= output
    return [(node.x, matrix)]
