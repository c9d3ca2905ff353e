"""The limits and errors that all formats share."""

from collections.abc import Container, Sequence

import numpy as np

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.limits import Limits, check_limit
from ....engine.common.messages import LocalizedMessage, create_message

MAX_ARRAY_COUNT = 5_000
MAX_ROW_COUNT = 200_000
MAX_PRINTOUT_LENGTH = 1_000_000


def check_file_limit(amount: int, limit: int, quantity: LocalizedMessage) -> None:
    """Raise `RefusalError` if `amount` exceeds `limit`. `quantity` names what is counted."""
    check_limit(amount, limit, quantity, create_message("Save a subset of the data."))


def check_element_count(count: int, limits: Limits) -> None:
    """Raise `RefusalError` if a file may not contain `count` numbers."""
    check_file_limit(count, limits.file_numbers, create_message("numbers in one file"))


def check_array_count(count: int) -> None:
    """Raise `RefusalError` if a file may not contain `count` arrays."""
    check_file_limit(count, MAX_ARRAY_COUNT, create_message("arrays in one file"))


def check_row_count(count: int, limit: int = MAX_ROW_COUNT) -> None:
    """Raise `RefusalError` if a text's `count` of lines or lists exceeds `limit`."""
    check_limit(count, limit, create_message("rows of text"), create_message("Save a subset, or use a .npy file."))


def check_printout_length(text: str) -> None:
    """Raise `RefusalError` if `text` is too long for the parsers of printouts and source code."""
    hint = create_message("Save a subset, or use a .npy file.")
    check_limit(len(text), MAX_PRINTOUT_LENGTH, create_message("characters of printout"), hint)


def check_nesting_depth(depth: int, limits: Limits) -> None:
    """Raise `RefusalError` if an array may not have `depth` axes."""
    check_limit(depth, limits.nesting, create_message("levels of nesting"), create_message("Remove the extra axes."))


def check_unique_name(name: str, names: Container[str]) -> None:
    """Raise `RefusalError` if the array name `name` is already in `names`."""
    if name in names:
        message = create_message("Two arrays are named “{name}”. Rename one.", name=name)
        raise RefusalError(message, (), ErrorCode.DUPLICATE_NAME)


def format_element(name: str, flat_index: int, shape: Sequence[int]) -> str:
    """Return an address such as `W[1, 0]` for the element at `flat_index` of the array `name`."""
    return f"{name}{[int(index) for index in np.unravel_index(flat_index, shape)] if shape else ''}"


def create_parse_error(message: LocalizedMessage) -> RefusalError:
    """Return the error for content that is invalid in its format."""
    return RefusalError(message, (), ErrorCode.INVALID_FILE)


def create_no_numbers_error() -> RefusalError:
    """Return the error for content without any element."""
    return create_parse_error(create_message("Found no numbers, expected an array such as [[1, 2], [3, 4]]."))


def create_corrupt_file_error(format_name: str) -> RefusalError:
    """Return the error for a binary file that its library cannot decode."""
    message = create_message("The {format} file is corrupt or truncated. Save it again.", format=format_name)
    return create_parse_error(message)
