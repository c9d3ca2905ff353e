"""Conversion of nested lists to arrays, and of JSON objects to named arrays."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message
from ....engine.common.shapes import Array
from .checks import (
    MAX_ARRAY_COUNT,
    check_array_count,
    check_element_count,
    check_nesting_depth,
    check_row_count,
    check_unique_name,
    create_parse_error,
    format_element,
)
from .result import ParseResult, ParseState

STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|\[')

type LineLookup = Callable[[list[Any]], int]
"""Returns the line number at which a parsed list starts."""


def read_json(text: str, state: ParseState) -> ParseResult | None:
    """Return the arrays in `text`, or None if it is not a JSON list or object. Nested keys are joined with dots."""
    if not text.lstrip().startswith(("[", "{")):
        return None
    check_element_count(text.count(","), state.context.limits)
    check_row_count(text.count("[") + text.count("{"), state.context.limits.file_numbers // 4)
    try:
        document = from_json(text)
    except ValueError:
        return None

    def find_line(row: list[Any]) -> int:
        offsets = (match.start() for match in STRING_OR_BRACKET.finditer(text) if match[0] == "[")
        offset = next(offset for item, offset in zip(_iterate_lists(document), offsets, strict=False) if item is row)
        return text.count("\n", 0, offset) + 1

    entries = list(islice(_iterate_entries(document, (), state), MAX_ARRAY_COUNT + 1))
    check_array_count(len(entries))
    arrays: dict[str, Array] = {}
    skipped_names = []
    for name, value in entries:
        state.context.check_cancellation()
        if isinstance(value, str) and not state.numbers_only:
            skipped_names.append(name)
        else:
            check_unique_name(name, arrays)
            arrays[name] = convert_nested_lists(name, value, find_line, state)
    if skipped_names:
        state.notes.append(create_message("Skipped string values: {names}.", names=", ".join(skipped_names)))
    return ParseResult(arrays)


def convert_nested_lists(name: str, nested: object, find_line: LineLookup, state: ParseState) -> Array:
    """Return `nested` as the array `name`. It is flattened one axis at a time, so that an error has an index."""
    shape: list[int] = []
    items: list[Any] = [nested]
    while list in (item_types := set(map(type, items))):
        if len(item_types) > 1 or len(set(map(len, items))) > 1:
            raise _create_ragged_error(name, items, shape, find_line)
        shape.append(len(items[0]))
        check_nesting_depth(len(shape), state.context.limits)
        items = list(chain.from_iterable(items))
    if invalid_types := item_types & ({str, dict, bool} if state.numbers_only else {str, dict}):
        index = next(index for index, item in enumerate(items) if type(item) in invalid_types)
        message = create_message("{element} is {value}, expected a number. Use plain numbers, or save a table as CSV.")
        value = to_json(items[index]).decode()
        raise create_parse_error(message.with_values(element=format_element(name, index, shape), value=value))
    try:
        return np.array(items, dtype=np.float64).reshape(shape)
    except OverflowError:  # A JSON integer has any number of digits.
        raise create_parse_error(create_message("{name} overflows float64.", name=name)) from None


def _create_ragged_error(name: str, items: list[Any], shape: list[int], find_line: LineLookup) -> RefusalError:
    """Return the error for the first of `items` whose length is not the most common one."""
    lengths = [len(item) if isinstance(item, list) else None for item in items]
    [(expected_length, _)] = Counter(lengths).most_common(1)
    index = next(index for index, length in enumerate(lengths) if length != expected_length)
    if lengths[index] is None:
        message = create_message("{element} is a scalar, expected a list of length {expected}.")
    elif expected_length is None:
        message = create_message("Line {line}: {element} is a list, expected a number.", line=find_line(items[index]))
    else:
        message = create_message(
            "Line {line}: {element} has length {length}, expected {expected}. Complete the row, or pad the sequences."
        ).with_values(line=find_line(items[index]), length=lengths[index])
    message = message.with_values(element=format_element(name, index, shape), expected=expected_length)
    return RefusalError(message, (), ErrorCode.SHAPE_MISMATCH)


def _iterate_entries(value: object, path: tuple[str, ...], state: ParseState) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        check_nesting_depth(len(path), state.context.limits)
        for key, item in value.items():
            yield from _iterate_entries(item, (*path, key), state)
    else:
        yield ".".join(path) if path else "data", value


def _iterate_lists(value: object) -> Iterator[list[Any]]:
    """Yield the lists in the JSON `value`, in the order of their opening brackets."""
    if isinstance(value, list):
        yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_lists(item)
