"""The tree of a request's layers: traversal, default names, and the limits on its size."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits, check_limit
from ..common.messages import create_message
from ..common.schema_types import StrictModel

_LAYERS, _REMOVE_LAYERS = create_message("layers"), create_message("Remove some layers.")


def _check_layer_name(name: str) -> str:
    if name in ("input", "loss"):
        raise ValueError(
            RefusalError(
                create_message("“{name}” is reserved. Choose another name.", name=name), (), ErrorCode.INVALID_VALUE
            )
        )
    if any(character in name for character in ".[]*,") or not name.replace("\N{IDEOGRAPHIC SPACE}", " ").isprintable():
        raise ValueError(
            RefusalError(
                create_message("name must not contain . [ ] * a comma or a control character."),
                (),
                ErrorCode.INVALID_VALUE,
            )
        )
    return name


LayerName = Annotated[str, Field(min_length=1, max_length=60), AfterValidator(_check_layer_name)]


class NamedLayer(StrictModel):
    """The fields that all layers have."""

    type: str
    name: LayerName | None = None

    @property
    @abstractmethod
    def child_branches(self) -> Sequence[Sequence[Any]]:
        """The lists of layers that are nested in this one."""


def walk_layers[AnyLayer: NamedLayer](layers: Sequence[AnyLayer]) -> Iterator[AnyLayer]:
    """Yield `layers` and the layers nested in them, each container before its branches."""
    for layer in layers:
        yield layer
        for branch in layer.child_branches:
            yield from walk_layers(branch)


def get_nesting_depth(layers: Sequence[NamedLayer]) -> int:
    """Return the length of the longest chain of containers in `layers`."""
    return max((1 + get_nesting_depth(branch) for layer in layers for branch in layer.child_branches), default=0)


def check_layer_tree(layer_count: int, nesting_depth: int, limits: Limits) -> None:
    """Raise `RefusalError` if `layer_count` or `nesting_depth` exceeds `limits`."""
    if nesting_depth > limits.nesting:
        raise create_nesting_error(limits.nesting)
    check_limit(layer_count, limits.layers, _LAYERS, _REMOVE_LAYERS, ("layers",))


def create_nesting_error(max_depth: int) -> RefusalError:
    """Return the error for containers that are nested more than `max_depth` deep."""
    message = create_message(
        "layers is nested to a depth greater than {limit}. Use fewer nested containers.", limit=max_depth
    )
    return RefusalError(message, ("layers",), ErrorCode.LIMIT_EXCEEDED)


def assign_layer_names(layers: Sequence[NamedLayer], *, limits: Limits) -> list[str]:
    """Return each layer's name, or its type and the next unused number, in the order of `walk_layers`.

    Raise `RefusalError` if the number of layers or their nesting depth exceeds `limits`.
    """
    all_layers = list(walk_layers(layers))
    check_layer_tree(len(all_layers), get_nesting_depth(layers), limits)
    used_names = {layer.name for layer in all_layers}
    counts: dict[str, int] = {}

    def create_default_name(kind: str) -> str:
        counts[kind] = counts.get(kind, 0) + 1
        name = f"{kind}{counts[kind]}"
        return create_default_name(kind) if name in used_names else name

    return [layer.name or create_default_name(layer.type) for layer in all_layers]
