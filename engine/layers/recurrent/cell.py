"""One time step of a recurrent layer, forward and backward. `unrolled.py` has the loop that calls it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...common.messages import LocalizedMessage
from ...common.shapes import Array
from ...rules.expressions import Factor, Role

type StepTensors = dict[str, tuple[Role, LocalizedMessage, str | None]]
"""The role, title and activation function of each tensor that a time step writes, by name and in order."""

type CarryTerm = tuple[str, LocalizedMessage, tuple[Factor, ...]]
"""A term of the δ of a state that a time step read: the state's name, a label and the factors."""


class StepJacobianInputs(NamedTuple):
    """Time steps backpropagated from each basis vector of the last state (c, or else h). Keys are short names."""

    params: dict[str, Array]
    previous_values: dict[str, Array]
    values: dict[str, Array]
    """(time step, 1, unit), like `previous_values`, which the preceding time step wrote."""
    deltas: dict[str, Array]
    """(time step, basis vector, unit)."""


class JacobianPath(NamedTuple):
    """One additive term of the state-to-state Jacobian, with a matrix for each time step."""

    name: str
    title: LocalizedMessage
    matrices: Array


class RecurrentCell(ABC):
    """The arrays of one unrolled RNN, each with the axes (time, unit, batch).

    `h[t]` thus has a column for each sample, and the code reads W_h @ h as in textbooks. The gates' rows are stacked in
    `z` and `W_h`, so that one matrix product computes all gates. A state has one more row than there are time steps:
    step t reads row t and writes row t + 1.
    """

    def __init__(self, z: Array, W_h: Array, states: dict[str, Array]) -> None:
        self.z = z
        """W_x·x + b for all time steps. Each time step adds its recurrent term."""
        self.W_h = W_h
        self.unit_count = W_h.shape[1]
        self.states = states
        self.h = states["h"]
        self.values = {name: state[1:] for name, state in states.items()}
        """Each tensor by name, with a row for each time step."""
        self.on_write: Callable[..., None] = lambda t, *names: None
        """Called after time step t has written the tensors `names`, so that a finite difference can perturb one."""

    @abstractmethod
    def forward_step(self, t: int) -> None:
        """Compute the tensors of time step `t` from the states' row `t`, and write their row `t` + 1."""

    @abstractmethod
    def prepare_backward(self, state_deltas: dict[str, Array]) -> None:
        """Precompute the factors that do not depend on δ. `state_deltas` are (time + 1, unit, batch), by state name."""

    @abstractmethod
    def backward_step(self, t: int) -> tuple[Array, ...]:
        """Fill `delta_z[t]` from the δ of the states that step `t` wrote. Return the δ of the states that it read."""

    @abstractmethod
    def compute_deltas(self) -> dict[str, Array]:
        """Return the δ (time, unit, batch) of each tensor except the states, after the backward loop."""

    delta_z: Array
    loss_delta_z: Array | None = None
    """The loss's direct term of δz, if a cross-entropy supplies it. Only an rnn's z can be logits."""

    def compute_recurrent_grads(self, delta_z: Array) -> tuple[Array, dict[str, Array]]:
        """Return the gradients of the stacked W_h and of any cell-specific parameters, by name.

        `delta_z` is (gate × unit, time × batch).
        """
        return delta_z @ flatten_time_and_batch(self.h[:-1]).T, {}

    def split_gates(self, stacked: Array) -> list[Array]:
        """Return a view (time, unit, batch) of each gate's rows in `stacked` (time, gate × unit, batch)."""
        return [stacked[:, start : start + self.unit_count] for start in range(0, stacked.shape[1], self.unit_count)]


def concatenate_arrays(arrays: list[Array], axis: int) -> Array:
    """Concatenate `arrays` along `axis`, without copying a single array."""
    return np.concatenate(arrays, axis) if len(arrays) > 1 else arrays[0]


def flatten_time_and_batch(array: Array) -> Array:
    """Reshape `array` from (time, unit, batch) to (unit, time × batch)."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)
