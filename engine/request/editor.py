"""Edits a request in its JSON form. Repair, remedies, the check and the weight import all use this editor."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..common.errors import FieldPath
from ..graph.plan import Node
from ..layers.registry import LAYER_TYPES
from .schema import Step
from .validation import parse_model

type JsonObject = dict[str, Any]


class RequestEditor:
    """A mutable copy of `request`.

    `data` holds only the fields that were given or changed. Its objects and layer lists are copies. Other lists and
    arrays are shared with `request`: replace them, and never modify them in place.
    """

    def __init__(self, request: Step) -> None:
        self.original = request
        self.data: JsonObject = _dump_given_fields(request)
        self._layers_by_path = dict(iterate_layers(self.layers))
        self._siblings_by_path = {path: get_at_path(self.data, path[:-1]) for path in self._layers_by_path}

    @property
    def layers(self) -> list[JsonObject]:
        """The top-level layers."""
        layers: list[JsonObject] = self.data["layers"]
        return layers

    def get_layer(self, node: Node) -> JsonObject:
        """Return the mutable fields of the original request's layer `node`, even if it has since moved."""
        return self._layers_by_path[node.path]

    def replace_layer(self, node: Node, *layers: JsonObject) -> None:
        """Replace the original request's layer `node` with `layers`, which may include `get_layer(node)`."""
        siblings = self._siblings_by_path[node.path]
        index = [id(layer) for layer in siblings].index(id(self.get_layer(node)))
        siblings[index : index + 1] = layers

    def update_object(self, field: str, **values: object) -> None:
        """Merge `values` into the top-level object `field`, such as `optimizer` or `params`."""
        self.data[field] = self.data.get(field, {}) | values

    def remove_parameters(self, *names: str) -> None:
        """Remove any given values of the parameters `names`, so that they are initialized from the seed."""
        for name in names:
            self.data.get("params", {}).pop(name, None)

    def get_changes(self) -> JsonObject:
        """Return the top-level fields of `data` that differ from the original request's."""
        original = _dump_given_fields(self.original)
        return {field: value for field, value in self.data.items() if not _is_equivalent(value, original.get(field))}

    def build_request(self) -> Step:
        """Validate `data` and return it as a request. Raises `RefusalError`."""
        return parse_model(Step, self.data)


def get_at_path(data: Any, path: FieldPath) -> Any:
    """Return the value at `path` in nested lists and dicts, or None if there is none."""
    try:
        return reduce(getitem, path, data)
    except LookupError, TypeError:
        return None


def set_at_path(data: Any, path: FieldPath, value: object) -> None:
    """Set the value at `path` in nested lists and dicts, creating any missing parent objects."""
    if get_at_path(data, path[:-1]) is None:
        set_at_path(data, path[:-1], {})
    get_at_path(data, path[:-1])[path[-1]] = value


def has_field(layer: JsonObject, field: str) -> bool:
    """Whether the type of `layer` declares `field`."""
    return field in LAYER_TYPES[layer["type"]].model_fields


def get_field_value(layer: JsonObject, field: str) -> Any:
    """Return the given or default value of `field`, or None if the type of `layer` does not declare it."""
    return layer.get(field, LAYER_TYPES[layer["type"]].model_fields[field].default) if has_field(layer, field) else None


def get_branches(layer: JsonObject) -> dict[FieldPath, list[JsonObject]]:
    """Return the layer lists that `layer` contains, by their path within it."""
    if "layers" in layer:
        return {("layers",): layer["layers"]}
    return {("branches", index): branch for index, branch in enumerate(layer.get("branches", ()))}


def iterate_layers(layers: list[JsonObject], path: FieldPath = ("layers",)) -> Iterator[tuple[FieldPath, JsonObject]]:
    """Yield the path and fields of each layer in the list at `path`, with containers before their contents."""
    for index, layer in enumerate(layers):
        yield (*path, index), layer
        for branch_path, branch in get_branches(layer).items():
            yield from iterate_layers(branch, (*path, index, *branch_path))


def _dump_given_fields(value: Any, is_layer_list: bool = False) -> Any:
    """Like `model_dump(exclude_unset=True)`, without copying arrays that may hold millions of numbers."""
    if isinstance(value, BaseModel):
        given = (field for field in type(value).model_fields if field in value.model_fields_set)
        return {field: _dump_given_fields(getattr(value, field), field in ("layers", "branches")) for field in given}
    if is_layer_list:
        return [_dump_given_fields(item, is_layer_list) for item in value]
    return dict(value) if isinstance(value, dict) else value


def _is_equivalent(first: Any, second: Any) -> bool:
    """Deep equality, under which a layer's omitted field equals its default."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        get_value: Any = get_field_value if first.get("type") in LAYER_TYPES else dict.get
        return all(_is_equivalent(get_value(first, key), get_value(second, key)) for key in first | second)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_is_equivalent, first, second, strict=True))
    return np.array_equal(first, second)
