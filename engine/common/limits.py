"""Limits on the size of a request. Each is checked before the memory or the time is spent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import ErrorCode, FieldPath, RefusalError
from .messages import LocalizedMessage, create_message


@dataclass(frozen=True)
class Limits:
    """Upper bounds on one operation. Counts of cells and numbers are in float64 elements."""

    nesting: int = 8
    layers: int = 400
    parameters: int = 1_000_000
    time_steps: int = 2_000
    trace_cells: int = 3_000_000
    working_cells: int = 16_000_000
    multiplications: int = 2_000_000_000
    file_bytes: int = 32_000_000
    file_numbers: int = 2_000_000
    search_cost: int = 400_000_000
    training_steps: int = 20_000
    training_multiplications: int = 200_000_000_000
    training_bytes: int = 64_000_000
    training_seconds: int = 120
    checkpoint_bytes: int = 32_000_000
    """One training checkpoint as JSON. A client must be able to send it back in a request."""


MAX_NESTING_DEPTH = 32
"""The schema's fixed bound on nested layers, which protects validation itself. It caps `Limits.nesting`."""


_TRACE_ELEMENTS, _USE_SMALLER_BATCH = create_message("trace elements"), create_message("Use a smaller batch.")
_TIME_STEPS, _USE_SHORTER_SEQUENCES = create_message("time steps"), create_message("Use shorter sequences.")


def check_limit(
    amount: int, limit: int, quantity: LocalizedMessage, remedy: LocalizedMessage, path: FieldPath = ()
) -> None:
    """Raise `RefusalError` at `path` if `amount` exceeds `limit`, naming `quantity` and suggesting `remedy`."""
    if amount > limit:
        message = create_message(
            "This needs {amount} {what}, and the limit is {limit}. {remedy}",
            amount=f"{amount:,}",
            what=quantity,
            limit=f"{limit:,}",
            remedy=remedy,
        )
        raise RefusalError(message, path, ErrorCode.LIMIT_EXCEEDED)


def check_batch_sizes(sizes: Iterable[int], limits: Limits, path: FieldPath = ("data",)) -> None:
    """Raise `RefusalError` at `path` if an array of the shape `sizes` exceeds `limits`. Call it before allocating."""
    check_limit(math.prod(sizes), limits.trace_cells, _TRACE_ELEMENTS, _USE_SMALLER_BATCH, path)


def check_time_step_count(time_step_count: int, limits: Limits, path: FieldPath) -> None:
    """Raise `RefusalError` at `path` if `time_step_count` exceeds `limits.time_steps`."""
    check_limit(time_step_count, limits.time_steps, _TIME_STEPS, _USE_SHORTER_SEQUENCES, path)
