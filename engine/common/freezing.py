"""Objects that are built step by step and then made immutable, so that threads and requests can share them."""

from copy import copy
from dataclasses import FrozenInstanceError
from typing import Any, Never, Self


class FrozenDict(dict[Any, Any]):
    """A read-only dict. Unlike `MappingProxyType`, it can be pickled."""

    def _reject_mutation(self, *args: object, **kwargs: object) -> Never:
        raise TypeError("a FrozenDict is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _reject_mutation

    def __reduce__(self) -> tuple[object, ...]:
        return FrozenDict, (dict(self),)


class Freezable:
    """A base class whose instances are mutable until `freeze` is called."""

    _is_frozen = False

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_frozen:
            raise FrozenInstanceError(f"cannot assign to {name} of a frozen {type(self).__name__}")
        object.__setattr__(self, name, value)

    def __replace__(self, **changes: object) -> Self:
        """Support `copy.replace`, which returns a shallow copy with `changes`."""
        result = copy(self)
        vars(result).update(changes)
        return result

    def freeze(self) -> None:
        """Forbid assignment, and recursively freeze each attribute that is a list, a dict or a `Freezable`."""
        if not self._is_frozen:
            attributes = vars(self)
            attributes["_is_frozen"] = True
            attributes |= {
                name: _freeze_value(value) for name, value in attributes.items() if isinstance(value, _MUTABLE_TYPES)
            }


_MUTABLE_TYPES = (list, dict, Freezable)


def _freeze_value(value: Any) -> object:
    """Return `value` made read-only. The items of a list or dict must all have one type."""
    if isinstance(value, Freezable):
        value.freeze()
        return value
    is_dict = isinstance(value, dict)
    items = value.values() if is_dict else value
    if isinstance(next(iter(items), None), _MUTABLE_TYPES):
        items = map(_freeze_value, items)
    return FrozenDict(zip(value, items, strict=True)) if is_dict else tuple(items)
