"""Reading arrays from a file or from pasted text."""

import csv

from pydantic import Field

from ...engine import ExecutionContext
from ...engine.common.schema_types import StrictModel
from ..formats.readers.dispatch import parse_arrays
from ..formats.readers.result import ParseResult

_SECONDS_PER_BYTE = 1e-6


class ReadRequest(StrictModel):
    content: bytes
    filename: str | None = Field(None, max_length=500, description="Omit it for pasted text.")
    header: bool | None = Field(None, description="Whether a table has a header. By default it is detected.")
    columns: str | None = Field(
        None,
        max_length=20_000,
        pattern=r"^[^\r\n]*$",
        description="A table's columns to read, as one CSV row of names or of indices from 0.",
    )
    partial: bool = Field(
        False, description="Return a table's missing and invalid cells as NaN, with an `error` in their column."
    )
    allow_non_finite: bool = Field(
        False, description="Keep NaN and ±inf. They are exact with `encoding=base64`, and `null` in plain JSON."
    )
    numbers_only: bool = Field(
        False, description="Reject titles, headers, dates and class names instead of skipping or encoding them."
    )


def read_arrays(request: ReadRequest, context: ExecutionContext) -> ParseResult:
    """Parse the arrays in a file or in pasted text."""
    return parse_arrays(
        request.content,
        request.filename,
        header=request.header,
        columns=next(csv.reader([request.columns], skipinitialspace=True)) if request.columns else None,
        partial=request.partial,
        allow_non_finite=request.allow_non_finite,
        numbers_only=request.numbers_only,
        context=context,
    )


def estimate_read_seconds(request: ReadRequest, context: ExecutionContext) -> float:
    """Assume a text table, the format that is slowest to parse."""
    return _SECONDS_PER_BYTE * len(request.content)
