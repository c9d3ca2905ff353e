"""Groups a state_dict's arrays into PyTorch modules by their keys."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ....engine.common.shapes import Array

type Sizes = tuple[int, ...]

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")

_STANDARD_NAME = re.compile(
    rf"(?P<role>weight|bias|{'|'.join(STATISTICS)})"
    r"|(?P<recurrent>(?:weight|bias)_(?:ih|hh))(?P<suffix>_l[0-9]+(?:_reverse)?)?"
)
# Keys that PyTorch writes for weight_norm, spectral_norm, prune, proj_size and nn.MultiheadAttention.
_UNSUPPORTED_NAME = re.compile(r"(weight|bias)(_\w+)?_(g|v|u|k|orig|mask|hr_l\w+)|(in|q|k|v)_proj_(weight|bias)")


class Signature(NamedTuple):
    """The properties of a module that decide which layers can load it."""

    weight_shapes: tuple[Sizes, ...]
    """One shape, or those of `weight_ih` and `weight_hh`."""
    is_reverse: bool
    has_bias: bool
    has_statistics: bool


@dataclass(eq=False)
class Module:
    """One PyTorch module, or one layer and direction of a recurrent module."""

    path: str
    suffix: str
    """The layer and direction in a recurrent module's keys, such as `_l1_reverse`."""
    keys: dict[str, str] = field(default_factory=dict)
    """The state_dict key for each role, such as `weight`."""
    signature: Signature = field(init=False)

    @property
    def name(self) -> str:
        """Its identifier in `assignments`: the path, or a pattern of its keys such as `lstm.*_l1`."""
        if self.path and not self.suffix:
            return self.path
        return f"{self.path}.*{self.suffix}".removeprefix(".")


class StateDict(NamedTuple):
    """A file's arrays, partitioned by what their keys identify."""

    modules: list[Module]
    unsupported_keys: list[str]
    """Every key of the modules that hold an array with no counterpart here, such as `weight_g`."""
    standalone_keys: list[str]
    """Keys that belong to no module, such as `W1`."""


def parse_state_dict(arrays: Mapping[str, Array]) -> StateDict:
    """Partition `arrays` by key. A module is supported only if all of its arrays have a known role and shape."""
    keys_by_path: dict[str, dict[str, str]] = {}
    for key in arrays:
        owner, separator, remainder = f".{key}".partition(".parametrizations.")
        path, _, name = (owner[1:], "", separator + remainder) if separator else key.rpartition(".")
        keys_by_path.setdefault(path, {})[name] = key
    result = StateDict([], [], [])
    for path, keys in keys_by_path.items():
        if not any(map(_is_module_array, keys)):
            result.standalone_keys.extend(keys.values())
        elif modules := _parse_modules(path, keys, arrays):
            result.modules.extend(modules)
        else:
            # The nonstandard keys come first, so that a message can cite the cause.
            names = sorted(keys, key=lambda name: bool(_STANDARD_NAME.fullmatch(name)))
            result.unsupported_keys.extend(keys[name] for name in names)
    return result


def _is_module_array(name: str) -> bool:
    """Return whether `name` marks its owner as a PyTorch module. `bias` alone is also usual in hand-written code."""
    is_known = _STANDARD_NAME.fullmatch(name) or _UNSUPPORTED_NAME.fullmatch(name) or ".parametrizations." in name
    return bool(is_known) and name != "bias"


def _parse_modules(path: str, keys: Mapping[str, str], arrays: Mapping[str, Array]) -> list[Module]:
    """Return the modules at `path`, or an empty list if any of `keys` is unsupported."""
    modules: dict[str, Module] = {}
    for name, key in keys.items():
        if not (match := _STANDARD_NAME.fullmatch(name)):
            return []
        suffix = match["suffix"] or ""
        modules.setdefault(suffix, Module(path, suffix)).keys[match["role"] or match["recurrent"]] = key
    for module in modules.values():
        signature = _get_signature({role: arrays[key].shape for role, key in module.keys.items()}, module.suffix)
        if not signature:
            return []
        module.signature = signature
    return list(modules.values())


def _get_signature(shapes: Mapping[str, Sizes], suffix: str) -> Signature | None:
    """Return None unless the roles and `shapes` are those of a linear, convolutional, norm or recurrent module."""
    has_statistics = "running_mean" in shapes
    if "weight_ih" in shapes:
        weight_roles, bias_roles = ["weight_ih", "weight_hh"], ["bias_ih", "bias_hh"]
    else:
        weight_roles, bias_roles = ["running_mean" if has_statistics and "weight" not in shapes else "weight"], ["bias"]
    if not all(shapes.get(role) for role in weight_roles):
        return None
    weight_shapes = tuple(shapes[role] for role in weight_roles)
    biases = {role: shape for role, shape in shapes.items() if role not in (*weight_roles, *STATISTICS)}
    if biases and biases != dict.fromkeys(bias_roles, weight_shapes[0][:1]):
        return None
    return Signature(weight_shapes, suffix.endswith("_reverse"), bool(biases), has_statistics)


def get_sort_key(name: str) -> list[str]:
    """Return a key that sorts runs of digits by value, so that `2` precedes `10`."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"([0-9]+)", name)]


def is_ordered_before(first: Module, second: Module) -> bool:
    """Return whether the keys put `first` before `second`: by index in a container, or by layer in a recurrent stack.

    The order of the keys in a file is no evidence: it is the order of declaration, or alphabetical.
    """
    if first.path == second.path:
        return get_sort_key(first.suffix) < get_sort_key(second.suffix)
    segments = itertools.zip_longest(first.path.split("."), second.path.split("."), fillvalue="")
    left, right = next((pair for pair in segments if pair[0] != pair[1]), ("", ""))
    return left.isdecimal() and right.isdecimal() and int(left) < int(right)
