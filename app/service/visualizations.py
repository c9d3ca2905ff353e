"""The data behind the diagrams of weight sharing, convolution and pooling."""

from dataclasses import dataclass

from pydantic import Field

from ...engine import ExecutionContext, Trace, run
from ...engine.analysis.checks import check_sample_index
from ...engine.analysis.visualization.gradient_contributions import (
    GradientContributions,
    compute_gradient_contributions,
)
from ...engine.analysis.visualization.output_size import SYMBOLIC_FORMULA, OutputSize, compute_output_size
from ...engine.analysis.visualization.pooling_backward import PoolingBackward, compute_pooling_backward
from ...engine.analysis.visualization.receptive_field import (
    Ngram,
    ReceptiveFieldLevel,
    compute_receptive_field,
    find_top_ngrams,
)
from ...engine.analysis.visualization.sliding_window import SlidingWindow, compute_sliding_window
from ...engine.common.schema_types import MAX_COUNT
from ...engine.execution.prepared_step import PreparedStep
from .mathml import convert_to_mathml
from .requests import SampleRequest, StepRequest


class ContributionsRequest(StepRequest):
    parameter: str = Field(max_length=200, description="A parameter that all time steps share, such as `rnn1.W_h`.")
    first: int = Field(0, ge=0, le=MAX_COUNT, description="The index of the first time step to return.")


class LayerRequest(SampleRequest):
    layer: str = Field(max_length=200, description="A layer's name.")


class SlidingWindowRequest(LayerRequest):
    cell: str = Field(
        max_length=200,
        description="An element of the layer's `z` (of `a`, for pooling), of its input's δ or of its `W.grad`.",
    )


class ReceptiveFieldRequest(LayerRequest):
    time: int = Field(0, ge=0, le=MAX_COUNT, description="The index of a time step of the layer's output.")


@dataclass(frozen=True)
class OutputSizeReport(OutputSize):
    mathml: list[str]
    """The symbolic formula, then the formula of each axis."""


def get_gradient_contributions(request: ContributionsRequest, context: ExecutionContext) -> GradientContributions:
    """Return each time step's contribution to the gradient of `parameter`, and their cumulative sum."""
    return compute_gradient_contributions(run(request.step, context), request.parameter, request.first)


def get_sliding_window(request: SlidingWindowRequest, context: ExecutionContext) -> SlidingWindow:
    """Return the kernel, the window and their products that sum to the element `cell`."""
    return compute_sliding_window(Trace(_prepare_step(request, context)), request.layer, request.cell, request.sample)


def get_pooling_backward(request: LayerRequest, context: ExecutionContext) -> PoolingBackward:
    """Return the input positions that a pooling layer selects, and the δ that it propagates to them."""
    return compute_pooling_backward(Trace(_prepare_step(request, context)), request.layer, request.sample)


def get_output_size(request: LayerRequest, context: ExecutionContext) -> OutputSizeReport:
    """Return the output-size formula of a convolution or pooling layer, with its values substituted."""
    size = compute_output_size(_prepare_step(request, context).plan, request.layer, request.sample)
    formulas = [SYMBOLIC_FORMULA, *(axis.formula for axis in size.axes)]
    return OutputSizeReport(**vars(size), mathml=[convert_to_mathml(formula) for formula in formulas])


def get_top_ngrams(request: LayerRequest, context: ExecutionContext) -> list[Ngram]:
    """Return each filter's maximum along a sequence, and the tokens in its receptive field."""
    return find_top_ngrams(Trace(_prepare_step(request, context)), request.layer, request.sample)


def get_receptive_field(request: ReceptiveFieldRequest, context: ExecutionContext) -> list[ReceptiveFieldLevel]:
    """Return the time steps that output step `time` depends on, in each layer down to the input."""
    return compute_receptive_field(_prepare_step(request, context), request.layer, request.sample, request.time)


def _prepare_step(request: SampleRequest, context: ExecutionContext) -> PreparedStep:
    prepared_step = PreparedStep(request.step, context=context)
    check_sample_index(prepared_step, request.sample)
    return prepared_step
