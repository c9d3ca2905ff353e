"""The whole step in order of computation: for the player, and as a worked solution."""

from dataclasses import dataclass

import numpy as np

from ...engine import ExecutionContext, Trace, run
from ...engine.analysis.descriptions import describe_array
from ...engine.analysis.explain import Explanation, explain_element, format_formula
from ...engine.common.limits import check_limit
from ...engine.common.messages import LocalizedMessage, create_message
from ...engine.execution.prepared_step import PreparedStep
from ...engine.execution.trace import format_element_address
from ...engine.graph.order import Phase
from ...engine.rules.expressions import ArrayRef
from .cost import estimate_plan_seconds
from .mathml import convert_to_mathml
from .requests import StepRequest

MAX_SOLUTION_ELEMENT_COUNT = 600
_SECONDS_PER_EQUATION = 1e-4
_SECONDS_PER_EXPLANATION = 4e-4


@dataclass(frozen=True)
class ArrayEquation:
    address: str
    description: LocalizedMessage
    mathml: list[str]


@dataclass(frozen=True)
class StageReport:
    phase: Phase
    layer: str
    arrays: list[ArrayEquation]
    times: list[int] | None
    """In a recurrent layer, the time steps in order. All of `arrays` are computed at each."""


@dataclass(frozen=True)
class WorkedEquation(ArrayEquation):
    phase: Phase
    cells: list[Explanation]


def list_stages(request: StepRequest, context: ExecutionContext) -> list[StageReport]:
    """List every array in order of computation, each with its equation."""
    trace = run(request.step, context)
    return [
        StageReport(
            phase,
            layer,
            [_create_equation(trace, array_ref) for array_ref in array_refs],
            list(time_steps) if time_steps else None,
        )
        for phase, layer, array_refs, time_steps in trace.stages
    ]


def create_solution(request: StepRequest, context: ExecutionContext) -> list[WorkedEquation]:
    """Return every equation of a small network in order of computation, with each of its elements explained."""
    trace = run(request.step, context)
    check_limit(
        sum(trace[address].size for address in trace),
        MAX_SOLUTION_ELEMENT_COUNT,
        create_message("lines in a worked solution"),
        create_message("Use fewer units, steps or samples."),
        ("step",),
    )
    equations = []
    for stage in trace.stages:
        for time_step in stage.time_steps or [None]:
            for array_ref in stage.array_refs:
                explanations = [
                    explain_element(trace, format_element_address(array_ref, index))
                    for index in np.ndindex(array_ref.tensor.shape.sizes)
                    if time_step is None or index[1] == time_step
                ]
                equation = _create_equation(trace, array_ref)
                equations.append(WorkedEquation(**vars(equation), phase=stage.phase, cells=explanations))
    return equations


def estimate_order_seconds(request: StepRequest, context: ExecutionContext) -> float:
    """Each tensor has two or three equations."""
    plan = PreparedStep(request.step, context=context).plan
    return estimate_plan_seconds(plan) + 3 * len(plan.tensors) * _SECONDS_PER_EQUATION


def estimate_solution_seconds(request: StepRequest, context: ExecutionContext) -> float:
    """Each activation element has two explanations, and each parameter element three."""
    plan = PreparedStep(request.step, context=context).plan
    explanation_count = 2 * plan.element_count + 3 * plan.parameter_count
    if explanation_count > 2 * MAX_SOLUTION_ELEMENT_COUNT:  # it is refused after the step has run
        return estimate_plan_seconds(plan)
    return explanation_count * _SECONDS_PER_EXPLANATION


def _create_equation(trace: Trace, array_ref: ArrayRef) -> ArrayEquation:
    mathml = [convert_to_mathml(piece) for piece in format_formula(trace, array_ref)]
    return ArrayEquation(array_ref.address, describe_array(array_ref), mathml)
