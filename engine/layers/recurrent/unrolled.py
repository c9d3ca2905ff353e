"""The loop over time steps for all recurrent cells, with padding, direction and truncated BPTT."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ...common.freezing import Freezable
from ...common.messages import LocalizedMessage, create_message
from ...common.schema_types import Count
from ...common.shapes import SEQUENCES, Array, Mask
from ...graph.plan import LOOP_ITERATION_COST, Node
from ...graph.tape import Tape
from ...nn.initializers import ZEROS, Initializer, InitScheme, create_weight_initializer
from ...rules.expressions import Arrays, Tensor, Term
from ...rules.index import Index
from ..base import Gain, WeightedLayer
from .cell import (
    CarryTerm,
    JacobianPath,
    RecurrentCell,
    StepJacobianInputs,
    StepTensors,
    concatenate_arrays,
    flatten_time_and_batch,
)

type States = dict[str, Array]
"""Each state by name: (batch, unit)."""

type UnrolledBackward = Callable[[Array | None, States], tuple[Array, States]]
"""Maps the δ of h at all time steps and of the final states to the δ of the input and of the initial states."""

_FAMILY_TITLES = {
    "W_x": create_message("input weights"),
    "W_h": create_message("recurrent weights"),
    "b": create_message("bias"),
}
_INITIAL_STATE_TITLES = {"h": create_message("initial hidden state"), "c": create_message("initial cell state")}


class UnrollableLayer(WeightedLayer):
    """The settings and the cell that `UnrolledRnn` needs from a recurrent layer."""

    units: Count = Field(title="Units", examples=[4])
    output: Literal["sequence", "last"] = Field("sequence", title="Output")
    bidirectional: bool = Field(False, title="Bidirectional")
    truncate: Count | None = Field(None, title="Truncation length")
    bias: bool = Field(True, title="Bias")
    recurrent_init: InitScheme = Field("auto", title="Initial recurrent weights")
    recurrent_gain: Gain = Field(1.0, title="Recurrent gain")

    accepted_layouts = (SEQUENCES,)
    gates: ClassVar[dict[str, LocalizedMessage]]
    """Each gate's letter and title, in the order in which the cell stacks them."""
    state_names: ClassVar[tuple[str, ...]] = ("h",)

    @abstractmethod
    def describe_step_tensors(self) -> StepTensors:
        """Return the tensors that one time step writes."""

    @abstractmethod
    def create_cell(self, unrolled: UnrolledRnn, tape: Tape, z: Array, W_h: Array, states: States) -> RecurrentCell:
        """Return one pass's cell. `z` is W_x·x + b (time, gate × unit, batch), and `W_h` is (gate × unit, unit)."""

    @abstractmethod
    def create_step_rules(self, unrolled: UnrolledRnn, arrays: Arrays) -> Iterator[Term]:
        """Yield the terms within one time step, except those of W_x·x + b."""

    @abstractmethod
    def create_carry_terms(self, unrolled: UnrolledRnn, time_step: Index) -> Iterator[CarryTerm]:
        """Yield the terms that `time_step` adds to the δ of the states that it read."""

    def compute_jacobian_paths(self, step: StepJacobianInputs) -> Iterator[JacobianPath]:
        """Yield a gated cell's additive terms of the state-to-state Jacobian at `step`, the direct path first."""
        return iter(())

    def list_family_names(self, name: str) -> list[str]:
        """Return each gate's member of the family `name`: W_xi, W_xf, … for "W_x"; z_i, z_f, … for "z"."""
        return [name + ("_" if gate and "_" not in name else "") + gate for gate in self.gates]

    def get_bias_initializers(self) -> dict[str, Initializer]:
        """Return the initializer of each bias, by parameter name."""
        return dict.fromkeys(self.list_family_names("b"), ZEROS)


class UnrolledRnn(Freezable):
    """The cell of `layer` unrolled over the sequences `x`. `unrolled["W_h"]` is its tensor of that name.

    The constructor declares its tensors on `node`, with the prefix `part`. The initial states are constants unless
    `is_decoder`, in which case an encoder computes them.
    """

    def __init__(
        self,
        node: Node,
        layer: UnrollableLayer,
        x: Tensor,
        part: str = "",
        reverse: bool = False,
        is_decoder: bool = False,
    ) -> None:
        self.node, self.layer, self.x, self.reverse = node, layer, x, reverse
        self.name = f"{node.name}.{part}" if part else node.name
        self.prefix = f"{part}." if part else ""
        self.shape = x.shape.with_feature_count(layer.units)
        self._families: dict[str, list[Tensor]] = {}
        """The parameters that are stacked, in the order of the gates."""
        self._declare_tensors(is_decoder)
        node.components.append(self)

    def __getitem__(self, name: str) -> Tensor:
        return self.node.tensors[self.prefix + name]

    def _declare_tensors(self, is_decoder: bool) -> None:
        layer, node, units, input_count = self.layer, self.node, self.layer.units, self.x.shape.feature_count
        activation = layer.output_activation or "linear"
        matrices = {
            "W_x": (input_count, create_weight_initializer(layer.init, layer.gain, activation)),
            "W_h": (units, create_weight_initializer(layer.recurrent_init, layer.recurrent_gain, activation)),
        }
        for family, (width, initializer) in matrices.items():
            for name in layer.list_family_names(family):
                self._declare_parameter(name, family, (units, width), initializer)
        for name, initializer in layer.get_bias_initializers().items() if layer.bias else ():
            self._declare_parameter(name, "b", (units,), initializer)
        for state in layer.state_names:
            shape = self.shape.to_vector_shape(units)
            node.declare_tensor(
                f"{self.prefix}{state}0",
                shape,
                "initial_state",
                _INITIAL_STATE_TITLES[state],
                f"{state}_0",
                is_constant=not is_decoder,
            )
        for name, (role, title, activation_name) in layer.describe_step_tensors().items():
            node.declare_tensor(
                self.prefix + name,
                self.shape,
                role,
                title,
                activation=activation_name,
                unrolled_name=self.name,
                reverse=self.reverse,
            )
        gate_count = len(layer.gates)
        node.add_cost(
            gate_count * self.shape.element_count * (input_count + units) + LOOP_ITERATION_COST * self.shape.sizes[1]
        )

    def _declare_parameter(self, name: str, family: str, sizes: tuple[int, ...], initializer: Initializer) -> None:
        axes = ("out", "in")[: len(sizes)]
        parameter = self.node.declare_parameter(
            self.prefix + name, axes, sizes, initializer, _FAMILY_TITLES[family], family=family
        )
        stacked = self._families.setdefault(family, [])
        if len(stacked) < len(self.layer.gates):  # an additional bias, such as b_hg, is not stacked
            stacked.append(parameter)

    def run(self, tape: Tape, x: Array, initial: States) -> tuple[Array, States, UnrolledBackward]:
        """Run on `x` (batch, time, unit) from the `initial` states.

        Return h (batch, time, unit), the final states and the backward function.
        """
        layer, (batch_size, time_step_count, units) = self.layer, self.shape.sizes
        W_x, W_h = self._stack_parameters(tape, "W_x"), self._stack_parameters(tape, "W_h")
        x = self._to_loop_layout(x)
        z = W_x @ x.mT if batch_size > 1 else (x[:, 0] @ W_x.T)[..., None]  # all time steps at once
        if layer.bias:
            z += self._stack_parameters(tape, "b")[:, None]
        states = {name: np.empty((time_step_count + 1, units, batch_size)) for name in layer.state_names}
        for name, state in states.items():
            state[0] = tape.record_value(self[f"{name}0"], initial[name]).T
        cell = layer.create_cell(self, tape, z, W_h, states)
        self._install_perturbation_hook(tape, cell)

        for t in range(time_step_count):
            cell.forward_step(t)

        # Padding comes last in the loop in both directions, so no valid time step has read it and it can be zeroed now.
        is_padded = self.shape.is_padded
        for name, array in cell.values.items():
            if is_padded:
                np.copyto(array, 0.0, where=~self.shape.valid_mask.transpose(1, 2, 0))
            tape.values[self[name].name] = self._from_loop_layout(array)
        final_indices = (np.array(self.shape.lengths), np.arange(batch_size)) if is_padded else time_step_count

        def backward(delta_h: Array | None, delta_final: States) -> tuple[Array, States]:
            state_deltas = {name: np.zeros(state.shape) for name, state in states.items()}
            if delta_h is not None:
                state_deltas["h"][1:] = self._to_loop_layout(delta_h).mT
            for name, delta in delta_final.items():
                state_deltas[name].mT[final_indices] += delta
            self._backpropagate_through_time(cell, state_deltas, tape.exact_deltas.get(f"{self.name}.z"))
            for name, delta in (
                cell.compute_deltas() | {name: total[1:] for name, total in state_deltas.items()}
            ).items():
                tape.deltas[self[name].name] = self.shape.mask_padding(self._from_loop_layout(delta))
            delta_z = flatten_time_and_batch(cell.delta_z)
            self._record_grads(tape, cell, delta_z, x)
            delta_x = (W_x.T @ delta_z).reshape(-1, time_step_count, batch_size).swapaxes(0, 1)
            delta_initial = {
                name: tape.record_delta(self[f"{name}0"], delta[0].T) for name, delta in state_deltas.items()
            }
            return self._from_loop_layout(delta_x), delta_initial

        return tape.values[self["h"].name], {name: state.mT[final_indices] for name, state in states.items()}, backward

    def _backpropagate_through_time(
        self, cell: RecurrentCell, state_deltas: States, loss_delta_z: Array | None
    ) -> None:
        """Accumulate into `state_deltas`. `loss_delta_z` (batch, time, unit) replaces the output's term of δz."""
        cell.loss_delta_z, output_delta = None, None
        if loss_delta_z is not None:
            # The output's δ may be ∞, so it is added to δh only after the loop.
            cell.loss_delta_z = self._to_loop_layout(loss_delta_z).mT
            output_delta, state_deltas["h"] = state_deltas["h"], np.zeros_like(state_deltas["h"])
        cell.prepare_backward(state_deltas)
        totals, carry_mask = list(state_deltas.values()), self._create_carry_mask()
        for t in reversed(range(self.shape.sizes[1])):
            for state, carry in enumerate(cell.backward_step(t)):
                row = totals[state][t]
                row += carry if carry_mask is None else np.where(carry_mask[t], carry, 0.0)
        if output_delta is not None:
            state_deltas["h"] += output_delta

    def _record_grads(self, tape: Tape, cell: RecurrentCell, delta_z: Array, x: Array) -> None:
        """The weights are shared, so each gradient is a sum over time steps and samples: one product after the loop."""
        grad_W_h, extra_grads = cell.compute_recurrent_grads(delta_z)
        stacked, units = {"W_x": delta_z @ x.reshape(-1, x.shape[2]), "W_h": grad_W_h}, self.layer.units
        if self.layer.bias:
            stacked["b"] = delta_z.sum(axis=1)
            for name, grad in extra_grads.items():
                tape.record_grad(self[name], grad)
        for family, grad in stacked.items():
            for gate, parameter in enumerate(self._families[family]):
                tape.record_grad(parameter, grad[gate * units : (gate + 1) * units])

    def _stack_parameters(self, tape: Tape, family: str) -> Array:
        return concatenate_arrays([tape.get_param(parameter) for parameter in self._families[family]], axis=0)

    def _reorder_time_steps(self, array: Array) -> Array:
        """Return `array` (batch, time, …) with each sample's valid time steps in loop order. Its own inverse."""
        if not self.reverse:
            return array
        if not self.shape.is_padded:
            return array[:, ::-1]
        time, lengths = np.arange(array.shape[1]), np.array(self.shape.lengths)[:, None]
        return array[np.arange(len(array))[:, None], np.where(time < lengths, lengths - 1 - time, time)]

    def _to_loop_layout(self, array: Array) -> Array:
        """Convert (batch, time, unit) to (time, batch, unit) in loop order."""
        return self._reorder_time_steps(array).swapaxes(0, 1)

    def _from_loop_layout(self, array: Array) -> Array:
        """Convert the cell's (time, unit, batch) in loop order to (batch, time, unit)."""
        return self._reorder_time_steps(array.transpose(2, 0, 1))

    def _create_carry_mask(self) -> Mask | None:
        """Return whether δ passes from each iteration to the previous one (time, batch), or None without truncation."""
        if self.layer.truncate is None:
            return None
        batch_size, time_step_count, _ = self.shape.sizes
        blocks = self._reorder_time_steps(np.tile(np.arange(time_step_count) // self.layer.truncate, (batch_size, 1))).T
        return np.asarray(np.diff(blocks, axis=0, prepend=blocks[:1]) == 0)

    def _install_perturbation_hook(self, tape: Tape, cell: RecurrentCell) -> None:
        perturbation = tape.perturbation
        if perturbation is None or perturbation.tensor.unrolled_name != self.name:
            return
        name, (sample, time, unit) = perturbation.tensor.name.rpartition(".")[2], perturbation.index
        iteration = self.shape.lengths[sample] - 1 - time if self.reverse else time

        def apply_perturbation(t: int, *names: str) -> None:
            if t == iteration and name in names:
                cell.values[name][t, unit, sample] += perturbation.amount

        cell.on_write = apply_perturbation


def get_unrolled_rnns(node: Node) -> list[UnrolledRnn]:
    """Return the directions of a recurrent `node`, or its encoder and decoder. Other layers have none."""
    return [component for component in node.components if isinstance(component, UnrolledRnn)]
