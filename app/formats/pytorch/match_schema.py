"""The options and the result of `match_arrays`. Their fields are the JSON keys of /api/match."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from ....engine.common.messages import LocalizedMessage
from ....engine.common.schema_types import NumericData, StrictModel
from .assignment import (
    Ambiguity,
    Evidence,
)

Key = Annotated[str, Field(max_length=310)]
type ChoiceName = Literal["assignments", "training_mode", "flatten_order", "skip_unsupported"]


class MatchOptions(StrictModel):
    """The caller's choices for what a file does not determine."""

    transposed: bool = Field(False, description="Matrices are (in, out), for x·W. PyTorch's modules never are.")
    assignments: dict[Key, Key | None] = Field(
        default_factory=dict,
        description="The module for a layer, or the array for a parameter. null keeps the current values.",
    )
    training_mode: bool = Field(False, description="Ignore running statistics, as `model.train()` does.")
    flatten_order: Literal["channels_first", "time_first"] | None = Field(
        None, description="Whether the model flattens a sequence as (channel, time) or as (time, channel)."
    )
    skip_unsupported: bool = Field(False, description="Load the other modules of a file that has unsupported ones.")
    preview: bool = Field(False, description="List missing choices in `required` instead of refusing the request.")


@dataclass(frozen=True)
class NamedShape:
    """The name and shape of a parameter or an array."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Match:
    """One loaded parameter, the keys of its `sources`, and `how` they were converted."""

    parameter: str
    shape: tuple[int, ...]
    sources: list[str]
    by: Evidence
    """`order` is the index in the keys; `shape` means that there is only one candidate."""
    how: LocalizedMessage | None = None


@dataclass(frozen=True)
class RequiredChoice:
    """An option that the caller must set before the arrays are loaded."""

    field: ChoiceName
    message: LocalizedMessage


@dataclass(frozen=True)
class MatchResult:
    """What was loaded, and the request's resulting `layers` and `params`."""

    matches: list[Match]
    ambiguous: list[Ambiguity]
    """What the file does not determine, whether or not `assignments` resolves it."""
    required: list[RequiredChoice]
    """The choices that are missing. Empty except under `preview`."""
    unfilled: list[NamedShape]
    """The network's parameters that were not loaded. They keep their values."""
    unused: list[NamedShape]
    """The arrays that were not loaded."""
    changes: list[LocalizedMessage]
    """What was changed in `layers`."""
    notes: list[LocalizedMessage]
    layers: list[dict[str, Any]]
    """With `params`, what to put in the request."""
    params: dict[str, NumericData] | None
    """null while a choice is required."""
