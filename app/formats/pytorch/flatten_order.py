"""Permutes the parameters after a `flatten` of sequences from PyTorch's (channel, time) order to (time, unit)."""

from collections.abc import Sequence

import numpy as np

from ....engine.common.messages import create_message
from ....engine.common.shapes import SEQUENCES, Integers
from ....engine.graph.plan import Node, Plan

type Permutations = dict[str, dict[int, Integers]]
"""For each parameter name and axis, PyTorch's index of each of our indices."""

# The PyTorch counterparts of these layers return (batch, time, unit); the others that keep a time axis need it last.
_TIME_FIRST_TYPES = ("dense", "embedding", "rnn", "gru", "lstm", "encoder_decoder", "attention", "layer_norm")
_ELEMENTWISE_TYPES = ("activation", "dropout")


def find_permutations(plan: Plan) -> Permutations:
    """Return the permutations that apply if the model flattens the output of nn.Conv1d or the like untransposed."""
    permutations: Permutations = {}
    _propagate_order(plan.layers, permutations, None, False)
    return permutations


def _propagate_order(
    nodes: Sequence[Node], permutations: Permutations, order: Integers | None, is_channels_first: bool
) -> tuple[Integers | None, bool]:
    """Add the permutations of `nodes` to `permutations`, and return `order` and `is_channels_first` for their output.

    `order` is PyTorch's index of each unit of an input vector, or None if the indices are equal.
    `is_channels_first` is whether PyTorch holds an input sequence as (batch, channel, time).
    """
    for node in nodes:
        layer_type, shape = node.layer.type, node.x.shape
        if node.branches:
            outputs = [_propagate_order(branch, permutations, order, is_channels_first) for branch in node.branches]
            orders = [branch_order for branch_order, _ in outputs]
            is_channels_first = any(flag for _, flag in outputs)
            if layer_type == "parallel":
                order = _concatenate_orders(node, orders)
            elif order is not orders[0]:
                _align_residual_branch(node, permutations, order)
        elif shape.axes == SEQUENCES and layer_type == "flatten":
            if is_channels_first and min(shape.feature_count, shape.lengths[0]) > 1:
                order = np.arange(node.a.shape.feature_count).reshape(shape.feature_count, -1).T.ravel()
        elif order is not None and layer_type == "dense":
            permutations[node["W"].name], order = {1: order}, None
        elif order is not None:
            permutations |= {tensor.name: {0: order} for tensor in node.tensors.values() if tensor.is_parameter}
        elif layer_type not in _ELEMENTWISE_TYPES:
            is_channels_first = layer_type not in _TIME_FIRST_TYPES
    return order, is_channels_first


def _concatenate_orders(node: Node, orders: list[Integers | None]) -> Integers | None:
    if all(order is None for order in orders):
        return None
    pieces, offset = [], 0
    for branch, order in zip(node.branches, orders, strict=True):
        unit_count = branch[-1].a.shape.feature_count
        pieces.append(offset + (np.arange(unit_count) if order is None else order))
        offset += unit_count
    return np.concatenate(pieces)


def _align_residual_branch(node: Node, permutations: Permutations, order: Integers | None) -> None:
    """Permute the output units of the branch's last dense layer into the `order` of the skip connection."""
    for inner in reversed(node.branches[0]):
        if inner.branches or order is None:
            break
        for tensor in inner.tensors.values():
            if tensor.is_parameter:
                permutations.setdefault(tensor.name, {})[0] = order
        if inner.layer.type == "dense":
            return
    raise node.create_error(
        create_message("follows a flatten of sequences and nests another container, so it can't be reordered.")
    )
