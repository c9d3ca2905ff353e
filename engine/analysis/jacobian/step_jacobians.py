"""Each time step's ∂sₜ/∂sₜ₋₁, from the layer's own backward pass.

Backpropagating δsₜ = the j-th unit vector through one time step gives row j of the Jacobian. So a batch of one-step
sequences, with a sample for each row of each time step, gives many Jacobians in a single pass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...common.context import ExecutionContext
from ...common.limits import Limits
from ...common.shapes import SEQUENCES, Array, Shape
from ...graph.plan import Plan
from ...graph.tape import Tape
from ...layers.recurrent.cell import JacobianPath, StepJacobianInputs
from ...layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ..checks import MAX_CHUNK_ELEMENT_COUNT


class JacobianChunk(NamedTuple):
    """Consecutive time steps, the latest first. `jacobians` is (step, state, state)."""

    jacobians: Array
    paths: list[JacobianPath]
    previous_values: dict[str, Array]
    """The previous time step's tensors by name, as (step, 1, unit)."""


def list_time_steps(rnn: UnrolledRnn, sample: int) -> list[int]:
    """Return the unpadded time steps of `sample`, in the processing order of `rnn`."""
    return list(range(rnn.shape.lengths[sample]))[:: -1 if rnn.reverse else 1]


def iterate_jacobian_chunks(
    rnn: UnrolledRnn, tape: Tape, sample: int, context: ExecutionContext
) -> Iterator[JacobianChunk]:
    """Yield the Jacobians of `sample` from the last time step to the second, in at least one (possibly empty) chunk."""
    layer, times = rnn.layer, list_time_steps(rnn, sample)[::-1]
    state_size = layer.units * len(layer.state_names)
    elements_per_step = state_size * (
        rnn.x.shape.feature_count + layer.units * (len(layer.describe_step_tensors()) + 3)
    )
    chunk_size = max(MAX_CHUNK_ELEMENT_COUNT // elements_per_step, 1)
    if len(times) == 1:  # no time step has a predecessor: compute one chunk for its shapes, and empty it
        jacobians, paths, previous_values = _compute_chunk(rnn, tape, sample, times, times, context.limits)
        paths = [path._replace(matrices=path.matrices[:0]) for path in paths]
        yield JacobianChunk(jacobians[:0], paths, {name: values[:0] for name, values in previous_values.items()})
    for start in range(0, len(times) - 1, chunk_size):
        context.check_cancellation()
        span = times[start : start + chunk_size + 1]
        yield _compute_chunk(rnn, tape, sample, span[:-1], span[1:], context.limits)


def _compute_chunk(
    rnn: UnrolledRnn, tape: Tape, sample: int, times: list[int], previous_times: list[int], limits: Limits
) -> JacobianChunk:
    layer, units, step_count = rnn.layer, rnn.layer.units, len(times)
    state_size = units * len(layer.state_names)
    single_step = _create_single_step_rnn(rnn, step_count * state_size, limits)
    params = {
        name: tape.get_param(rnn[name]) for name, tensor in single_step.node.tensors.items() if tensor.is_parameter
    }
    scratch_tape = Tape({single_step[name].name: value for name, value in params.items()}, tape.seed, tape.step_index)

    def get_recorded_values(time_steps: list[int]) -> dict[str, Array]:
        return {name: tape.values[rnn[name].name][sample, time_steps, None] for name in layer.describe_step_tensors()}

    previous_values, x = get_recorded_values(previous_times), tape.values[rnn.x.name][sample, times, None]
    initial = {name: previous_values[name][:, 0].repeat(state_size, axis=0) for name in layer.state_names}
    _, _, backward_fn = single_step.run(scratch_tape, x.repeat(state_size, axis=0), initial)
    unit_vectors = np.split(np.tile(np.eye(state_size), (step_count, 1)), len(layer.state_names), axis=1)
    _, rows = backward_fn(None, dict(zip(layer.state_names, unit_vectors, strict=True)))
    jacobians = np.concatenate([rows[name] for name in layer.state_names], axis=1)
    deltas = {
        name: scratch_tape.deltas[single_step[name].name].reshape(step_count, state_size, units)[:, -units:]
        for name in layer.describe_step_tensors()
    }
    paths = layer.compute_jacobian_paths(
        StepJacobianInputs(params, previous_values, get_recorded_values(times), deltas)
    )
    return JacobianChunk(jacobians.reshape(step_count, state_size, state_size), list(paths), previous_values)


def _create_single_step_rnn(rnn: UnrolledRnn, batch_size: int, limits: Limits) -> UnrolledRnn:
    layer = rnn.layer.model_copy(update={"bidirectional": False, "initial_state": None, "truncate": None})
    shape = Shape(SEQUENCES, (batch_size, 1, rnn.x.shape.feature_count), (1,) * batch_size)
    return get_unrolled_rnns(Plan([layer], shape, limits=limits).layers[0])[0]
