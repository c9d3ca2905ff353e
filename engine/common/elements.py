"""Validation of real numbers. NumPy's own conversion also accepts "1_0", True, 1j and dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .messages import LocalizedMessage, create_message

MAX_DIMENSION_COUNT = 64
"""NumPy's limit. It also bounds the recursion into nested lists."""

REAL_KINDS = "iuf"
"""The values of `dtype.kind` that hold real numbers."""

_NUMBER_TYPES = frozenset({int, float, np.int32, np.int64, np.float32, np.float64})
_LIST_TYPES = frozenset({list, tuple})


class NonNumber(NamedTuple):
    """An element that is not a real number."""

    position: tuple[int, ...]
    description: LocalizedMessage | str


@dataclass(frozen=True)
class InvalidScalar:
    """Replaces a NumPy scalar that no field may accept, such as a complex number or a date."""

    description: LocalizedMessage | str


def _has_only_numbers(data: Sequence[Any]) -> bool:
    """The fast path: C loops scan each nesting level, so a large request body needs no Python call per row."""
    rows = [data]
    for _ in range(MAX_DIMENSION_COUNT):
        if _NUMBER_TYPES.issuperset(map(type, chain.from_iterable(rows))):
            return True
        rows = list(chain.from_iterable(rows))
        if not _LIST_TYPES.issuperset(map(type, rows)):
            break
    return False


def find_non_number(data: object, allow_none: bool = False, index: tuple[int, ...] = ()) -> NonNumber | None:
    """Return the first element of `data` that is not a real number. With `allow_none`, lists may hold None."""
    if type(data) in _NUMBER_TYPES or (data is None and allow_none and index):
        return None
    if isinstance(data, (list, tuple)) and _has_only_numbers(data):
        return None
    if hasattr(data, "__array__") and not isinstance(data, str):
        return _find_in_array(data, index)
    if isinstance(data, Sequence) and not isinstance(data, str | bytes | bytearray):
        if len(index) == MAX_DIMENSION_COUNT:
            return None
        found = (find_non_number(item, allow_none, (*index, position)) for position, item in enumerate(data))
        return next(filter(None, found), None)
    if isinstance(data, Real | Decimal) and not isinstance(data, bool):
        return None
    return NonNumber(index, _describe_value(data))


def _find_in_array(data: object, index: tuple[int, ...]) -> NonNumber | None:
    try:
        array = np.asanyarray(data)
    except TypeError, ValueError, RuntimeError:  # such as a PyTorch tensor that requires a gradient
        return NonNumber(index, _describe_value(data))
    # The exact type is tested first, because accessing np.ma imports it.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        if masked := np.argwhere(np.ma.getmaskarray(array))[:1].tolist():
            return NonNumber((*index, *masked[0]), create_message("masked"))
        return NonNumber(index, create_message("a masked array"))
    if array.dtype.kind in REAL_KINDS:
        return None
    if array.dtype == object and (element := find_non_number(array.tolist(), index=index)):
        return element
    return NonNumber((*index, *[0] * array.ndim), create_message("of dtype {dtype}", dtype=array.dtype))


def _describe_value(value: object) -> LocalizedMessage | str:
    if value is None:
        return "null"
    if isinstance(value, InvalidScalar):
        return value.description
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return create_message("the string “{text}”", text=value)
    return create_message("of type {type}", type=type(value).__name__)


def copy_numbers(data: object, copy_lists: bool, depth: int = 0) -> object:
    """Return a copy of `data` that its owner cannot modify. Invalid data is left for `parse_array` to reject.

    Arrays are always copied, and lists only if `copy_lists` is true.
    """
    if isinstance(data, (list, tuple)):
        if not copy_lists or depth == MAX_DIMENSION_COUNT:
            return data
        if data and type(data[0]) in _NUMBER_TYPES:
            return list(data)
        return [copy_numbers(item, copy_lists, depth + 1) for item in data]
    if not hasattr(data, "__array__") or _find_in_array(data, ()):
        return data
    array = np.asarray(data).astype(np.float64)
    array.setflags(write=False)
    return array
