"""Long short-term memory."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ...common.errors import ErrorCode
from ...common.messages import LocalizedMessage, create_message
from ...common.shapes import Array, Shape
from ...graph.plan import Node
from ...graph.tape import Tape
from ...nn.activations import SIGMOID, TANH, sigmoid
from ...nn.initializers import Initializer
from ...rules.expressions import Arrays, Term
from ...rules.index import BATCH, UNIT, Index
from ..base import Gain
from .base import CANDIDATE, DIRECT, HIDDEN_STATE, RecurrentLayer, describe_preactivation
from .cell import CarryTerm, JacobianPath, RecurrentCell, StepJacobianInputs, StepTensors
from .rules import create_gate_carry_term, create_recurrent_matrix_rules, get_previous_state
from .unrolled import States, UnrolledRnn

_Z = ("z_i", "z_f", "z_o", "z_g")


class LstmCell(RecurrentCell):
    """The gates are stacked in the order i, f, o, g, so that one sigmoid call computes the first three."""

    def __init__(self, z: Array, W_h: Array, states: States) -> None:
        super().__init__(z, W_h, states)
        self.c = states["c"]
        self.gates, self.tanh_c = np.empty_like(z), np.empty_like(self.c[1:])
        self.i, self.f, self.o, self.g = self.split_gates(self.gates)
        self.values |= zip((*_Z, *"ifog"), self.split_gates(z) + self.split_gates(self.gates), strict=True)

    def forward_step(self, t: int) -> None:
        z, sigmoid_row_count = self.z[t], 3 * self.unit_count
        z += self.W_h.dot(self.h[t])
        self.on_write(t, *_Z)
        sigmoid(z[:sigmoid_row_count], self.gates[t, :sigmoid_row_count])
        g = np.tanh(z[sigmoid_row_count:], self.g[t])
        self.on_write(t, "i", "f", "o", "g")
        c = np.add(self.f[t] * self.c[t], self.i[t] * g, self.c[t + 1])
        self.on_write(t, "c")
        np.multiply(self.o[t], np.tanh(c, self.tanh_c[t]), self.h[t + 1])
        self.on_write(t, "h")

    def prepare_backward(self, state_deltas: States) -> None:
        self.delta_h, self.delta_c = state_deltas["h"][1:], state_deltas["c"][1:]
        self.dh_dc = self.o * (1 - self.tanh_c**2)
        # Each gate's δz is δc (for o, δh) times the factor that the gate multiplies, times its activation's derivative.
        sigmoid_row_count = 3 * self.unit_count
        self.delta_z = np.concatenate((self.g, self.c[:-1], self.tanh_c, self.i), axis=1)
        self.delta_z[:, :sigmoid_row_count] *= SIGMOID.derivative(
            self.z[:, :sigmoid_row_count], self.gates[:, :sigmoid_row_count]
        )
        self.delta_z[:, sigmoid_row_count:] *= 1 - self.g**2

    def backward_step(self, t: int) -> tuple[Array, Array]:
        delta_h, delta_c, delta_z = self.delta_h[t], self.delta_c[t], self.delta_z[t]
        delta_c += delta_h * self.dh_dc[t]
        delta_z *= np.concatenate((delta_c, delta_c, delta_h, delta_c))
        return self.W_h.T.dot(delta_z), delta_c * self.f[t]

    def compute_deltas(self) -> States:
        delta_h, delta_c = self.delta_h, self.delta_c
        gates: States = {
            "i": delta_c * self.g,
            "f": delta_c * self.c[:-1],
            "o": delta_h * self.tanh_c,
            "g": delta_c * self.i,
        }
        return gates | dict(zip(_Z, self.split_gates(self.delta_z), strict=True))


def compute_dh_dc(values: States) -> Array:
    """Return the diagonal of ∂hₜ/∂cₜ = o ⊙ (1 − tanh² c), from `values["o"]` and `values["c"]`."""
    return np.asarray(values["o"] * (1 - np.tanh(values["c"]) ** 2))


class Lstm(RecurrentLayer):
    """Long short-term memory: cₜ = f ⊙ cₜ₋₁ + i ⊙ g, hₜ = o ⊙ tanh cₜ."""

    type: Literal["lstm"]
    forget_bias: Gain = Field(0.0, title="Forget bias")

    gates: ClassVar[dict[str, LocalizedMessage]] = {
        "i": create_message("input gate"),
        "f": create_message("forget gate"),
        "o": create_message("output gate"),
        "g": CANDIDATE,
    }
    state_names = ("h", "c")

    def get_bias_initializers(self) -> dict[str, Initializer]:
        return super().get_bias_initializers() | {"b_f": Initializer("constant", self.forget_bias)}

    def declare_tensors(self, node: Node) -> Shape:
        if self.forget_bias and not self.bias:
            raise node.create_error(
                create_message("has a nonzero forget_bias, but bias is false. Enable bias, or set forget_bias to 0."),
                "forget_bias",
                code=ErrorCode.CONFLICTING_FIELDS,
            )
        return super().declare_tensors(node)

    def describe_step_tensors(self) -> StepTensors:
        tensors: StepTensors = {f"z_{gate}": describe_preactivation(title) for gate, title in self.gates.items()}
        tensors |= {gate: ("gate", self.gates[gate], "sigmoid") for gate in "ifo"}
        tensors["g"] = ("candidate", CANDIDATE, "tanh")
        return tensors | {"c": ("state", create_message("cell state"), None), "h": ("state", HIDDEN_STATE, None)}

    def create_cell(self, unrolled: UnrolledRnn, tape: Tape, z: Array, W_h: Array, states: States) -> RecurrentCell:
        return LstmCell(z, W_h, states)

    def create_step_rules(self, unrolled: UnrolledRnn, arrays: Arrays) -> Iterator[Term]:
        for gate in self.gates:
            yield from create_recurrent_matrix_rules(unrolled, gate)
            yield from (TANH if gate == "g" else SIGMOID).create_rules(unrolled[f"z_{gate}"], unrolled[gate], arrays)
        i, f, o, g, c, h = (unrolled[name] for name in "ifogch")
        yield c.value.create_term(
            create_message("Forget gate times the previous cell state"), f[...], get_previous_state(unrolled, "c")
        )
        yield c.value.create_term(create_message("Input gate times the candidate"), i[...], g[...])
        yield h.value.create_term(
            create_message("Output gate times tanh of the cell state"), o[...], TANH.create_factor(c[...])
        )
        yield c.delta.create_term(
            create_message("From this step's hidden state"), h.delta[...], o[...], TANH.create_derivative_factor(c[...])
        )
        yield o.delta.create_term(create_message("Through the hidden state"), h.delta[...], TANH.create_factor(c[...]))
        yield f.delta.create_term(
            create_message("Through the cell state"), c.delta[...], get_previous_state(unrolled, "c")
        )
        yield i.delta.create_term(create_message("Through the cell state"), c.delta[...], g[...])
        yield g.delta.create_term(create_message("Through the cell state"), c.delta[...], i[...])

    def create_carry_terms(self, unrolled: UnrolledRnn, time_step: Index) -> Iterator[CarryTerm]:
        direct_factors = (unrolled["c"].delta[BATCH, time_step, UNIT], unrolled["f"][BATCH, time_step, UNIT])
        yield "c", create_message("From the next cell state, through the forget gate"), direct_factors
        for gate in self.gates:
            yield create_gate_carry_term(unrolled, gate, time_step)

    def compute_jacobian_paths(self, step: StepJacobianInputs) -> Iterator[JacobianPath]:
        """Yield the terms of ∂cₜ/∂cₜ₋₁: the direct path, and through hₜ₋₁ = oₜ₋₁ ⊙ tanh cₜ₋₁ into f, i and g."""
        yield JacobianPath("direct", DIRECT, step.deltas["c"] * step.values["f"])
        dh_dc = compute_dh_dc(step.previous_values)
        for name, gate in (("forget_gate", "f"), ("input_gate", "i"), ("candidate", "g")):
            yield JacobianPath(name, self.gates[gate], step.deltas[f"z_{gate}"] @ step.params[f"W_h{gate}"] * dh_dc)

    def get_equations(self) -> tuple[str, str]:
        return (
            r"c_t = f_t \odot c_{t-1} + i_t \odot g_t",
            r"\delta c_t = f_{t+1} \odot \delta c_{t+1} + o_t \odot \tanh'(c_t) \odot \delta h_t",
        )
