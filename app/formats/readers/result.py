"""The result of a reader, and the state that it shares with the readers that it calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....engine.common.context import ExecutionContext
from ....engine.common.messages import LocalizedMessage
from ....engine.common.schema_types import FloatArray


@dataclass(frozen=True)
class Column:
    """A table's column. If it has `classes`, its elements are indices into that list.

    With `partial`, `error` describes its first missing or invalid cell.
    """

    name: str
    classes: list[str] | None = None
    error: LocalizedMessage | None = None


@dataclass(frozen=True)
class ParseResult:
    """The arrays by name. `notes` lists what was skipped or inferred, for the user to review before importing."""

    arrays: dict[str, FloatArray]
    columns: list[Column] | None = None
    notes: list[LocalizedMessage] = field(default_factory=list)
    header: bool | None = None
    """For a table, whether it was read with a header."""


@dataclass(frozen=True)
class ParseState:
    """The arguments of `parse_arrays`, and the `notes` that its readers append to."""

    context: ExecutionContext
    is_pasted: bool
    header: bool | None
    columns: Sequence[str] | None
    partial: bool
    allow_non_finite: bool
    numbers_only: bool
    notes: list[LocalizedMessage] = field(default_factory=list)
