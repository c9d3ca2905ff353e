"""The request models that several operations share."""

from typing import Annotated

from pydantic import Field

from ...engine.common.schema_types import MAX_COUNT, StrictModel
from ...engine.request.schema import Step

IncludePatterns = Annotated[
    str | None,
    Field(max_length=4000, description="Return only the tensors whose names match, as in `lstm1.*,out.W`."),
]


class StepRequest(StrictModel):
    """A request about one training step."""

    step: Step


class SampleRequest(StepRequest):
    """A request about one sample of a training step."""

    sample: int = Field(0, ge=0, le=MAX_COUNT, description="The index of the sample in the batch.")
