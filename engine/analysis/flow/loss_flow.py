"""δₜ,ₖ, the gradient of the loss at time step t with respect to time step k: a backward pass from one loss term."""

import math
from dataclasses import dataclass, field

import numpy as np

from ...common.errors import ErrorCode, RefusalError
from ...common.messages import create_message
from ...common.norms import compute_norms
from ...common.schema_types import FloatArray
from ...common.shapes import Array, Shape
from ...execution.prepared_step import PreparedStep, ignore_float_errors
from ...graph.plan import Plan
from ...graph.tape import Tape
from ...layers.base import run_chain
from ...request.editor import RequestEditor
from ...rules.expressions import Tensor
from ..checks import MAX_CHUNK_ELEMENT_COUNT, check_sample_index, check_work_limit

_COST_PER_ELEMENT = 40
"""Computing one element of δ costs about this many multiplications of a matrix product."""


@dataclass(frozen=True)
class GradientFlow:
    norms: FloatArray
    """‖∂Lₜ/∂tensor[sample, k]‖₂: a row for each t, and a column for each unpadded time step k."""
    loss_steps: list[int]
    """Each row's t. Empty where the output has no time axis: the one row is then the sample's whole loss."""


def compute_gradient_flow(
    prepared_step: PreparedStep, tensor_name: str, sample: int = 0, max_rows: int | None = None
) -> GradientFlow:
    """Return the norms of δₜ,ₖ for `sample` at `tensor_name`, in at most `max_rows` evenly spaced rows."""
    check_sample_index(prepared_step, sample)
    tensor = _get_sequence_tensor(prepared_step.plan, tensor_name)
    loss_steps = _select_loss_steps(prepared_step.plan.output.shape, sample, max_rows)
    copy_count = _choose_copy_count(prepared_step.plan, len(loss_steps))
    plan = _create_replicated_plan(prepared_step, sample, copy_count) if copy_count > 1 else prepared_step.plan
    chunk_count = math.ceil(max(len(loss_steps), 1) / copy_count)
    work = chunk_count * (2 * plan.multiplication_count + _COST_PER_ELEMENT * plan.element_count)
    hint = create_message("Set a lower max_rows, or use fewer time steps or units.")
    check_work_limit(prepared_step.context.limits, work, hint)
    with ignore_float_errors():
        backward_runner, rows = _BackwardRunner(prepared_step, plan, sample), []
        for start in range(0, chunk_count * copy_count, copy_count):
            prepared_step.context.check_cancellation()
            rows.append(backward_runner.compute_norms(tensor_name, loss_steps[start : start + copy_count]))
    return GradientFlow(np.concatenate(rows)[:, : tensor.shape.lengths[sample]], loss_steps)


def has_time_delta(tensor: Tensor) -> bool:
    """Return whether `tensor` has a δ and a time axis."""
    return tensor.has_delta and bool(tensor.shape.lengths)


@dataclass(slots=True)
class _ReplayTape(Tape):
    """Replays, for each replica, the values that its input does not determine: dropout masks and initial states."""

    recorded: dict[str, Array] = field(default_factory=dict)

    def record_value(self, tensor: Tensor, array: Array) -> Array:
        if tensor.role == "initial_state" or not tensor.has_delta:
            array = np.broadcast_to(self.recorded[tensor.name], array.shape)
        return Tape.record_value(self, tensor, array)


class _BackwardRunner:
    """One forward pass, reused for many backward passes. Each replica of the sample serves one loss step."""

    def __init__(self, prepared_step: PreparedStep, plan: Plan, sample: int) -> None:
        tape = prepared_step.forward(prepared_step.create_initial_params()).tape
        output_delta = prepared_step.objective.compute_delta(tape, tape.values[plan.output.name], prepared_step.y)
        is_replicated = plan is not prepared_step.plan
        sample_indices = [sample] * plan.input.shape.batch_size if is_replicated else slice(None)
        recorded = {name: value[sample : sample + 1] if is_replicated else value for name, value in tape.values.items()}
        decoder_input = None if prepared_step.decoder_input is None else prepared_step.decoder_input[sample_indices]
        self.tape = _ReplayTape(tape.params, tape.seed, tape.step_index, decoder_input, recorded=recorded)
        self.plan, self.first_sample = plan, 0 if is_replicated else sample
        self.output_delta = output_delta[sample]
        self.logit_deltas = {name: delta[sample] for name, delta in tape.exact_deltas.items()}
        x = self.tape.record_value(plan.input, prepared_step.x[sample_indices])
        _, self.backward_fn = run_chain(plan.layers, self.tape, x)

    def compute_norms(self, tensor_name: str, loss_steps: list[int]) -> Array:
        """Return the norms of the tensor's δ as (loss step, time step). No `loss_steps` means the whole loss."""
        sample_indices = self.first_sample + np.arange(max(len(loss_steps), 1))

        def mask_other_steps(delta: Array) -> Array:
            masked = np.zeros((self.plan.input.shape.batch_size, *delta.shape))
            if loss_steps:
                masked[sample_indices, loss_steps] = delta[loss_steps]
            else:
                masked[sample_indices] = delta
            return masked

        self.tape.exact_deltas = {logits: mask_other_steps(delta) for logits, delta in self.logit_deltas.items()}
        self.tape.record_delta(self.plan.input, self.backward_fn(mask_other_steps(self.output_delta)))
        return compute_norms(self.tape.deltas[tensor_name][sample_indices], axis=-1)


def _get_sequence_tensor(plan: Plan, name: str) -> Tensor:
    choices = [tensor.name for tensor in plan.tensors.values() if has_time_delta(tensor)]
    if not choices:
        message = create_message("This network has no time axis. Gradient flow through time needs a sequence input.")
        raise RefusalError(message, ("tensor",), ErrorCode.INCOMPATIBLE_LAYER)
    if name not in choices:
        message = create_message(
            "tensor is “{name}”, expected a tensor with a time axis and a δ: {names}",
            name=name,
            names=", ".join(choices),
        )
        raise RefusalError(message, ("tensor",), ErrorCode.UNKNOWN_NAME)
    return plan.tensors[name]


def _select_loss_steps(output: Shape, sample: int, max_rows: int | None) -> list[int]:
    """Return all unpadded time steps, or at most `max_rows` evenly spaced ones that end at the last."""
    step_count = output.lengths[sample] if output.lengths else 0
    stride = max(math.ceil(step_count / (max_rows or step_count or 1)), 1)
    return list(range((step_count - 1) % stride, step_count, stride))


def _choose_copy_count(plan: Plan, row_count: int) -> int:
    """Return 1 if a layer couples samples: then each row needs a backward pass of the whole batch."""
    if row_count <= 1 or any(node.layer.couples_samples for node in plan.nodes.values()):
        return 1
    element_count = plan.element_count + plan.working_element_count + plan.multiplication_count // 1000
    elements_per_sample = element_count / plan.input.shape.batch_size
    chunk_count = math.ceil(row_count / max(MAX_CHUNK_ELEMENT_COUNT // elements_per_sample, 1))
    return math.ceil(row_count / chunk_count)


def _create_replicated_plan(prepared_step: PreparedStep, sample: int, copy_count: int) -> Plan:
    def replicate_shape(shape: Shape) -> Shape:
        return shape._replace(sizes=(copy_count, *shape.sizes[1:]), lengths=(shape.lengths[sample],) * copy_count)

    editor, decoder_shape = RequestEditor(prepared_step.request), prepared_step.plan.decoder_shape
    for node in prepared_step.plan.nodes.values():
        # It may have a row for each sample; the replay supplies the selected one.
        editor.get_layer(node).pop("initial_state", None)
    input_shape = replicate_shape(prepared_step.plan.input.shape)
    decoder_shape = replicate_shape(decoder_shape) if decoder_shape else None
    return Plan(editor.build_request().layers, input_shape, decoder_shape, limits=prepared_step.context.limits)
