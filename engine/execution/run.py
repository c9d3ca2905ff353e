"""The entry point for one training step."""

from collections.abc import Mapping
from typing import Any

from ..common.context import DEFAULT_CONTEXT, ExecutionContext
from ..request.schema import Step
from ..request.validation import parse_python_model
from .prepared_step import PreparedStep
from .trace import Trace


def run(request: Mapping[str, Any] | Step, context: ExecutionContext = DEFAULT_CONTEXT) -> Trace:
    """Run one training step and return its trace.

    `request` is the body of `POST /api/step`, in which NumPy arrays may replace lists. Raise `RefusalError` if it is
    invalid or exceeds `context.limits`, and `OperationCancelledError` if `context.is_cancelled` returns True.
    """
    step_request = request if isinstance(request, Step) else parse_python_model(Step, request)
    return Trace(PreparedStep(step_request, context=context))
