"""Grouping of unsorted items by key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def group_by[Item, Key: Hashable](items: Iterable[Item], get_key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return `items` grouped by key, in their original order. A missing key gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return groups
