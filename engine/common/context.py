"""What a caller controls about a computation: its limits, its cancellation and its plan cache."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .cache import SizeBoundedCache
from .limits import Limits

PLAN_CACHE_BYTES = 32_000_000


class OperationCancelledError(Exception):
    """The context's `is_cancelled` returned True."""


@dataclass(frozen=True)
class ExecutionContext:
    """Use `dataclasses.replace` to derive a context that shares this one's plan cache."""

    limits: Limits = field(default_factory=Limits)
    is_cancelled: Callable[[], bool] | None = None
    """Polled before each forward pass and inside long analyses."""
    plan_cache: SizeBoundedCache[Any] = field(default_factory=lambda: SizeBoundedCache(PLAN_CACHE_BYTES), compare=False)

    def check_cancellation(self) -> None:
        """Raise `OperationCancelledError` if the caller has cancelled the computation."""
        if self.is_cancelled and self.is_cancelled():
            raise OperationCancelledError


DEFAULT_CONTEXT = ExecutionContext()
