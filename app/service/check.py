"""Comparing a user's backward pass with the engine's."""

from dataclasses import dataclass

from pydantic import Field

from ...engine import ExecutionContext, run
from ...engine.check.checker import CheckResult, check
from ...engine.check.neutral_values import Replacement, create_replacements
from ...engine.common.schema_types import NumericData
from .requests import StepRequest


class CheckRequest(StepRequest):
    mine: dict[str, NumericData] = Field(
        description="Arrays that your own code computed, by address. An element may be NaN, Infinity or null (for NaN)."
    )


class PrepareCheckRequest(StepRequest):
    parameters: bool = Field(True, description="Replace biases and β of 0, γ of 1, and zero or identity weights.")
    initial_states: bool = Field(True, description="Replace initial states of 0.")


@dataclass(frozen=True)
class CheckPreparation:
    replacements: list[Replacement]


def check_arrays(request: CheckRequest, context: ExecutionContext) -> CheckResult:
    """Find the first wrong array in `mine`, and the mistake that reproduces it."""
    return check(run(request.step, context), request.mine)


def prepare_check(request: PrepareCheckRequest, context: ExecutionContext) -> CheckPreparation:
    """Return replacements for the values in `step` that would hide a mistake, such as biases of 0."""
    trace = run(request.step, context)
    return CheckPreparation(create_replacements(trace, request.parameters, request.initial_states))
