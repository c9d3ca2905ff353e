"""A hypothesis: one known mistake in one scope, with a simulation of the arrays that it produces."""

from collections.abc import Callable
from typing import NamedTuple

from ..common.messages import LocalizedMessage
from ..common.shapes import Array

type ArrayGetter = Callable[[str], Array]
"""Returns the array at an address, as computed with the mistake. May raise `BudgetExceededError`."""


class Hypothesis(NamedTuple):
    """`kind` and `advice` become the `Cause` if the arrays from `simulate()` match the submitted ones."""

    kind: str
    advice: LocalizedMessage
    simulate: Callable[[], ArrayGetter]
