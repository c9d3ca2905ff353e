"""Index expressions such as t − 1 or 2r + m, which can be both evaluated and printed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.shapes import Integers

type IndexBindings = Mapping[str, Integers]
"""A value for each variable, by name: scalars for one element, or grids for a whole array."""

INVALID_INDEX = -1

_LETTERS = {
    "batch": "n",
    "time": "t",
    "key": "u",
    "unit": "j",
    "channel": "c",
    "row": "r",
    "col": "s",
    "out": "j",
    "in": "k",
    "filter": "f",
    "offset": "m",
    "token": "v",
}


@dataclass(frozen=True, eq=False)
class Index:
    """An integer or Boolean expression over index `variables`."""

    latex: str
    compute: Callable[[IndexBindings], Integers]
    variables: tuple[str, ...] = ()

    @cached_property
    def name(self) -> str | None:
        """The variable's name, if this is a bare variable."""
        return (
            self.variables[0]
            if len(self.variables) == 1 and self.latex == get_index_symbol(self.variables[0])
            else None
        )

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return self._combine_with(other, f"{self.latex}+{other.latex}", np.add)
        return self._map_value(f"{self.latex}{other:+}", lambda value: value + other) if other else self

    def __sub__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return self._combine_with(other, f"{self.latex}-{other.latex}", np.subtract)
        return self + -other

    def __mul__(self, factor: int) -> Index:
        return self if factor == 1 else self._map_value(f"{factor}{self.latex}", lambda value: value * factor)

    def divide_exactly(self, divisor: int) -> Index:
        """Return the quotient by `divisor`, which is `INVALID_INDEX` where there is a remainder."""
        if divisor == 1:
            return self
        return self._map_value(
            f"({self.latex})/{divisor}", lambda n: np.where(n % divisor == 0, n // divisor, INVALID_INDEX)
        )

    def equals(self, other: Index) -> Index:
        """Return the condition that this index equals `other`."""
        return self._combine_with(other, f"{self.latex}={other.latex}", np.equal)

    def _map_value(self, latex: str, function: Callable[[Integers], Integers]) -> Index:
        return Index(latex, lambda bindings: function(self.compute(bindings)), self.variables)

    def _combine_with(self, other: Index, latex: str, function: np.ufunc) -> Index:
        variables = self.variables + other.variables
        return Index(latex, lambda bindings: function(self.compute(bindings), other.compute(bindings)), variables)


def get_index_symbol(name: str) -> str:
    """Return the letter that represents the variable `name` in a formula."""
    base = name.rstrip("'")
    return _LETTERS.get(base, base) + name[len(base) :]


@cache
def get_index_variable(name: str) -> Index:
    """Return the variable `name`: a free index if the result has an axis of that name, and otherwise summed over."""
    return Index(get_index_symbol(name), lambda bindings: bindings[name], (name,))


def create_lookup_index(latex: str, table: NDArray[Any], *indices: Index) -> Index:
    """Return the data-dependent index `table[indices]`, such as a window's argmax, printed as `latex`."""
    variables = tuple(name for index in indices for name in index.variables)
    return Index(latex, lambda bindings: table[tuple(index.compute(bindings) for index in indices)], variables)


BATCH, TIME, UNIT, KEY = (
    get_index_variable("batch"),
    get_index_variable("time"),
    get_index_variable("unit"),
    get_index_variable("key"),
)
OUT, IN = get_index_variable("out"), get_index_variable("in")
K = get_index_variable("k")
