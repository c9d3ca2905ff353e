"""Repairing a step request after an edit."""

from typing import Annotated

from pydantic import Field

from ...engine import ExecutionContext
from ...engine.repair.pipeline import PreservedPart, RepairResult, repair_request
from .requests import StepRequest


class RepairRequest(StepRequest):
    keep: PreservedPart = Field(
        "layers", description="The part to preserve if the task and the layers are incompatible."
    )
    pinned: list[Annotated[list[str | int], Field(max_length=40)]] = Field(
        [], max_length=200, description='Paths of fields that must keep their values, such as ["layers", 1, "units"].'
    )


def repair_step(request: RepairRequest, context: ExecutionContext) -> RepairResult:
    """Make the layers, data and loss of `step` compatible, and list the changes."""
    return repair_request(request.step, request.keep, list(map(tuple, request.pinned)), context)
