"""Conversion of one table column to numbers or class indices."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import LocalizedMessage, create_message
from ....engine.common.shapes import Array
from .cells import (
    MISSING,
    NUMBER_FORMATS,
    describe_invalid_cell,
    is_formatted_number,
    is_word,
    locate_cell,
    normalize_number,
    try_parse_number,
)

# An integer with a unit ("15 min") names a class, unless the column has more distinct values than this.
MAX_NUMBERED_CLASS_COUNT = 10
# Letter case can be all that distinguishes codes of this length: a and A, Aa and AA.
MAX_CODE_LENGTH = 2
QUANTITY = re.compile(r"(?P<sign>[-+]?)(?P<prefix>[^\w\s.,+-]?) ?(?P<number>[-+]?[\d.,' ]*\d) ?(?P<suffix>[^\d.,]*)")


class SourceColumn(NamedTuple):
    """An unparsed column. `position` counts from 1, and `lines` has each cell's line number."""

    name: str
    position: int
    cells: Sequence[str]
    lines: list[int]

    def locate_cell(self, row_index: int) -> LocalizedMessage:
        """Return the line and cell number of the cell at `row_index`, for a message."""
        return locate_cell(self.lines[row_index], self.position)


class ParsedColumn(NamedTuple):
    """`values` is NaN where a cell is missing or invalid, and `error` describes the first such cell."""

    values: Array
    classes: list[str] | None = None
    error: LocalizedMessage | None = None


def parse_plain_floats(cells: Sequence[str]) -> Array | None:
    """Return `cells` as an array if all are plain finite numbers. This is the fast path."""
    with suppress(ValueError):
        numbers = np.fromiter(map(float, cells), np.float64, len(cells))
        if np.isfinite(numbers).all() and "_" not in "".join(cells):
            return numbers
    return None


def strip_unit(column: SourceColumn, notes: list[LocalizedMessage]) -> SourceColumn:
    """Return `column` without the currency sign or unit that all its cells share, if they are measurements."""
    numbers, units = {}, set()
    for cell in set(column.cells):
        if MISSING.fullmatch(cell):
            continue
        match = len(cell) < 60 and try_parse_number(cell) is None and QUANTITY.fullmatch(cell)
        if not match or not is_formatted_number(match["number"]):
            return column
        numbers[cell] = match["sign"] + match["number"]
        units.add((match["prefix"], match["suffix"]))
    if len(units) != 1:
        return column
    [(prefix, suffix)] = units
    unit = prefix + suffix
    is_currency = any(unicodedata.category(character) == "Sc" for character in unit)
    is_measurement = len(numbers) > MAX_NUMBERED_CLASS_COUNT or not all(map(str.isdecimal, numbers.values()))
    is_unit = not prefix and (any(map(str.isalpha, suffix)) or "°" in unicodedata.normalize("NFKC", suffix))
    if not (is_currency or (is_unit and is_measurement)):
        return column
    notes.append(
        create_message("Read column “{name}” as numbers, without the unit “{unit}”.", name=column.name, unit=unit)
    )
    return column._replace(cells=[numbers.get(cell, cell) for cell in column.cells])


def is_class_column(cells: Sequence[str], has_name: bool) -> bool:
    """Return whether `cells` are class names. Otherwise any text among them is a typo in a numeric column."""
    present = [cell for cell in set(cells) if not MISSING.fullmatch(cell)]
    if number_count := sum(map(_is_number, present)):
        # Among many codes, a few look like numbers by accident: 00M, 0E0, ABQ.
        if has_name and 20 * number_count < sum(map(is_word, present)):
            return True
        # A few levels that are mostly words may include an integer: front, rear, 4.
        if (
            not has_name
            or len(present) > MAX_NUMBERED_CLASS_COUNT
            or any(re.search(r"\d[.,]\d", cell) for cell in present)
        ):
            return False
        return 2 * len(present) <= len(cells) < 2 * sum(map(is_word, cells))
    if any(map(is_word, present)):
        return True
    # All start with a digit. Repeated ones are levels (3rd, 10-19); distinct decimals are malformed measurements.
    has_repeats = len(present) < len(cells)
    if any(re.fullmatch(r"\D{0,2}\d*[.,]\d+\D*|\(?\d+[-)]", cell) for cell in present):
        return has_name and 2 * len(present) <= len(cells) and all(re.search(r"[^\W\d]", cell) for cell in present)
    return bool(present) and (has_name or has_repeats or all(re.search(r"[^\W\d]{2}", cell) for cell in present))


def _is_number(cell: str) -> bool:
    return try_parse_number(cell) is not None or is_formatted_number(cell)


def parse_classes(column: SourceColumn, notes: list[LocalizedMessage]) -> ParsedColumn:
    """Return the class indices of `column`. Names that differ only in case, spacing or Unicode form are one class."""
    counts = Counter(cell for cell in column.cells if not MISSING.fullmatch(cell))
    spellings: dict[str, list[str]] = {}
    for cell, _ in counts.most_common():
        spellings.setdefault(_get_class_key(cell), []).append(cell)
    groups = list(spellings.values())
    merged = [group for group in groups if len({normalize_name(cell) for cell in group}) > 1]
    error = None
    if merged and all(len(key) <= MAX_CODE_LENGTH for key in spellings):
        first, second, *_ = merged[0]
        error = create_message(
            "{location} is “{second}”, but other cells are “{first}”. Use one spelling, or rename one of the classes.",
            location=column.locate_cell(column.cells.index(second)),
            first=first,
            second=second,
        )
        groups, merged = [group[:1] for group in groups], []
    groups.sort(key=lambda group: _get_class_key(group[0]) if merged else normalize_name(group[0]))
    classes = [normalize_name(group[0]) for group in groups]
    for group in merged[:5]:
        notes.append(
            create_message("Read {spellings} as one class.", spellings=", ".join(f"“{cell}”" for cell in group))
        )
    listed = ", ".join(f"{index} = {name}" for index, name in enumerate(classes[:20]))
    notes.append(create_message("Column “{name}” contains class names: {classes}.", name=column.name, classes=listed))
    indices = {cell: index for index, group in enumerate(groups) for cell in group}
    values = np.array([indices.get(cell, math.nan) for cell in column.cells], dtype=np.float64)
    if not error and (is_missing := np.isnan(values)).any():
        location = column.locate_cell(int(is_missing.argmax()))
        error = create_message("{location} has no class name. Enter one, or remove the row.", location=location)
    return ParsedColumn(values, classes, error)


def normalize_name(cell: str) -> str:
    """Return the column or class name `cell` in NFC, with each run of whitespace as one space."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _get_class_key(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def detect_decimal_mark(
    columns: list[SourceColumn], other_columns: list[SourceColumn], delimiter: str, notes: list[LocalizedMessage]
) -> str:
    """Return the decimal mark of `columns`, with `other_columns` as further evidence. Raise if both marks fit."""
    with_comma = (
        (column, index)
        for column in columns
        if "," in "".join(column.cells)
        for index, cell in enumerate(column.cells)
        if "," in cell and is_formatted_number(cell)
    )
    if not (example := next(with_comma, None)):
        return "."
    mark: str | None = "."
    if delimiter in ";\t":
        fitting_marks = (
            [mark for mark, pattern in NUMBER_FORMATS.items() if pattern.fullmatch(cell)]
            for column in columns + other_columns
            for cell in column.cells
        )
        mark = next((marks[0] for marks in fitting_marks if len(marks) == 1), "," if delimiter == ";" else None)
    if mark is None:
        column, index = example
        message = create_message(
            "{location} is “{cell}”, whose comma may mark decimals or thousands. "
            "Use decimal points, and no thousands separators."
        ).with_values(location=column.locate_cell(index), cell=column.cells[index])
        raise RefusalError(message, (), ErrorCode.AMBIGUOUS_INPUT)
    notes.append(
        create_message("Read commas as decimal marks.")
        if mark == ","
        else create_message("Read commas as thousands separators.")
    )
    return mark


def parse_numbers(column: SourceColumn, decimal_mark: str, allow_non_finite: bool) -> ParsedColumn:
    """Return the numbers in `column`, which uses `decimal_mark`."""
    values = np.full(len(column.cells), math.nan)
    error = None
    for index, cell in enumerate(column.cells):
        is_formatted = NUMBER_FORMATS[decimal_mark].fullmatch(cell)
        has_wrong_mark = (
            decimal_mark == "," and not is_formatted and NUMBER_FORMATS["."].fullmatch(cell) and "." in cell
        )
        number = (
            None if has_wrong_mark else try_parse_number(normalize_number(cell, decimal_mark) if is_formatted else cell)
        )
        if number is not None and (allow_non_finite or math.isfinite(number)):
            values[index] = number
        elif error is None and has_wrong_mark:
            error = create_message("{location} is “{cell}”, but other cells have decimal commas. Use one decimal mark.")
            error = error.with_values(location=column.locate_cell(index), cell=cell)
        elif error is None:
            error = describe_invalid_cell(cell, column.locate_cell(index))
    return ParsedColumn(values, None, error)
