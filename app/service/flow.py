"""Gradient flow through layers and through time."""

from pydantic import Field

from ...engine import ExecutionContext, run
from ...engine.analysis.flow.gradient_norms import GradientNorms, compute_gradient_norms
from ...engine.analysis.flow.loss_flow import GradientFlow, compute_gradient_flow
from ...engine.analysis.jacobian.state_jacobians import Jacobians, compute_jacobians
from ...engine.analysis.remedies.base import Remedy
from ...engine.analysis.remedies.cell_variants import list_cell_variants
from ...engine.common.schema_types import Count
from ...engine.execution.prepared_step import PreparedStep
from ...engine.layers.recurrent.unrolled import get_unrolled_rnns
from .cost import estimate_plan_seconds
from .requests import SampleRequest, StepRequest


class FlowRequest(SampleRequest):
    tensor: str = Field(max_length=200, description="A tensor with a time axis, such as `rnn1.z`.")
    max_rows: Count | None = Field(None, description="At most this many loss steps, evenly spaced up to the last.")


class JacobianRequest(SampleRequest):
    layer: str = Field(
        max_length=200, description="A recurrent layer, or its `.forward`, `.reverse`, `.encoder` or `.decoder`."
    )
    matrices: bool = Field(True, description="Return each path's matrices as well as their norms.")


def get_gradient_flow(request: FlowRequest, context: ExecutionContext) -> GradientFlow:
    """Return the norm of the gradient of the loss at each time step t with respect to each time step k of `tensor`."""
    prepared_step = PreparedStep(request.step, context=context)
    return compute_gradient_flow(prepared_step, request.tensor, request.sample, request.max_rows)


def get_jacobians(request: JacobianRequest, context: ExecutionContext) -> Jacobians:
    """Return the norms of the state Jacobians of `layer` and of their product, with its paths or its weights."""
    prepared_step = PreparedStep(request.step, context=context)
    return compute_jacobians(prepared_step, request.layer, request.sample, request.matrices)


def get_gradient_norms(request: SampleRequest, context: ExecutionContext) -> GradientNorms:
    """Return the norm of δ in each layer, and at each time step of `sample`."""
    return compute_gradient_norms(run(request.step, context), request.sample)


def get_cell_variants(request: StepRequest, context: ExecutionContext) -> list[Remedy]:
    """Return the changes to `step` that turn its recurrent layers into RNNs, GRUs and LSTMs."""
    return list_cell_variants(PreparedStep(request.step, context=context))


def estimate_flow_seconds(request: FlowRequest, context: ExecutionContext) -> float:
    """Each row is a backward pass of one sample, which costs about a tenth of that sample's serialized step."""
    plan = PreparedStep(request.step, context=context).plan
    row_count = max(plan.output.shape.lengths, default=1)
    pass_count = min(row_count, request.max_rows or row_count) / plan.input.shape.batch_size
    return estimate_plan_seconds(plan) * (1 + pass_count / 10)


def estimate_jacobian_seconds(request: JacobianRequest, context: ExecutionContext) -> float:
    """Each time step takes singular values of matrices that have a row and a column for each unit."""
    plan = PreparedStep(request.step, context=context).plan
    shapes = (rnn["h"].shape for node in plan.nodes.values() for rnn in get_unrolled_rnns(node))
    element_count = max((shape.sizes[1] * shape.feature_count**2 for shape in shapes), default=0)
    return estimate_plan_seconds(plan) + 2e-6 * element_count
