"""The engine: one training step of a small network, in NumPy, with backward passes derived by hand."""

from .common.context import ExecutionContext, OperationCancelledError
from .common.errors import ErrorCode, RefusalError
from .common.limits import Limits
from .execution.run import run
from .execution.trace import Trace
from .request.schema import Step

__all__ = ["ErrorCode", "ExecutionContext", "Limits", "OperationCancelledError", "RefusalError", "Step", "Trace", "run"]
