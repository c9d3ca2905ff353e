"""The gated recurrent unit."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ...common.messages import LocalizedMessage, create_message
from ...common.shapes import Array
from ...graph.tape import Tape
from ...nn.activations import SIGMOID, TANH, sigmoid
from ...nn.initializers import ZEROS, Initializer
from ...rules.expressions import Arrays, Function, Term
from ...rules.index import BATCH, IN, OUT, UNIT, Index, K
from .base import CANDIDATE, DIRECT, HIDDEN_STATE, RecurrentLayer, describe_preactivation
from .cell import CarryTerm, JacobianPath, RecurrentCell, StepJacobianInputs, StepTensors, flatten_time_and_batch
from .rules import create_gate_carry_term, create_recurrent_matrix_rules, get_previous_state
from .unrolled import States, UnrolledRnn

_Z = ("z_r", "z_u", "z_g")


class GruCell(RecurrentCell):
    """The reset gate multiplies hₜ₋₁ before W_hg is applied or, if `is_reset_after`, W_hg·hₜ₋₁ + b_hg."""

    def __init__(self, z: Array, W_h: Array, states: States, is_reset_after: bool, b_hg: Array | float) -> None:
        super().__init__(z, W_h, states)
        self.is_reset_after, self.b_hg, split = is_reset_after, b_hg, 2 * self.unit_count
        self.W_gates, self.W_hg = W_h[:split], W_h[split:]
        self.z_gates, self.z_g = z[:, :split], z[:, split:]
        self.gates, self.g = np.empty_like(self.z_gates), np.empty_like(self.z_g)
        self.r, self.u = self.split_gates(self.gates)
        self.values |= zip((*_Z, *"rug"), (*self.split_gates(z), self.r, self.u, self.g), strict=True)

    def forward_step(self, t: int) -> None:
        h, z_gates, z_g = self.h[t], self.z_gates[t], self.z_g[t]
        z_gates += self.W_gates.dot(h)
        self.on_write(t, "z_r", "z_u")
        sigmoid(z_gates, self.gates[t])
        self.on_write(t, "r", "u")
        z_g += self.r[t] * (self.W_hg.dot(h) + self.b_hg) if self.is_reset_after else self.W_hg.dot(self.r[t] * h)
        self.on_write(t, "z_g")
        g = np.tanh(z_g, self.g[t])
        self.on_write(t, "g")
        np.add(g, self.u[t] * (h - g), self.h[t + 1])  # u ⊙ h + (1 − u) ⊙ g
        self.on_write(t, "h")

    def prepare_backward(self, state_deltas: States) -> None:
        self.delta_h = state_deltas["h"][1:]
        h, r, u, g = self.h[:-1], self.r, self.u, self.g
        self.reset = self.W_hg @ h + self.b_hg if self.is_reset_after else h  # the factor that r multiplies
        self.delta_product = np.empty_like(r)  # the δ of r ⊙ reset
        derivative_r, derivative_u = self.split_gates(SIGMOID.derivative(self.z_gates, self.gates))
        derivatives = [self.reset * derivative_r, (h - g) * derivative_u, (1 - u) * (1 - g * g)]
        self.delta_z = np.concatenate(derivatives, axis=1)

    def backward_step(self, t: int) -> tuple[Array]:
        delta_h, delta_z, split = self.delta_h[t], self.delta_z[t], 2 * self.unit_count
        delta_gates, delta_z_g = delta_z[:split], delta_z[split:]
        delta_z_g *= delta_h
        delta_product = self.delta_product[t] = delta_z_g if self.is_reset_after else self.W_hg.T.dot(delta_z_g)
        delta_gates *= np.concatenate((delta_product, delta_h))
        delta_reset = delta_product * self.r[t]
        through_candidate = self.W_hg.T.dot(delta_reset) if self.is_reset_after else delta_reset
        return (delta_h * self.u[t] + self.W_gates.T.dot(delta_gates) + through_candidate,)

    def compute_deltas(self) -> States:
        gates = {
            "r": self.delta_product * self.reset,
            "u": self.delta_h * (self.h[:-1] - self.g),
            "g": self.delta_h * (1 - self.u),
        }
        return gates | dict(zip(_Z, self.split_gates(self.delta_z), strict=True))

    def compute_recurrent_grads(self, delta_z: Array) -> tuple[Array, States]:
        h, r, split = flatten_time_and_batch(self.h[:-1]), flatten_time_and_batch(self.r), 2 * self.unit_count
        gates, delta_z_g = delta_z[:split] @ h.T, delta_z[split:]
        if not self.is_reset_after:
            return np.concatenate((gates, delta_z_g @ (r * h).T)), {}
        delta_reset = delta_z_g * r
        return np.concatenate((gates, delta_reset @ h.T)), {"b_hg": delta_reset.sum(axis=1)}


class Gru(RecurrentLayer):
    """Gated recurrent unit: hₜ = u ⊙ hₜ₋₁ + (1 − u) ⊙ g. PyTorch and Keras reset "after"; most textbooks, "before"."""

    type: Literal["gru"]
    reset: Literal["before", "after"] = Field("before", title="Reset gate position")

    gates: ClassVar[dict[str, LocalizedMessage]] = {
        "r": create_message("reset gate"),
        "u": create_message("update gate"),
        "g": CANDIDATE,
    }

    def get_bias_initializers(self) -> dict[str, Initializer]:
        return super().get_bias_initializers() | ({"b_hg": ZEROS} if self.reset == "after" else {})

    def describe_step_tensors(self) -> StepTensors:
        tensors: StepTensors = {f"z_{gate}": describe_preactivation(self.gates[gate]) for gate in "ru"}
        tensors |= {gate: ("gate", self.gates[gate], "sigmoid") for gate in "ru"}
        tensors |= {"z_g": describe_preactivation(CANDIDATE), "g": ("candidate", CANDIDATE, "tanh")}
        return tensors | {"h": ("state", HIDDEN_STATE, None)}

    def create_cell(self, unrolled: UnrolledRnn, tape: Tape, z: Array, W_h: Array, states: States) -> RecurrentCell:
        is_reset_after = self.reset == "after"
        return GruCell(
            z,
            W_h,
            states,
            is_reset_after,
            tape.get_param(unrolled["b_hg"])[:, None] if is_reset_after and self.bias else 0.0,
        )

    def create_step_rules(self, unrolled: UnrolledRnn, arrays: Arrays) -> Iterator[Term]:
        u, g, h = unrolled["u"], unrolled["g"], unrolled["h"]
        for gate in "ru":
            yield from create_recurrent_matrix_rules(unrolled, gate)
            yield from SIGMOID.create_rules(unrolled[f"z_{gate}"], unrolled[gate], arrays)
        yield from self._create_reset_rules(unrolled)
        yield from TANH.create_rules(unrolled["z_g"], g, arrays)
        complement = Function("(1 - #1)", lambda u: 1 - u, (u[...],))
        yield h.value.create_term(
            create_message("Update gate times the previous state"), u[...], get_previous_state(unrolled, "h")
        )
        yield h.value.create_term(create_message("(1 − update gate) times the candidate"), complement, g[...])
        difference = Function("(#1 - #2)", np.subtract, (get_previous_state(unrolled, "h"), g[...]))
        yield u.delta.create_term(create_message("Through the hidden state"), h.delta[...], difference)
        yield g.delta.create_term(create_message("Through the hidden state"), h.delta[...], complement)

    def _create_reset_rules(self, unrolled: UnrolledRnn) -> Iterator[Term]:
        r, z_g, W = unrolled["r"], unrolled["z_g"], unrolled["W_hg"]
        is_reset_after = self.reset == "after"
        forward_label, backward_label = (
            create_message("From the previous state, through the reset gate"),
            create_message("Through the candidate"),
        )
        yield z_g.value.create_term(
            forward_label, W[UNIT, K], r[..., UNIT if is_reset_after else K], get_previous_state(unrolled, "h", K)
        )
        label = create_message("δ times the previous state")
        yield W.grad.create_term(
            label, z_g.delta[..., OUT], r[..., OUT if is_reset_after else IN], get_previous_state(unrolled, "h", IN)
        )
        if not is_reset_after:
            yield r.delta.create_term(backward_label, W[K, UNIT], z_g.delta[..., K], get_previous_state(unrolled, "h"))
            return
        yield r.delta.create_term(backward_label, z_g.delta[...], W[UNIT, K], get_previous_state(unrolled, "h", K))
        if self.bias:
            b = unrolled["b_hg"]
            yield z_g.value.create_term(create_message("The bias, through the reset gate"), r[...], b[UNIT])
            yield r.delta.create_term(create_message("Through the candidate's bias"), z_g.delta[...], b[UNIT])
            yield b.grad.create_term(create_message("δ of its unit"), z_g.delta[..., OUT], r[..., OUT])

    def create_carry_terms(self, unrolled: UnrolledRnn, time_step: Index) -> Iterator[CarryTerm]:
        direct_factors = (unrolled["h"].delta[BATCH, time_step, UNIT], unrolled["u"][BATCH, time_step, UNIT])
        yield "h", create_message("From the next state directly, times the update gate"), direct_factors
        yield create_gate_carry_term(unrolled, "r", time_step)
        yield create_gate_carry_term(unrolled, "u", time_step)
        state, label, factors = create_gate_carry_term(unrolled, "g", time_step)
        yield state, label, (*factors, unrolled["r"][BATCH, time_step, K if self.reset == "after" else UNIT])

    def compute_jacobian_paths(self, step: StepJacobianInputs) -> Iterator[JacobianPath]:
        """Yield the terms of ∂hₜ/∂hₜ₋₁: the direct path through u, and one through each gate's weights."""
        yield JacobianPath("direct", DIRECT, step.deltas["h"] * step.values["u"])
        for name, gate in (("update_gate", "u"), ("reset_gate", "r")):
            yield JacobianPath(name, self.gates[gate], step.deltas[f"z_{gate}"] @ step.params[f"W_h{gate}"])
        delta, r, W = step.deltas["z_g"], step.values["r"], step.params["W_hg"]
        yield JacobianPath("candidate", CANDIDATE, (delta * r) @ W if self.reset == "after" else (delta @ W) * r)

    def get_equations(self) -> tuple[str, str]:
        return (
            r"h_t = u_t \odot h_{t-1} + (1 - u_t) \odot g_t",
            r"\delta h_t = \delta a_t + u_{t+1} \odot \delta h_{t+1} + \ldots",
        )
