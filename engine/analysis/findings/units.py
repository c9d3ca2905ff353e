"""Units that cannot learn: saturated, dead, or duplicates of each other."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...common.messages import create_message, create_plural_message
from ...common.norms import compute_norm
from ...common.shapes import Array, Mask
from ...execution.trace import Trace
from ...graph.plan import Node
from ...layers.base import AffineLayer
from ...layers.recurrent.unrolled import get_unrolled_rnns
from ...nn.losses import EntropyCriterion
from ...rules.expressions import Tensor
from ..remedies import candidates
from ..remedies.base import Remedy
from .base import Diagnosis, create_diagnosis, find_argmax_index

_SATURATION_THRESHOLD = 0.995
"""Where |tanh z| or |2σ(z) − 1| exceeds this, the derivative is under 1% of its maximum."""
_MIN_INPUT_COUNT = 16
"""A healthy ReLU is inactive for half of its inputs, so fewer inputs are no evidence."""
_DUPLICATE_DIGIT_COUNT = 9
"""Duplicates agree to this many digits. A matrix product may round two equal rows differently."""


def diagnose_saturation(trace: Trace) -> Diagnosis | None:
    """Return the most saturated sigmoid or tanh tensor, if over half is. Gates are excluded: they should saturate."""
    worst: tuple[float, Tensor, Mask] | None = None
    for tensor in _find_activation_outputs(trace, "sigmoid", "tanh"):
        a = trace.tape.values[tensor.name]
        center, radius = (0.0, 1.0) if tensor.activation == "tanh" else (0.5, 0.5)
        saturated_mask = np.abs(a - center) > _SATURATION_THRESHOLD * radius
        if tensor is trace.plan.output:  # it blocks learning only if it is wrong, and the loss keeps its derivative
            is_entropy = isinstance(trace.prepared_step.objective.criterion, EntropyCriterion)
            saturated_mask &= (np.abs(a - trace.prepared_step.y) > 0.5) & (not is_entropy)
        if tensor.shape.is_padded:
            saturated_mask &= tensor.shape.valid_mask
        fraction = int(np.count_nonzero(saturated_mask)) / (_count_values_per_unit(tensor) * tensor.shape.feature_count)
        if fraction > (worst[0] if worst else 0.5):
            worst = fraction, tensor, saturated_mask
    if worst is None:
        return None
    fraction, tensor, saturated_mask = worst
    message = create_message(
        "{percent}% of the values of “{tensor}” are in the saturated range of {activation}, "
        "where the derivative is under 1% of its maximum.",
        percent=round(100 * fraction),
        tensor=tensor.name,
        activation=tensor.activation,
    )
    propose = partial(_propose_for_saturation, trace, tensor, saturated_mask)
    return create_diagnosis("saturated", message, tensor.value, find_argmax_index(saturated_mask), fraction, propose)


def _propose_for_saturation(trace: Trace, tensor: Tensor, saturated_mask: Mask) -> list[Remedy]:
    z = _get_preactivation(trace, tensor)
    proposals = candidates.propose_cross_entropy(trace) if tensor is trace.plan.output else []
    node, layers = trace.plan.nodes.get(z.layer), candidates.list_weighted_nodes(trace)
    if node in layers[:1] or node is None:
        proposals += candidates.propose_input_scaling(trace)
    if node is not None and node in layers:
        mean_magnitude = np.abs(trace.tape.values[z.name][saturated_mask]).mean()
        proposals += candidates.propose_weight_scaling(trace, node, 1 / mean_magnitude)
    return proposals


def diagnose_dead_units(trace: Trace) -> Diagnosis | None:
    """Return the first layer with too many ReLUs that are inactive for the whole batch. Later ones are consequences."""
    for tensor in _find_activation_outputs(trace, "relu"):
        shape, a = tensor.shape, trace.tape.values[tensor.name]
        inactive_mask = ~a.any(axis=tuple(axis for axis in range(a.ndim) if axis != shape.feature_axis))
        inactive_count = int(np.count_nonzero(inactive_mask))
        if 4 * inactive_count < shape.feature_count:
            continue
        z = _get_preactivation(trace, tensor)
        has_low_biases = 4 * np.count_nonzero(inactive_mask & _find_low_bias_units(trace, z)) >= shape.feature_count
        if (
            has_low_biases
            or inactive_count == shape.feature_count
            or (8 * inactive_count >= 7 * shape.feature_count and _count_values_per_unit(tensor) >= _MIN_INPUT_COUNT)
        ):
            message = create_plural_message(
                "“{layer}” has {count} dead ReLU out of {units}: it is inactive on the whole batch, so δz is 0.",
                "“{layer}” has {count} dead ReLUs out of {units}: they are inactive on the whole batch, so δz is 0.",
                count=inactive_count,
                units=shape.feature_count,
                layer=tensor.unrolled_name or tensor.layer,
            )
            propose = partial(_propose_for_dead_units, trace, z, bool(has_low_biases))
            index = tuple(int(inactive_mask.argmax()) if axis == shape.feature_axis else 0 for axis in range(a.ndim))
            return create_diagnosis("dead", message, tensor.value, index, inactive_count / shape.feature_count, propose)
    return None


def _propose_for_dead_units(trace: Trace, z: Tensor, has_low_biases: bool) -> list[Remedy]:
    resets = candidates.propose_bias_reset(trace, trace.plan.nodes[z.layer]) if has_low_biases else []
    return resets + candidates.propose_leaky_relu(trace)


def _find_low_bias_units(trace: Trace, z: Tensor) -> Mask:
    """Return which units have a bias too negative for this batch's weighted sums to offset."""
    bias = trace.tape.params.get(z.name.rpartition(".")[0] + ".b")
    if bias is None or bias.min() >= 0:
        return np.zeros(z.shape.feature_count, dtype=bool)
    weighted_sums = np.moveaxis(trace.tape.values[z.name], z.shape.feature_axis, -1) - bias
    if z.shape.is_padded:
        weighted_sums = weighted_sums[z.shape.valid_mask[..., 0]]
    root_mean_square = compute_norm(weighted_sums / np.sqrt(weighted_sums.size))
    return np.asarray(bias < -2 * root_mean_square)


def diagnose_duplicate_units(trace: Trace) -> Diagnosis | None:
    """Return the first hidden units with equal weights and gradients, whose symmetry no update can break."""
    layers = candidates.list_weighted_nodes(trace)
    groups = [(node, *duplicates) for node in layers[:-1] for duplicates in _find_duplicate_units(trace, node)]
    if not groups:
        return None
    node, W, units = groups[0]
    message = create_message(
        "{count} of the {units} units of “{layer}” are identical: "
        "they have the same weights and the same gradients, so no update breaks their symmetry.",
        count=len(units),
        units=W.shape.sizes[0],
        layer=node.name,
    )
    propose = partial(candidates.propose_default_weights, trace, list(dict.fromkeys(node for node, _, _ in groups)))
    index = (units[1], *[0] * (len(W.shape.sizes) - 1))
    return create_diagnosis("copies", message, W.value, index, len(units) / W.shape.sizes[0], propose)


def _find_duplicate_units(trace: Trace, node: Node) -> Iterator[tuple[Tensor, list[int]]]:
    """Yield the first weight matrix of each set of units in `node`, with its largest group of duplicates."""
    for prefix in [node.name] if isinstance(node.layer, AffineLayer) else [rnn.name for rnn in get_unrolled_rnns(node)]:
        parameters = [theta for theta in node.tensors.values() if theta.is_parameter and theta.name.startswith(prefix)]
        W = trace.tape.params[parameters[0].name]
        if len(set(W.reshape(len(W), -1)[:, 0].tolist())) == len(W):  # fast path: the first column is distinct
            continue
        arrays = [group[theta.name] for theta in parameters for group in (trace.tape.params, trace.tape.grads)]
        rows = np.concatenate([_round_relative(array).reshape(len(W), -1) for array in arrays], axis=1)
        groups: dict[bytes, list[int]] = {}
        for unit, row in enumerate(rows):
            groups.setdefault(row.tobytes(), []).append(unit)
        if len(largest := max(groups.values(), key=len)) > 1:
            yield parameters[0], largest


def _round_relative(array: Array) -> Array:
    rounded = (array / (np.abs(array).max() or 1.0)).round(_DUPLICATE_DIGIT_COUNT)
    return np.asarray(rounded + 0.0)  # converts −0 to 0


def _find_activation_outputs(trace: Trace, *activations: str) -> Iterator[Tensor]:
    """A recurrent layer's output is excluded, since it is a copy of h."""
    for node in trace.plan.nodes.values():
        for tensor in node.tensors.values():
            is_state_copy = get_unrolled_rnns(node) and tensor is node.a
            if tensor.activation in activations and tensor.role != "gate" and not is_state_copy:
                yield tensor


def _get_preactivation(trace: Trace, tensor: Tensor) -> Tensor:
    """Return the input of the activation function that produced `tensor`."""
    prefix, _, name = tensor.name.rpartition(".")
    tensors = trace.plan.tensors
    return tensors.get(f"{prefix}.z_{name}") or tensors.get(f"{prefix}.z") or trace.plan.nodes[tensor.layer].x


def _count_values_per_unit(tensor: Tensor) -> int:
    """Return the number of unpadded values of each unit."""
    return sum(tensor.shape.lengths) or tensor.shape.element_count // tensor.shape.feature_count
