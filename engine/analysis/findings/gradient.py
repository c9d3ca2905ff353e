"""Vanishing and exploding gradients: ratios of ‖δ‖₂ between time steps or between layers.

A δ of exactly 0 is ignored: it is blocked (by padding, truncation, a window or a ReLU), and has not decayed.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...common.messages import LocalizedMessage, create_message
from ...common.norms import compute_norm, compute_norms
from ...common.shapes import Array
from ...execution.trace import Trace
from ...graph.plan import Node
from ...layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ...rules.expressions import Tensor
from ..remedies import candidates
from ..remedies.base import Remedy
from .base import Diagnosis, FindingKind, ProposeRemedies, create_diagnosis, find_argmax_index

VANISHING_THRESHOLD, EXPLODING_THRESHOLD = 1e-4, 1e2
_MIN_LAYER_COUNT = 3
"""With only two layers, a change in the norm is due to scale, not to depth."""


class _NormRatio(NamedTuple):
    factor: float
    rnn: UnrolledRnn
    sample: int
    start: int
    end: int
    """δ is backpropagated from time step `start` to time step `end`."""


def diagnose_time_gradients(trace: Trace) -> list[Diagnosis]:
    """Return the most severe exploding and vanishing gradient through time, each if there is one."""
    decays: list[_NormRatio] = []
    growths: list[_NormRatio] = []
    for node in trace.plan.nodes.values():
        for rnn in get_unrolled_rnns(node):
            # The longest samples have the most Jacobians in their product. An LSTM's δ flows along c, its last state.
            max_length = max(rnn.shape.lengths)
            samples = [sample for sample, length in enumerate(rnn.shape.lengths) if length == max_length]
            state_delta = trace.tape.deltas[rnn[rnn.layer.state_names[-1]].name]
            delta_norms = compute_norms(state_delta[samples, :max_length], axis=2)
            decays += _find_decay(rnn, samples, delta_norms)
            growths += _find_growth(trace, rnn, samples, delta_norms)
    diagnoses = []
    if growths:
        diagnoses.append(_create_time_diagnosis(trace, "exploding", max(growths, key=lambda ratio: ratio.factor)))
    if decays:
        diagnoses.append(_create_time_diagnosis(trace, "vanishing", min(decays, key=lambda ratio: ratio.factor)))
    return diagnoses


def _find_decay(rnn: UnrolledRnn, samples: list[int], delta_norms: Array) -> Iterator[_NormRatio]:
    """Compare the peak of `delta_norms`, (sample, time), with its last nonzero value in each truncation block."""
    sample_count, step_count = delta_norms.shape
    block_size = min(rnn.layer.truncate or step_count, step_count)
    blocks = np.zeros((sample_count, -(-step_count // block_size), block_size))
    blocks.reshape(sample_count, -1)[:, :step_count] = delta_norms
    is_nonzero = blocks > 0
    ends = block_size - 1 - is_nonzero[..., ::-1].argmax(axis=2) if rnn.reverse else is_nonzero.argmax(axis=2)
    end_norms = np.take_along_axis(blocks, ends[..., None], axis=2)[..., 0]
    factors = np.where(end_norms > 0, end_norms / blocks.max(axis=2), 1.0)
    row = int(factors.min(axis=1).argsort()[sample_count // 2])  # the median sample, to ignore outliers
    worst_block = int(factors[row].argmin())
    if factors[row, worst_block] < VANISHING_THRESHOLD:
        start = worst_block * block_size + int(blocks[row, worst_block].argmax())
        end = worst_block * block_size + int(ends[row, worst_block])
        yield _NormRatio(float(factors[row, worst_block]), rnn, samples[row], start, end)


def _find_growth(trace: Trace, rnn: UnrolledRnn, samples: list[int], delta_norms: Array) -> Iterator[_NormRatio]:
    """Compare the peak of `delta_norms` with the summed upstream norms. Non-expansive Jacobians keep the ratio ≤ 1."""
    upstream_delta = trace.tape.deltas[rnn.node.a.name][samples]
    upstream_norms = compute_norms(upstream_delta, axis=-1).reshape(len(samples), -1).sum(axis=1)
    factors = np.where(upstream_norms > 0, delta_norms.max(axis=1) / upstream_norms, 0.0)
    row = int(factors.argmax())  # the maximum, since one sample can dominate the update
    if factors[row] > EXPLODING_THRESHOLD:
        start = int(np.flatnonzero(delta_norms[row])[0 if rnn.reverse else -1])
        yield _NormRatio(float(factors[row]), rnn, samples[row], start, int(delta_norms[row].argmax()))


def _create_time_diagnosis(trace: Trace, kind: FindingKind, ratio: _NormRatio) -> Diagnosis:
    factor, rnn, sample, start, end = ratio
    state = rnn[rnn.layer.state_names[-1]]
    if kind == "vanishing":
        message = create_message(
            "In “{layer}”, the norm of ∂L/∂{state} shrinks to {factor} of its value from step {start} to step {end}."
        )
        propose = partial(candidates.propose_for_vanishing_in_time, trace, rnn.node)
    else:
        message = create_message(
            "In “{layer}”, the norm of ∂L/∂{state} at step {end} is {factor} times the total upstream gradient."
        )
        propose = partial(_propose_for_explosion, trace, [rnn.node])
    message = message.with_values(layer=rnn.name, state=state.symbol, factor=factor, start=start + 1, end=end + 1)
    index = (sample, end, *find_argmax_index(trace[state.delta.address][sample, end]))
    return create_diagnosis(kind, message, state.delta, index, factor, propose)


def _propose_for_explosion(trace: Trace, nodes: list[Node]) -> list[Remedy]:
    return candidates.propose_clipping(trace) + candidates.propose_stable_weights(trace, nodes)


def diagnose_layer_gradients(trace: Trace, known_kinds: set[str]) -> list[Diagnosis]:
    """Compare each layer's ‖δ‖₂ with the last layer's. `known_kinds` were found through time, and are skipped."""
    nodes, deltas = candidates.list_weighted_nodes(trace), trace.tape.deltas
    if len(nodes) < _MIN_LAYER_COUNT:
        return []
    # With a cross-entropy loss, ∂L/∂a has a factor 1/a that the activation's derivative cancels: use the logits.
    output_tensor = trace.plan.tensors[next(iter(trace.tape.exact_deltas), trace.plan.layers[-1].delta_tensor.name)]
    output_norm = compute_norm(deltas[output_tensor.name])
    delta_tensors = [node.delta_tensor for node in nodes[: 1 - _MIN_LAYER_COUNT]]
    delta_norms = {tensor: compute_norm(deltas[tensor.name]) for tensor in delta_tensors}
    factors = {tensor: norm / output_norm for tensor, norm in delta_norms.items() if norm and output_norm}
    if not factors:
        return []
    detections: list[tuple[FindingKind, Tensor, LocalizedMessage, ProposeRemedies]] = []
    largest, smallest = max(factors, key=factors.__getitem__), min(factors, key=factors.__getitem__)
    if factors[largest] > EXPLODING_THRESHOLD and "exploding" not in known_kinds:
        message = create_message("From “{top}” back to “{layer}”, the gradient norm grows by a factor of {factor}.")
        detections.append(("exploding", largest, message, partial(_propose_for_explosion, trace, nodes)))
    if factors[smallest] < VANISHING_THRESHOLD and "vanishing" not in known_kinds:
        message = create_message("From “{top}” back to “{layer}”, the gradient norm shrinks to {factor} of its value.")
        if (sigmoid_count := _count_sigmoids_between(trace, smallest, output_tensor)) > 1:
            message = create_message(
                "From “{top}” back to “{layer}”, the gradient norm shrinks to {factor} of its value. "
                "δ passes {count} sigmoids, each with a derivative of at most ¼."
            ).with_values(count=sigmoid_count)
        detections.append(("vanishing", smallest, message, partial(candidates.propose_for_vanishing_in_depth, trace)))
    return [
        create_diagnosis(
            kind,
            message.with_values(top=output_tensor.layer, layer=tensor.layer, factor=factors[tensor]),
            tensor.delta,
            find_argmax_index(deltas[tensor.name]),
            factors[tensor],
            propose,
        )
        for kind, tensor, message, propose in detections
    ]


def _count_sigmoids_between(trace: Trace, first: Tensor, last: Tensor) -> int:
    """Sigmoids in a container are excluded, since δ can bypass them."""
    outputs = [node.a for node in trace.plan.layers if not get_unrolled_rnns(node)]
    return sum(a.activation == "sigmoid" and first.position < a.position < last.position for a in outputs)
