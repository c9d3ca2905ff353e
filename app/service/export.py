"""A trace as a file."""

from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from ...engine import ExecutionContext, run
from ..formats.exporters import serialize_csv, serialize_npz
from ..formats.pytorch.script import generate_script
from .include import select_tensor_names
from .requests import IncludePatterns, StepRequest


class NpzRequest(StepRequest):
    include: IncludePatterns = None
    given: bool = Field(False, description="Only the input, target, parameters, initial states and dropout masks.")


class CsvRequest(StepRequest):
    array: str = Field(max_length=200, description="An array's address, such as `hidden.W.grad`.")


@dataclass(frozen=True)
class ExportedFile:
    """A response that is a file, not JSON."""

    name: str
    content: bytes
    media_type: ClassVar[str] = "application/octet-stream"


class CsvFile(ExportedFile):
    media_type = "text/csv"


class PythonFile(ExportedFile):
    media_type = "text/x-python"


def export_npz(request: NpzRequest, context: ExecutionContext) -> ExportedFile:
    """Return the trace as a NumPy archive, with each array under its address."""
    trace = run(request.step, context)
    archive = serialize_npz(trace, select_tensor_names(trace.plan.tensors, request.include), request.given)
    return ExportedFile("given.npz" if request.given else "trace.npz", archive)


def export_csv(request: CsvRequest, context: ExecutionContext) -> CsvFile:
    """Return `array` as a table."""
    trace = run(request.step, context)
    return CsvFile("array.csv", serialize_csv(trace, trace.get_array_ref(request.array, ("array",))))


def export_pytorch(request: StepRequest, context: ExecutionContext) -> PythonFile:
    """Return a PyTorch script that builds the network and reproduces its loss, gradients and update."""
    return PythonFile("step.py", generate_script(run(request.step, context)).encode())
