"""Pairs a network's slots with a file's modules, and its parameters with standalone arrays.

A pair is made only where the keys and shapes determine it. Candidates are looked up by hash, never compared pairwise.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.grouping import group_by
from ....engine.common.messages import create_message
from ....engine.rules.expressions import Tensor
from .modules import Module, Sizes, get_sort_key, is_ordered_before
from .slots import Slot

type Evidence = Literal["name", "order", "shape", "assignment"]
type Pairs = dict[str, tuple[str, Evidence]]
"""For each target (a slot or a parameter), the name of its source (a module or an array) and the reason."""

# The usual module names for the parts of one layer, which have equal shapes.
_RECURRENT_PARTS = {"encoder": r"(?<![a-z])enc", "decoder": r"(?<![a-z])dec"}
_PROJECTION_PARTS = {
    "q": r"(?<![a-z])(w?q|query)(?![a-z])",
    "k": r"(?<![a-z])(w?k|key)(?![a-z])",
    "v": r"(?<![a-z])(w?v|value)(?![a-z])",
}
_STANDALONE_ROLE = re.compile(
    r"(?:.*[./])?(?:(?P<W>w|weights?)|(?P<b>b|bias(?:es)?)|(?P<gamma>gamma)|(?P<beta>beta))_?[0-9]*", re.IGNORECASE
)


@dataclass(frozen=True)
class Ambiguity:
    """Targets that can each load any of the sources. `assignments` selects one for each."""

    targets: list[str]
    sources: list[str]


def pair_modules(
    slots: Sequence[Slot], modules: Sequence[Module], unsupported_shapes: set[Sizes]
) -> tuple[Pairs, list[Ambiguity]]:
    """Return the pairs that the file determines, and the candidates of the other slots.

    A slot whose weight has one of `unsupported_shapes` may belong to an unsupported module, so it needs a name.
    """
    modules = sorted(modules, key=lambda module: get_sort_key(module.name))
    pairs: dict[Slot, tuple[Module, Evidence]] = {}
    for get_names in (_get_full_names, _get_short_names):
        free_slots, free_modules = _get_unpaired(slots, modules, pairs)
        modules_by_name = defaultdict(list)
        for module in free_modules:
            for name in get_names(module):
                modules_by_name[name, _get_shape_key(module)].append(module)
        paired = set()
        for slot in free_slots:
            names = {slot.name.replace(".", "_"), *([slot.node.name] if slot.part in ("forward", "reverse") else [])}
            candidates = [module for name in names for module in modules_by_name[name, _get_shape_key(slot)]]
            if (
                len(candidates) == 1
                and candidates[0].signature in slot.get_signatures()
                and candidates[0] not in paired
            ):
                pairs[slot] = (candidates[0], "name")
                paired.add(candidates[0])
    # A default name can equal a module's by coincidence: the file may count from `dense0`, and the defaults from 1.
    for group in group_by(slots, _get_shape_key).values():
        if not all(slot in pairs for slot in group):
            for slot in group:
                if not slot.node.layer.name:
                    pairs.pop(slot, None)

    free_slots, free_modules = _get_unpaired(slots, modules, pairs)
    layer_names = {slot.node.name for slot in slots}
    # A module with the name of a layer that it does not fit is not assumed to be another layer.
    eligible = (module for module in free_modules if module.suffix or module.path not in layer_names)
    modules_by_shape = group_by(eligible, _get_shape_key)
    for key, group in group_by(free_slots, _get_shape_key).items():
        if group[0].weight_shapes[0] not in unsupported_shapes:
            pairs |= _pair_equal_shapes(group, modules_by_shape[key])

    unnamed = [slot for slot in slots if slot in pairs and pairs[slot][1] != "name"]
    if any(
        _is_executed_before(first, second) and is_ordered_before(pairs[second][0], pairs[first][0])
        for first, second in itertools.pairwise(unnamed)
    ):
        for slot in unnamed:  # The shapes contradict the file's indices, so the file is of another network.
            del pairs[slot]

    free_slots, free_modules = _get_unpaired(slots, modules, pairs)
    modules_by_signature = group_by(free_modules, lambda module: module.signature)
    ambiguities = [
        Ambiguity([slot.name for slot in group], sorted(sources, key=get_sort_key))
        for signatures, group in group_by(free_slots, Slot.get_signatures).items()
        if (sources := [module.name for signature in signatures for module in modules_by_signature[signature]])
    ]
    return {slot.name: (module.name, evidence) for slot, (module, evidence) in pairs.items()}, ambiguities


def _get_unpaired(
    slots: Sequence[Slot], modules: Sequence[Module], pairs: Mapping[Slot, tuple[Module, Evidence]]
) -> tuple[list[Slot], list[Module]]:
    paired = {module for module, _ in pairs.values()}
    return [slot for slot in slots if slot not in pairs], [module for module in modules if module not in paired]


def _get_shape_key(item: Slot | Module) -> tuple[tuple[Sizes, ...], bool]:
    properties = item if isinstance(item, Slot) else item.signature
    return properties.weight_shapes, properties.is_reverse


def _get_full_names(module: Module) -> set[str]:
    return {module.path.replace(".", "_")}


def _get_short_names(module: Module) -> set[str]:
    """Return the last path segment and, for a part such as `attn.query` or `attn_query`, `attn_q`."""
    *parents, name = module.path.split(".")
    part = _get_part(module)
    return {name, *(f"{owner}_{part}" for owner in (*parents, name.rpartition("_")[0]) if part)}


def _get_part(module: Module) -> str:
    """Return the part of a layer that the module's path names, or "" if it names none or several."""
    path = module.path.lower()
    patterns = _RECURRENT_PARTS if "weight_ih" in module.keys else _PROJECTION_PARTS
    parts = [part for part, pattern in patterns.items() if re.search(pattern, path)]
    return parts[0] if len(parts) == 1 else ""


def _pair_equal_shapes(slots: list[Slot], modules: list[Module]) -> dict[Slot, tuple[Module, Evidence]]:
    """Pair slots and modules of one weight shape: by part name, by index, then by the presence of other arrays."""
    pairs: dict[Slot, tuple[Module, Evidence]] = {}
    modules_by_part = group_by(modules, _get_part)
    for part, group in group_by(slots, lambda slot: slot.part).items():
        if part:
            pairs |= _pair_in_order(group, modules_by_part[part], "name")
    slots, modules = _get_unpaired(slots, modules, pairs)
    signatures = {module.signature for module in modules}
    signatures = {signature for signature in signatures if any(slot.is_identified_by(signature) for slot in slots)}
    modules = [module for module in modules if module.signature in signatures]
    if len(slots) < len(modules):
        return pairs
    pairs |= _pair_in_order(slots, modules)
    # Fewer layer types accept a module with more arrays, so those signatures are eliminated first.
    for signature in sorted(signatures, reverse=True):
        slots, modules = _get_unpaired(slots, modules, pairs)
        group = [slot for slot in slots if slot.is_identified_by(signature)]
        pairs |= _pair_in_order(group, [module for module in modules if module.signature == signature])
    return pairs


def _pair_in_order(
    slots: list[Slot], modules: list[Module], evidence: Evidence | None = None
) -> dict[Slot, tuple[Module, Evidence]]:
    """Pair the lists element by element if they have equal lengths and both are totally ordered; else pair none."""
    is_determined = (
        len(slots) == len(modules)
        and all(slot.is_identified_by(module.signature) for slot, module in zip(slots, modules, strict=True))
        and all(itertools.starmap(_is_executed_before, itertools.pairwise(slots)))
        and all(itertools.starmap(is_ordered_before, itertools.pairwise(modules)))
    )
    if not is_determined:
        return {}
    evidence = "order" if len(slots) > 1 else evidence or "shape"
    return {slot: (module, evidence) for slot, module in zip(slots, modules, strict=True)}


def _is_executed_before(first: Slot, second: Slot) -> bool:
    """For slots in plan order, return False if they are parts of one layer or lie in sibling `parallel` branches."""
    path = first.node.path
    index = next((i for i, (a, b) in enumerate(zip(path, second.node.path, strict=False)) if a != b), None)
    return index is not None and path[index - 1] != "branches"


def squeeze_shape(shape: Sizes) -> Sizes:
    """Return `shape` without its axes of size 1."""
    return tuple(size for size in shape if size != 1)


def pair_standalone_arrays(
    parameters: Sequence[Tensor], shapes: Mapping[str, Sizes], is_transposed: Callable[[Tensor], bool]
) -> tuple[Pairs, list[Ambiguity]]:
    """Pair a parameter with the only array that has its shape and whose name gives its role, such as `W1` or `b1`.

    `shapes` maps the arrays' keys to their shapes. Returns the pairs, and the candidates of the other parameters.
    """

    def get_role(key: str) -> str | None:
        match = _STANDALONE_ROLE.fullmatch(key)
        return match.lastgroup if match else None

    pairs: Pairs = {}
    ambiguities = []
    keys_by_shape = group_by(sorted(shapes, key=get_sort_key), lambda key: squeeze_shape(shapes[key]))
    groups = group_by(parameters, lambda item: squeeze_shape(item.shape.sizes)[:: -1 if is_transposed(item) else 1])
    for shape, group in groups.items():
        keys_by_role = group_by(keys_by_shape[shape], get_role)
        for role, targets in group_by(group, lambda parameter: parameter.name.rpartition(".")[2]).items():
            if len(targets) == len(keys_by_role[role]) == 1:
                pairs[targets[0].name] = (keys_by_role[role][0], "shape")
        paired = {pairs[parameter.name][0] for parameter in group if parameter.name in pairs}
        names = [parameter.name for parameter in group if parameter.name not in pairs]
        if names and (sources := [key for key in keys_by_shape[shape] if key not in paired]):
            ambiguities.append(Ambiguity(names, sources))
    return pairs, ambiguities


def apply_assignments(pairs: Pairs, assignments: Mapping[str, str | None]) -> Pairs:
    """Return `pairs` overridden by the caller's `assignments`, where None leaves a target unfilled."""
    targets_by_source: dict[str, str] = {}
    for target, source in assignments.items():
        if source is not None and (other := targets_by_source.setdefault(source, target)) != target:
            message = create_message(
                "assignments uses {source} for both {first} and {second}.", source=source, first=other, second=target
            )
            raise RefusalError(message, ("assignments", target), ErrorCode.CONFLICTING_FIELDS)
    result = {
        target: pair for target, pair in pairs.items() if target not in assignments and pair[0] not in targets_by_source
    }
    return result | {target: (source, "assignment") for source, target in targets_by_source.items()}
