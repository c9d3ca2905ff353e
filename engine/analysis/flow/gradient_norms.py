"""The gradient norm of each layer and of each time step."""

import math
from dataclasses import dataclass

from ...common.norms import compute_norm, compute_norms
from ...common.schema_types import FloatArray, NullableFloat
from ...execution.prepared_step import ignore_float_errors
from ...execution.trace import Trace
from ...graph.plan import Plan
from ...layers.recurrent.unrolled import get_unrolled_rnns
from ...rules.expressions import Tensor
from ..checks import check_sample_index
from .loss_flow import has_time_delta


@dataclass(frozen=True)
class LayerGradientNorm:
    layer: str
    tensor: str
    delta: NullableFloat
    """‖∂L/∂tensor‖₂ over the whole batch."""


@dataclass(frozen=True)
class TimeStepGradientNorms:
    tensor: str
    deltas: FloatArray
    """‖∂L/∂tensor[sample, k]‖₂ for each unpadded time step k."""
    tokens: list[str] | None
    main: bool
    """Whether the tensor represents its layer: a recurrent state, or another layer's δ."""


@dataclass(frozen=True)
class GradientNorms:
    layers: list[LayerGradientNorm]
    steps: list[TimeStepGradientNorms]
    """Every tensor that `/api/flow` takes."""
    source: str | None
    """The tensor of `steps` that best shows the range of the dependencies in time."""
    recurrent: list[str]
    """Every layer that `/api/jacobian` takes."""
    parameter_count: int
    update: NullableFloat
    """‖θ after the step − θ‖₂ over all parameters."""
    loss: NullableFloat
    loss_after: NullableFloat


def compute_gradient_norms(trace: Trace, sample: int = 0) -> GradientNorms:
    """Return the norms of δ by layer, over the batch, and by time step, for `sample`."""
    check_sample_index(trace.prepared_step, sample)
    plan, deltas, labels = trace.plan, trace.tape.deltas, trace.prepared_step.labels
    delta_tensors = [node.delta_tensor for node in plan.nodes.values() if not node.branches]
    sequence_tensors = [tensor for tensor in plan.tensors.values() if has_time_delta(tensor)]
    source = _select_source_tensor(plan, sequence_tensors)
    primary_tensors = {tensor for tensor in delta_tensors if tensor.unrolled_name is None} | {source}
    with ignore_float_errors():
        update_norms = [
            compute_norm(trace[theta.updated.address] - trace[theta.value.address])
            for theta in plan.parameters.values()
        ]
    layer_norms = [LayerGradientNorm(each.layer, each.name, compute_norm(deltas[each.name])) for each in delta_tensors]
    time_step_norms = []
    for tensor in sequence_tensors:
        norms = compute_norms(deltas[tensor.name][sample, : tensor.shape.lengths[sample]], axis=-1)
        tokens = labels.get_time_step_labels(tensor.shape) if labels else None
        is_primary = tensor in primary_tensors or tensor.role == "state"
        time_step_norms.append(
            TimeStepGradientNorms(tensor.name, norms, tokens[sample] if tokens else None, is_primary)
        )
    return GradientNorms(
        layer_norms,
        time_step_norms,
        source.name if source else None,
        [rnn.name for node in plan.nodes.values() for rnn in get_unrolled_rnns(node)],
        plan.parameter_count,
        math.hypot(*update_norms),
        trace.loss,
        trace.loss_after,
    )


def _select_source_tensor(plan: Plan, sequence_tensors: list[Tensor]) -> Tensor | None:
    """Return the first sequence, or the hidden state of a recurrent layer that reads it."""
    if not sequence_tensors:
        return None
    consumers = (rnn for node in plan.nodes.values() for rnn in get_unrolled_rnns(node) if rnn.x is sequence_tensors[0])
    return next((rnn["h"] for rnn in consumers), sequence_tensors[0])
