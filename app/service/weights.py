"""Importing a PyTorch state_dict."""

from typing import Annotated

from pydantic import Field

from ...engine import ExecutionContext
from ...engine.common.arrays import parse_array
from ...engine.common.schema_types import NumericData
from ...engine.common.shapes import Array
from ..formats.pytorch.inference import InferenceResult, InferOptions, infer_step
from ..formats.pytorch.match_schema import MatchOptions, MatchResult
from ..formats.pytorch.matching import match_arrays
from ..formats.readers.checks import check_array_count, check_element_count
from .cost import estimate_unchecked_step_seconds
from .requests import StepRequest

NamedArrays = dict[Annotated[str, Field(max_length=300)], NumericData]

_SECONDS_PER_ARRAY = 1e-3


class InferRequest(InferOptions):
    arrays: NamedArrays = Field(description="A state_dict, as `/api/read` returns it.")


class MatchRequest(MatchOptions, StepRequest):
    arrays: NamedArrays = Field(description="A state_dict, or any arrays by name, as `/api/read` returns them.")


def match_weights(request: MatchRequest, context: ExecutionContext) -> MatchResult:
    """Assign `arrays`, such as a PyTorch state_dict, to the parameters of `step`."""
    return match_arrays(request.step, _parse_arrays(request.arrays, context), request, context)


def infer_network(request: InferRequest, context: ExecutionContext) -> InferenceResult:
    """Build the step request of a flat nn.Sequential from its state_dict and the stated modules, on random data."""
    return infer_step(_parse_arrays(request.arrays, context), request, context)


def estimate_infer_seconds(request: InferRequest | MatchRequest, context: ExecutionContext) -> float:
    """Charge a fixed time for each array."""
    check_array_count(len(request.arrays))
    return _SECONDS_PER_ARRAY * len(request.arrays)


def estimate_match_seconds(request: MatchRequest, context: ExecutionContext) -> float:
    """Charge for the arrays and for the network."""
    return estimate_infer_seconds(request, context) + estimate_unchecked_step_seconds(request, context)


def _parse_arrays(named_arrays: NamedArrays, context: ExecutionContext) -> dict[str, Array]:
    check_array_count(len(named_arrays))
    arrays = {name: parse_array(data, ("arrays", name)) for name, data in named_arrays.items()}
    check_element_count(sum(array.size for array in arrays.values()), context.limits)
    return arrays
