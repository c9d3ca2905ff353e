"""The rules that all recurrent cells share."""

from collections.abc import Iterator

import numpy as np

from ...common.messages import create_message
from ...rules.expressions import Arrays, Fallback, Term
from ...rules.index import BATCH, IN, OUT, TIME, UNIT, Index, K, create_lookup_index
from ..dense import create_bias_rules, create_matrix_rules
from .cell import CarryTerm
from .unrolled import UnrolledRnn


def get_previous_state(unrolled: UnrolledRnn, state: str, unit: Index = UNIT, time_step: Index = TIME) -> Fallback:
    """Return the element `unit` of the `state` that `time_step` reads: the previous one, or the initial state."""
    previous_step = time_step + 1 if unrolled.reverse else time_step - 1
    return Fallback(unrolled[state][BATCH, previous_step, unit], unrolled[f"{state}0"][BATCH, unit])


def get_boundary_step(unrolled: UnrolledRnn, last: bool) -> Index:
    """Return the index of each sample's `last` (or else first) time step in the direction of `unrolled`."""
    if last == unrolled.reverse:
        return create_lookup_index("1", np.zeros(unrolled.shape.batch_size, dtype=np.intp), BATCH)
    return create_lookup_index("T", np.array(unrolled.shape.lengths) - 1, BATCH)


def get_next_step(unrolled: UnrolledRnn) -> tuple[Index, Index | None]:
    """Return the index of the time step that reads step t and, under truncation, the condition that it returns δ."""
    direction, truncate = -1 if unrolled.reverse else 1, unrolled.layer.truncate
    if not truncate:
        return TIME + direction, None
    time = np.arange(unrolled.shape.sizes[1])
    return TIME + direction, create_lookup_index("", time // truncate == (time + direction) // truncate, TIME)


def create_recurrent_matrix_rules(unrolled: UnrolledRnn, gate: str) -> Iterator[Term]:
    """Yield the terms of z and of W_h's gradient for a `gate` whose z contains W_h·hₜ₋₁."""
    z, W_h = unrolled[f"z_{gate}" if gate else "z"], unrolled[f"W_h{gate}"]
    yield z.value.create_term(
        create_message("From the previous state"), W_h[UNIT, K], get_previous_state(unrolled, "h", K)
    )
    yield W_h.grad.create_term(
        create_message("δ times the previous state"), z.delta[..., OUT], get_previous_state(unrolled, "h", IN)
    )


def create_gate_carry_term(unrolled: UnrolledRnn, gate: str, time_step: Index) -> CarryTerm:
    """Return the term W_hᵀ·δz of δh that `gate` contributes from `time_step`."""
    z = unrolled[f"z_{gate}" if gate else "z"]
    label = create_message("From the next step, through the {gate}", gate=unrolled.layer.gates[gate])
    return "h", label, (unrolled[f"W_h{gate}"][K, UNIT], z.delta[BATCH, time_step, K])


def create_unrolled_rules(unrolled: UnrolledRnn, arrays: Arrays) -> Iterator[Term]:
    """Yield all terms of `unrolled`: those of W_x·x + b, those between time steps, and those of its cell."""
    layer = unrolled.layer
    for z, W_x, b in zip(
        layer.list_family_names("z"), layer.list_family_names("W_x"), layer.list_family_names("b"), strict=True
    ):
        yield from create_matrix_rules(unrolled.x, unrolled[W_x], unrolled[z])
        if layer.bias:
            yield from create_bias_rules(unrolled[b], unrolled[z])

    next_step, carry_condition = get_next_step(unrolled)
    for state, label, factors in layer.create_carry_terms(unrolled, next_step):
        yield unrolled[state].delta.create_term(label, *factors, condition=carry_condition, tag="carry")
    for state, label, factors in layer.create_carry_terms(unrolled, get_boundary_step(unrolled, last=False)):
        yield unrolled[f"{state}0"].delta.create_term(label, *factors)
    yield from layer.create_step_rules(unrolled, arrays)
