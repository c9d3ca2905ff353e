"""The vanilla (Elman) recurrent layer."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ...common.messages import LocalizedMessage, create_message
from ...common.shapes import Array, Integers
from ...graph.plan import Node, Values
from ...graph.tape import Tape
from ...nn.activations import ACTIVATIONS, SOFTMAX, ActivationName, ElementwiseActivation
from ...rules import expressions
from ...rules.expressions import Arrays, Tensor, Term
from ...rules.index import BATCH, TIME, UNIT, Index, get_index_variable
from ..base import WEIGHTED_INPUT
from .base import HIDDEN_STATE, RecurrentLayer
from .cell import CarryTerm, RecurrentCell, StepTensors
from .rules import create_gate_carry_term, create_recurrent_matrix_rules, get_boundary_step, get_next_step
from .unrolled import States, UnrolledRnn, get_unrolled_rnns


def _softmax(z: Array, out: Array) -> None:
    out[:] = SOFTMAX.forward(z, 0)


class RnnCell(RecurrentCell):
    """zₜ = W_x·xₜ + W_h·hₜ₋₁ + b, hₜ = φ(zₜ)."""

    def __init__(self, z: Array, W_h: Array, states: States, activation: str) -> None:
        super().__init__(z, W_h, states)
        self.phi = ACTIVATIONS[activation]
        self.function = self.phi.function if isinstance(self.phi, ElementwiseActivation) else _softmax
        self.values["z"] = z

    def forward_step(self, t: int) -> None:
        z = self.z[t]
        z += self.W_h.dot(self.h[t])
        self.on_write(t, "z")
        self.function(z, self.h[t + 1])
        self.on_write(t, "h")

    def prepare_backward(self, state_deltas: States) -> None:
        self.delta_h, self.W_h_T = state_deltas["h"], self.W_h.T
        phi = self.phi
        self.delta_z = (
            phi.derivative(self.z, self.h[1:]) if isinstance(phi, ElementwiseActivation) else np.empty_like(self.z)
        )

    def backward_step(self, t: int) -> tuple[Array]:
        delta_h, delta_z = self.delta_h[t + 1], self.delta_z[t]
        if self.phi is SOFTMAX:
            delta_z[:] = SOFTMAX.backward(delta_h, self.z[t], self.h[t + 1], 0)
        else:
            delta_z *= delta_h  # δz = φ′(z) ⊙ δh
        if self.loss_delta_z is not None:
            delta_z += self.loss_delta_z[t]
        return (self.W_h_T.dot(delta_z),)

    def compute_deltas(self) -> States:
        return {"z": self.delta_z}


def _exclude_output_delta(unrolled: UnrolledRnn, term: Term) -> Term:
    """Return `term` of δz with its factor δh replaced by the next time step's part of δh, W_hᵀ·δz."""
    next_step, carry_condition = get_next_step(unrolled)
    next_unit, factors = get_index_variable("unit'"), list[expressions.Factor]()
    for factor in term.factors:
        if isinstance(factor, expressions.ElementRef) and factor.array_ref == unrolled["h"].delta:
            factors += [
                unrolled["W_h"][next_unit, factor.indices[-1]],
                unrolled["z"].delta[BATCH, next_step, next_unit],
            ]
        else:
            factors.append(factor)
    label = create_message("{what}, from the next step", what=term.label)
    return term.target.create_term(label, *factors, condition=carry_condition, tag="carry")


class Rnn(RecurrentLayer):
    """The vanilla recurrent layer: hₜ = φ(W_x·xₜ + W_h·hₜ₋₁ + b)."""

    type: Literal["rnn"]
    activation: ActivationName = Field("tanh", title="Activation")

    gates: ClassVar[dict[str, LocalizedMessage]] = {"": create_message("recurrent weights")}

    @property
    def output_activation(self) -> str | None:
        # The concatenation of two directions' softmaxes is not a probability distribution.
        return None if self.bidirectional and self.activation == "softmax" else self.activation

    def describe_step_tensors(self) -> StepTensors:
        return {"z": ("preactivation", WEIGHTED_INPUT, None), "h": ("state", HIDDEN_STATE, self.activation)}

    def create_cell(self, unrolled: UnrolledRnn, tape: Tape, z: Array, W_h: Array, states: States) -> RecurrentCell:
        return RnnCell(z, W_h, states, self.activation)

    def create_step_rules(self, unrolled: UnrolledRnn, arrays: Arrays) -> Iterator[Term]:
        yield from create_recurrent_matrix_rules(unrolled, "")
        is_saturated = self._is_saturated(unrolled.node, arrays)
        for term in ACTIVATIONS[self.activation].create_rules(unrolled["z"], unrolled["h"], arrays):
            yield _exclude_output_delta(unrolled, term) if is_saturated and term.target.kind == "delta" else term

    def create_carry_terms(self, unrolled: UnrolledRnn, time_step: Index) -> Iterator[CarryTerm]:
        yield create_gate_carry_term(unrolled, "", time_step)

    def get_logits(self, node: Node, values: Values) -> tuple[Array, None]:
        parts = [values[unrolled["z"].name][self._get_output_index(unrolled)] for unrolled in get_unrolled_rnns(node)]
        return np.concatenate(parts, axis=-1), None

    def scatter_logit_delta(self, node: Node, delta: Array) -> dict[str, Array]:
        """Map `delta`, in the output's shape, to each direction's z: (batch, time, unit) by tensor name."""
        deltas = {}
        for unrolled, part in zip(
            get_unrolled_rnns(node), np.split(delta, len(get_unrolled_rnns(node)), axis=-1), strict=True
        ):
            scattered = np.zeros(unrolled.shape.sizes)
            scattered[self._get_output_index(unrolled)] = part
            deltas[unrolled["z"].name] = unrolled.shape.mask_padding(scattered)
        return deltas

    def get_saturated_outputs(
        self, node: Node, arrays: Arrays, target: Tensor
    ) -> Iterator[tuple[UnrolledRnn, expressions.ElementRef, Index | None]]:
        """Yield each direction whose δz has a direct term from the loss, its element of `target`, and its condition."""
        for index, unrolled in enumerate(get_unrolled_rnns(node) if self._is_saturated(node, arrays) else ()):
            condition = TIME.equals(get_boundary_step(unrolled, last=True)) if self.output == "last" else None
            yield unrolled, target[..., UNIT + index * self.units], condition

    def _is_saturated(self, node: Node, arrays: Arrays) -> bool:
        if node.entropy is None:
            return False
        values = {unrolled["z"].name: arrays[unrolled["z"].value.address] for unrolled in get_unrolled_rnns(node)}
        return node.entropy.is_saturated(self.get_logits(node, values)[0])

    def _get_output_index(self, unrolled: UnrolledRnn) -> tuple[Integers | int, ...]:
        """Return the index that selects the output's time steps from a (batch, time, unit) array."""
        if self.output != "last":
            return ()
        return np.arange(unrolled.shape.batch_size), 0 if unrolled.reverse else np.array(unrolled.shape.lengths) - 1

    def get_equations(self) -> tuple[str, str]:
        z = "W_x x_t + W_h h_{t-1}" + (" + b" if self.bias else "")
        return (
            f"h_t = {ACTIVATIONS[self.activation].format_latex(z)}",
            r"\delta h_t = \delta a_t + W_h^\top \delta z_{t+1}",
        )
