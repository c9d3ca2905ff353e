"""One training step, with every array of its trace."""

from dataclasses import dataclass
from typing import TypedDict

from pydantic import Field

from ...engine import ExecutionContext, Trace, run
from ...engine.analysis.findings.base import Finding
from ...engine.analysis.findings.diagnose import list_findings
from ...engine.common.messages import LocalizedMessage
from ...engine.common.schema_types import FloatArray, NullableFloat
from ...engine.graph.plan import Node
from ...engine.rules.expressions import Role, Source, Tensor
from ...engine.training.trials.runner import try_remedies
from .cost import estimate_search_seconds, estimate_step_seconds
from .include import select_tensor_names
from .mathml import convert_to_mathml
from .requests import IncludePatterns, StepRequest

_MAX_DIAGNOSIS_SECONDS = 0.05
"""An estimate runs a step to see whether it has findings only if the step takes less than this."""


class RunStepRequest(StepRequest):
    include: IncludePatterns = None
    remedies: bool = Field(
        True, description="Try each finding's remedies, which takes many updates. With false, none are listed."
    )


class TensorReport(TypedDict):
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    layer: str
    symbol: str
    title: LocalizedMessage
    role: Role
    source: Source
    value: FloatArray


class ActivationReport(TensorReport):
    delta: FloatArray | None
    activation: str | None
    lengths: tuple[int, ...]
    timeline: str | None
    sweep: str | None
    reverse: bool


class ParameterReport(TensorReport):
    grad: FloatArray
    updated: FloatArray
    family: str
    frozen: bool


@dataclass(frozen=True)
class LayerReport:
    name: str
    type: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    path: tuple[str | int, ...]
    """The layer's path in the request."""
    input: str
    """The name of its input tensor."""
    parameter_count: int
    equations: list[str]
    """The forward and backward equations, as MathML."""


@dataclass(frozen=True)
class PostUpdateReport:
    """The output and `loss.terms`, with the updated parameters."""

    output: FloatArray
    terms: FloatArray


@dataclass(frozen=True)
class LabelsReport:
    tokens: list[list[str]] | None = None
    decoder_tokens: list[list[str]] | None = None
    classes: list[str] | None = None
    features: list[str] | None = None
    targets: list[str] | None = None


@dataclass(frozen=True)
class StepReport:
    loss: NullableFloat
    loss_after: NullableFloat
    layers: list[LayerReport]
    activations: dict[str, ActivationReport]
    parameters: dict[str, ParameterReport]
    findings: list[Finding]
    labels: LabelsReport
    parameter_count: int
    output: str
    """The name of the network's output tensor."""
    after: PostUpdateReport | None
    """Present if `include` selects `loss.terms`."""
    loss_equation: str
    learning_rate: float


def run_step(request: RunStepRequest, context: ExecutionContext) -> StepReport:
    """Run one training step, and return every activation, δ and gradient."""
    trace = run(request.step, context)
    plan, objective = trace.plan, trace.prepared_step.objective
    tensors = [plan.tensors[name] for name in select_tensor_names(plan.tensors, request.include)]
    return StepReport(
        trace.loss,
        trace.loss_after,
        [_create_layer_report(node) for node in plan.nodes.values()],
        {tensor.name: _create_activation_report(trace, tensor) for tensor in tensors if not tensor.is_parameter},
        {tensor.name: _create_parameter_report(trace, tensor) for tensor in tensors if tensor.is_parameter},
        try_remedies(trace) if request.remedies else list_findings(trace),
        LabelsReport(**dict(trace.prepared_step.labels or ())),
        plan.parameter_count,
        plan.output.name,
        PostUpdateReport(trace.output_after, trace.terms_after) if objective.terms in tensors else None,
        convert_to_mathml(f"L = {objective.criterion.latex}"),
        request.step.optimizer.learning_rate,
    )


def list_remedies(request: StepRequest, context: ExecutionContext) -> list[Finding]:
    """Return the findings of `step`, with each remedy tested by training it against the unchanged network."""
    return try_remedies(run(request.step, context))


def estimate_run_seconds(request: RunStepRequest, context: ExecutionContext) -> float:
    """A step runs remedy trials only if `remedies` is set and it has findings."""
    seconds = estimate_step_seconds(request, context)
    if request.remedies and (seconds > _MAX_DIAGNOSIS_SECONDS or list_findings(run(request.step, context))):
        return estimate_search_seconds(request, context)
    return seconds


def _create_layer_report(node: Node) -> LayerReport:
    parameter_count = sum(tensor.shape.element_count for tensor in node.tensors.values() if tensor.is_parameter)
    shape, equations = node.a.shape, [convert_to_mathml(latex) for latex in node.layer.get_equations()]
    return LayerReport(
        node.name, node.layer.type, shape.sizes, shape.axes, node.path, node.x.name, parameter_count, equations
    )


def _create_tensor_report(trace: Trace, tensor: Tensor) -> TensorReport:
    return {
        "axes": tensor.shape.axes,
        "shape": tensor.shape.sizes,
        "layer": tensor.layer,
        "symbol": tensor.symbol,
        "title": tensor.title,
        "role": tensor.role,
        "source": tensor.source,
        "value": trace[tensor.value.address],
    }


def _create_activation_report(trace: Trace, tensor: Tensor) -> ActivationReport:
    return {
        **_create_tensor_report(trace, tensor),
        "delta": trace[tensor.delta.address] if tensor.has_delta else None,
        "activation": tensor.activation,
        "lengths": tensor.shape.lengths,
        "timeline": tensor.shape.timeline,
        "sweep": tensor.unrolled_name,
        "reverse": tensor.reverse,
    }


def _create_parameter_report(trace: Trace, tensor: Tensor) -> ParameterReport:
    return {
        **_create_tensor_report(trace, tensor),
        "grad": trace[tensor.grad.address],
        "updated": trace[tensor.updated.address],
        "family": tensor.family,
        "frozen": tensor.name in trace.prepared_step.updater.frozen,
    }
