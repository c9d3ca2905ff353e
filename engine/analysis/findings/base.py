"""A finding, and the diagnosis that pairs it with its candidate remedies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...common.messages import LocalizedMessage
from ...common.schema_types import NullableFloat
from ...common.shapes import Array, Mask
from ...execution.trace import format_element_address
from ...rules.expressions import ArrayRef
from ..remedies.base import Remedy
from ..remedies.trial_results import OfferedRemedy, WithheldRemedy

FindingKind = Literal["overflow", "exploding", "vanishing", "saturated", "dead", "copies"]


@dataclass(frozen=True)
class Finding:
    kind: str
    """For a step: overflow, exploding, vanishing, saturated, dead or copies."""
    message: LocalizedMessage
    at: str
    """The address of the array."""
    cell: str | None = None
    """The address of the element that best shows the finding."""
    amount: NullableFloat | None = None
    """The factor by which δ changed, or the fraction of elements or units affected."""
    remedies: list[OfferedRemedy] = field(default_factory=list)
    """The remedies that passed their trial, with the lowest final loss first."""
    withheld: list[WithheldRemedy] = field(default_factory=list)
    """The remedies that failed their trial or could not be tried."""


type ProposeRemedies = Callable[[], list[Remedy]]


class Diagnosis(NamedTuple):
    """A finding without remedies, and a function that builds its untried candidates on demand."""

    finding: Finding
    propose_remedies: ProposeRemedies


def create_diagnosis(
    kind: FindingKind,
    message: LocalizedMessage,
    array_ref: ArrayRef,
    index: tuple[int, ...],
    amount: float | None,
    propose: ProposeRemedies,
) -> Diagnosis:
    """Return a diagnosis that refers to the element `index` of `array_ref`."""
    address = format_element_address(array_ref, index)
    return Diagnosis(Finding(kind, message, array_ref.address, address, amount), propose)


def find_argmax_index(array: Array | Mask) -> tuple[int, ...]:
    """Return the index of the first element of `array` with the largest magnitude."""
    return tuple(map(int, np.unravel_index(np.abs(array).argmax(), array.shape)))
