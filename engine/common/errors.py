"""The error for a request that cannot run, with a stable code for programs to branch on."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto

from .messages import LocalizedMessage

type FieldPath = tuple[str | int, ...]


class ErrorCode(StrEnum):
    """The category of a `RefusalError`. Messages may be reworded or translated; these values stay."""

    INVALID_VALUE = auto()
    MISSING_FIELD = auto()
    UNKNOWN_FIELD = auto()
    CONFLICTING_FIELDS = auto()
    UNKNOWN_NAME = auto()
    DUPLICATE_NAME = auto()
    INDEX_OUT_OF_RANGE = auto()
    SHAPE_MISMATCH = auto()
    INCOMPATIBLE_LAYER = auto()
    INCOMPATIBLE_TASK = auto()
    INCOMPATIBLE_LOSS = auto()
    INVALID_INITIAL_STATE = auto()
    INVALID_OPTIMIZER_STATE = auto()
    INVALID_LOSS_STEP = auto()
    LABEL_COUNT_MISMATCH = auto()
    CLASS_COUNT_MISMATCH = auto()
    LIMIT_EXCEEDED = auto()
    INVALID_FILE = auto()
    AMBIGUOUS_INPUT = auto()
    UNSUPPORTED = auto()


class RefusalError(Exception):
    """A request that cannot run. `path` leads to the offending field, such as `("layers", 0, "units")`."""

    def __init__(self, message: LocalizedMessage, path: FieldPath, code: ErrorCode) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.code = code

    def __str__(self) -> str:
        return str(self.message)


@contextmanager
def override_error_code(code: ErrorCode) -> Iterator[None]:
    """Set `code` on any `RefusalError` from the block or decorated function, unless it reports an exceeded limit."""
    try:
        yield
    except RefusalError as error:
        if error.code != ErrorCode.LIMIT_EXCEEDED:
            error.code = code
        raise
