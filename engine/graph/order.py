"""The order in which a step computes its arrays."""

from itertools import groupby
from typing import Literal, NamedTuple

from ..rules.expressions import ArrayRef, Tensor
from .plan import Plan

Phase = Literal["given", "forward", "loss", "backward", "update"]


class Stage(NamedTuple):
    """Arrays of one layer that are computed together, in this order."""

    phase: Phase
    layer: str
    array_refs: list[ArrayRef]
    time_steps: range | None = None
    """For an unrolled RNN: all of `array_refs` are computed for each of these time steps in turn."""


def list_stages(plan: Plan) -> list[Stage]:
    """Return the stages of one step of `plan`: given values, forward pass, loss, backward pass and update."""
    tensors = list(plan.tensors.values())
    given = dict.fromkeys(tensor for tensor in tensors if tensor.source == "request")
    stages = [Stage("given", "input", [tensor.value for tensor in given])]
    groups = [list(group) for _, group in groupby(tensors, lambda t: (t.layer, t.unrolled_name, t.is_parameter))]

    for group in groups:
        array_refs = [tensor.value for tensor in group if tensor not in given]
        phase: Phase = "loss" if group[0].layer == "loss" else "forward"
        stages.append(Stage(phase, group[0].layer, array_refs, _get_time_steps(group[0], backward=False)))
    for group in reversed(groups):
        array_refs = [tensor.grad for tensor in group if tensor.is_parameter]
        array_refs += [tensor.delta for tensor in reversed(group) if tensor.has_delta]
        stages.append(Stage("backward", group[0].layer, array_refs, _get_time_steps(group[0], backward=True)))
    for group in groups:
        stages.append(Stage("update", group[0].layer, [tensor.updated for tensor in group if tensor.is_parameter]))
    return [stage for stage in stages if stage.array_refs]


def _get_time_steps(tensor: Tensor, backward: bool) -> range | None:
    if tensor.unrolled_name is None:
        return None
    time_steps = range(max(tensor.shape.lengths))
    return time_steps[::-1] if tensor.reverse != backward else time_steps
