"""The `include` option, which selects tensors by name."""

from collections.abc import Collection

from ...engine import ErrorCode, RefusalError
from ...engine.common.limits import check_limit
from ...engine.common.messages import create_message
from ...engine.nn.optimizers import match_names

MAX_COMPARISON_COUNT = 500_000
"""The limit on the number of distinct wildcard patterns times the number of tensors."""


def select_tensor_names(names: Collection[str], include: str | None) -> list[str]:
    """Return the `names` that match any comma-separated pattern in `include`, in their order; all of them for None."""
    if include is None:
        return list(names)
    patterns = dict.fromkeys(filter(None, include.split(",")))
    check_limit(
        len(names) * sum("*" in pattern for pattern in patterns),
        MAX_COMPARISON_COUNT,
        create_message("comparisons of a pattern with a tensor name"),
        create_message("Use fewer patterns with * in include."),
        ("include",),
    )
    selected: set[str] = set()
    for pattern in patterns:
        if not (matches := _find_matches(pattern, names) or _find_matches(pattern.strip(), names)):
            message = create_message(
                "The pattern “{pattern}” in include matches no tensor. Tensor names: {names}",
                pattern=pattern,
                names=", ".join(names),
            )
            raise RefusalError(message, ("include",), ErrorCode.UNKNOWN_NAME)
        selected.update(matches)
    return [name for name in names if name in selected]


def _find_matches(pattern: str, names: Collection[str]) -> list[str]:
    if "*" in pattern:
        return match_names(pattern, names)
    return [pattern] if pattern in names else []
