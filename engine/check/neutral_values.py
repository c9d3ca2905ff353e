"""Neutral values mask a mistake: with b = 0, code that omits `+ b` computes the correct arrays."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.errors import FieldPath
from ..common.randomness import create_random
from ..common.schema_types import NumericData
from ..common.shapes import Array
from ..execution.trace import Trace
from ..layers.recurrent.base import RecurrentLayer
from ..nn.initializers import Initializer
from ..request.editor import set_at_path
from ..rules.expressions import Tensor

_OFFSET_RANGE = (0.1, 0.5)
"""Large enough to show in a printout, and too small to saturate an activation."""


@dataclass(frozen=True)
class Replacement:
    """A new value for one field of the request."""

    addresses: list[str]
    """The arrays that the field sets. Both directions of a recurrent layer share an initial state."""
    path: list[str | int]
    value: NumericData


def get_neutral_value(tensor: Tensor) -> float:
    """Return the value at which omitting the vector or initial state `tensor` changes nothing."""
    return 1.0 if tensor.symbol == "γ" else 0.0


def get_request_path(trace: Trace, tensor: Tensor) -> FieldPath:
    """Return the path of the request field that sets the parameter or initial state `tensor`."""
    if tensor.is_parameter:
        return "params", tensor.name
    return *trace.plan.nodes[tensor.layer].path, "initial_state", tensor.symbol.removesuffix("_0")


def list_optional_tensors(trace: Trace) -> list[Tensor]:
    """Return what code can omit without a shape error: biases, γ, β, and the initial states that a request can set."""
    return [
        tensor
        for tensor in trace.plan.tensors.values()
        if tensor.role == "bias"
        or (tensor.role == "initial_state" and isinstance(trace.plan.nodes[tensor.layer].layer, RecurrentLayer))
    ]


def is_neutral(trace: Trace, tensor: Tensor) -> bool:
    """Whether `tensor` could be omitted, or, for weights, transposed or rotated, with no effect."""
    value = trace[tensor.value.address]
    if tensor.role != "weight":
        return bool((value == get_neutral_value(tensor)).all())
    identity = Initializer("identity").create_array(value.shape, 0, "")
    # A multiple of the identity still hides a transposition, unless it is a single number.
    gain = value[identity == 1][0] if value.size > 1 else 1.0
    return not value.any() or np.array_equal(value, gain * identity)


def find_neutral_tensors(trace: Trace) -> list[Tensor]:
    """Return the parameters and initial states of `trace` whose values mask a mistake."""
    weights = [tensor for tensor in trace.plan.parameters.values() if tensor.role == "weight"]
    tensors = sorted([*list_optional_tensors(trace), *weights], key=lambda tensor: tensor.position)
    return [tensor for tensor in tensors if is_neutral(trace, tensor)]


def create_replacements(trace: Trace, parameters: bool = True, initial_states: bool = True) -> list[Replacement]:
    """Return seeded values for the neutral `parameters` and `initial_states` of `trace`."""
    replacements: dict[FieldPath, Replacement] = {}
    for tensor in find_neutral_tensors(trace):
        if not (parameters if tensor.is_parameter else initial_states):
            continue
        path = get_request_path(trace, tensor)
        replacement = Replacement([], list(path), _sample_value(tensor, trace.prepared_step.request.seed).tolist())
        replacements.setdefault(path, replacement).addresses.append(tensor.value.address)
    return list(replacements.values())


def apply_replacements(request: Mapping[str, Any], replacements: Iterable[Replacement]) -> dict[str, Any]:
    """Return a copy of `request` with each replacement's value at its path."""
    result = deepcopy(dict(request))
    for replacement in replacements:
        set_at_path(result, tuple(replacement.path), replacement.value)
    return result


def _sample_value(tensor: Tensor, seed: int) -> Array:
    if tensor.role == "weight":
        return Initializer("xavier").create_array(tensor.shape.sizes, seed, tensor.name).round(4)
    size = tensor.shape.sizes[-1]
    # The signs alternate from +, so that the biases never deactivate every ReLU of a layer.
    offsets = create_random(seed, f"check {tensor.name}").uniform(*_OFFSET_RANGE, size) * (-1.0) ** np.arange(size)
    return np.round(get_neutral_value(tensor) + offsets, 2)
