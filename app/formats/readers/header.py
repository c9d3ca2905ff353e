"""Separation of a table's titles and header from its data rows."""

import re
from collections import Counter
from enum import IntEnum
from itertools import pairwise, zip_longest

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import LocalizedMessage, create_message
from .cells import MISSING, NUMBER_START, is_range, is_word, locate_cell, try_parse_number
from .dates import YEAR_RANGE, is_date
from .records import SAMPLE_LINE_COUNT, Row

MAX_PREAMBLE_ROW_COUNT = 30
# This many columns are enough to distinguish a header from data.
MAX_INSPECTED_COLUMN_COUNT = 200
HEADER_PATH = ("header",)


class CellKind(IntEnum):
    """A cell is evidence of a header if its kind is greater than its column's."""

    MISSING = 0
    NUMBER = 1
    """Includes a mistyped number, such as 0..44."""
    NUMERIC_TEXT = 2
    """Starts with a digit: 3rd, 15 min, 2024-01-05."""
    WORD = 3


def classify_cell(cell: str) -> CellKind:
    """Return the kind of one stripped `cell`."""
    if try_parse_number(cell) is not None:
        return CellKind.NUMBER
    if MISSING.fullmatch(cell):
        return CellKind.MISSING
    if not NUMBER_START.match(cell):
        return CellKind.WORD
    is_text = re.search(r"[^\W\d]{2}|[\u3040-\ud7a3]", cell) or is_date(cell)
    return CellKind.NUMERIC_TEXT if is_text else CellKind.NUMBER


def classify_row(row: Row) -> list[CellKind]:
    """Return the kinds of the first `MAX_INSPECTED_COLUMNS` cells of `row`."""
    return [classify_cell(cell) for cell in row.cells[:MAX_INSPECTED_COLUMN_COUNT]]


class TableProfile:
    """The width and column kinds of the data, taken from the last rows, which no title or header precedes."""

    def __init__(self, rows: list[Row]) -> None:
        classified = [(row, classify_row(row)) for row in reversed(rows[-SAMPLE_LINE_COUNT:])]
        numeric = [entry for entry in classified if {CellKind.NUMBER, CellKind.NUMERIC_TEXT} & set(entry[1])]
        self.has_numbers = bool(numeric)
        sample = numeric or classified
        self.width = Counter(row.field_count for row, _ in sample).most_common(1)[0][0]
        sample = [entry for entry in sample if entry[0].field_count == self.width]
        self.filled_width = max(len(row.cells) for row, _ in sample)
        columns = zip_longest(*(kinds for _, kinds in sample), fillvalue=CellKind.MISSING)
        self.kinds = [_get_column_kind([kind for kind in column if kind]) for column in columns]

    def find_mismatches(self, kinds: list[CellKind]) -> list[int]:
        """Return the indices at which a row with `kinds` has text where the data is more numeric."""
        pairs = enumerate(zip(kinds, self.kinds, strict=False))
        return [index for index, (kind, column_kind) in pairs if column_kind and kind > column_kind]


def _get_column_kind(kinds: list[CellKind]) -> CellKind:
    if kinds and 2 * kinds.count(CellKind.NUMBER) >= len(kinds):
        return CellKind.NUMBER
    return max(kinds, default=CellKind.MISSING)


def split_header(
    rows: list[Row],
    profile: TableProfile,
    delimiter: str,
    header: bool | None,
    is_pasted: bool,
    notes: list[LocalizedMessage],
) -> tuple[list[str] | None, list[Row]]:
    """Return the column names ("" for an unnamed column), if any, and the data rows. Skipped rows go to `notes`.

    `header` states whether the table has a header. With None it is detected, and an ambiguous first row is an error.
    """
    preamble_count = _count_preamble_rows(rows, profile)
    preamble, rows = rows[:preamble_count], rows[preamble_count:]
    header_row = _select_header_row(preamble, rows, profile, delimiter)
    if header is not False and not header_row and preamble and delimiter == ",":
        _reject_decimal_commas(preamble[-1], rows)
    if header is False and header_row and len(header_row.cells) >= profile.filled_width:
        index = preamble.index(header_row)
        preamble, rows, header_row = preamble[:index], preamble[index:] + rows, None
    elif header is False:
        header_row = None
    elif not header_row and (header or _has_numeric_header(rows, profile, is_pasted)):
        header_row, *rows = rows
    for row in preamble:
        if row is not header_row:
            notes.append(
                create_message("Skipped line {line} as a title: “{text}”.", line=row.line, text=" ".join(row.cells))
            )
    if not header_row:
        return None, rows
    if _is_index_name_omitted(header_row, rows, profile, delimiter):
        return ["", *header_row.cells], rows
    padding = min(header_row.field_count, profile.filled_width) - len(header_row.cells)
    return header_row.cells + [""] * padding, rows


def _count_preamble_rows(rows: list[Row], profile: TableProfile) -> int:
    count, found_header = 0, False
    for index, (row, next_row) in enumerate(pairwise(rows[:MAX_PREAMBLE_ROW_COUNT])):
        kinds = classify_row(row)
        is_full_header = len(row.cells) >= profile.filled_width > 1 and CellKind.NUMBER not in kinds
        if found_header:
            # Only units or a second row of names can follow.
            is_placeholder = set(row.cells) <= {"", "-"}
            mismatch_count = len(profile.find_mismatches(kinds))
            # One word below a numeric column's name, beside a class name, is a typo.
            is_text_row = mismatch_count > 1 or mismatch_count == kinds.count(CellKind.WORD) > 0
            if not is_placeholder and (CellKind.NUMBER in kinds or not is_text_row):
                break
            count = index + 1
        elif _is_label_row(row, kinds, profile) and (count == index or is_full_header):
            count, found_header = index + 1, is_full_header
        elif not _is_possible_metadata(row, next_row, kinds, profile):
            break
    return count


def _is_label_row(row: Row, kinds: list[CellKind], profile: TableProfile) -> bool:
    """Return whether `row` is a title or header. A data row with a typo or a missing value is neither."""
    mismatches = profile.find_mismatches(kinds)
    number_count = kinds.count(CellKind.NUMBER)
    if max(kinds) <= CellKind.NUMBER:
        return False
    if row.field_count != profile.width:
        return not number_count or bool(mismatches)
    # A spreadsheet pads a title to the table's width.
    is_padded_title = sum(map(bool, row.cells)) == 1 and not number_count and profile.filled_width > 1
    return len(mismatches) > number_count or (is_padded_title and " " in "".join(row.cells))


def _is_possible_metadata(row: Row, next_row: Row, kinds: list[CellKind], profile: TableProfile) -> bool:
    """Return whether `row`, such as `Exported,2024`, is to be skipped if a complete header follows."""
    if len(row.cells) == 1 and profile.filled_width > 1:
        return True
    is_separated = len(row.cells) < profile.filled_width or next_row.line > row.line + 1
    return kinds[0] == CellKind.WORD and (is_separated or profile.kinds[0] < CellKind.WORD)


def _select_header_row(preamble: list[Row], rows: list[Row], profile: TableProfile, delimiter: str) -> Row | None:
    """Of several complete rows (names, then units), the first is the header; between spaces, the last."""
    if not preamble:
        return None
    for row in preamble if delimiter != " " else ():
        is_complete = len(row.cells) >= profile.filled_width > 1 and all(row.cells[1:])
        if is_complete and CellKind.NUMBER not in classify_row(row):
            return row
    last = preamble[-1]
    name_count = sum(map(bool, last.cells))
    if last.field_count == profile.width and (name_count > 1 or len(last.cells) == profile.filled_width):
        return last
    if _is_index_name_omitted(last, rows, profile, delimiter):
        return last
    # A header that does not fit the rows is kept, so that the first of them is reported.
    return last if delimiter != " " and name_count > 1 and CellKind.NUMBER not in classify_row(last) else None


def _is_index_name_omitted(header_row: Row, rows: list[Row], profile: TableProfile, delimiter: str) -> bool:
    """R's write.table and pandas' printouts have no header cell above the row names."""
    if header_row.field_count != profile.width - 1 or not (profile.width > 2 or delimiter == " "):
        return False
    row_names = [row.cells[0] for row in rows]
    if is_range(row_names, 0) or is_range(row_names, 1):
        return True
    is_unique = len(set(row_names)) == len(row_names)
    return is_unique and profile.width > 2 and (header_row.is_quoted or all(map(is_word, row_names)))


def _reject_decimal_commas(title: Row, rows: list[Row]) -> None:
    if title.field_count == 1 and all(
        row.field_count == 2 and row.cells[-1].isdigit() and "." not in row.cells[0] for row in rows
    ):
        message = create_message(
            "Line {line} has “{text}” under one column name, which could be one number or two. "
            "Use decimal points, or name both columns.",
            line=rows[-1].line,
            text=",".join(rows[-1].cells),
        )
        raise RefusalError(message, (), ErrorCode.AMBIGUOUS_INPUT)


def _has_numeric_header(rows: list[Row], profile: TableProfile, is_pasted: bool) -> bool:
    """Return whether the first row is a header with numbers as names. Raise `RefusalError` if that is ambiguous."""
    first, *other_rows = rows
    if not other_rows:
        return False
    kinds = classify_row(first)
    indices = [index for index, kind in enumerate(kinds) if kind == CellKind.NUMBER]
    names = [first.cells[index] for index in indices]
    mismatches = profile.find_mismatches(kinds)
    # Text that recurs in its column is a class name, so the row is data.
    has_words = CellKind.WORD in kinds and not any(
        first.cells[index : index + 1] == row.cells[index : index + 1]
        for index, kind in enumerate(kinds)
        if kind == CellKind.WORD
        for row in other_rows
    )
    cells_below = [
        row.cells[index] for row in other_rows[:SAMPLE_LINE_COUNT] for index in indices[:1] if index < len(row.cells)
    ]
    # pandas writes a point or an exponent in every float, and none in the numbers that name its columns.
    is_above_floats = all("." in cell or "e-" in cell for cell in cells_below)
    are_years = bool(names) and all(len(name) == 4 and name.isdecimal() and int(name) in YEAR_RANGE for name in names)
    is_numbered = is_range(names, 0) or (are_years and is_range(names, int(names[0])))
    # pandas and R leave the cell above the row names empty, or omit it.
    row_names = [row.cells[0] for row in other_rows]
    has_unnamed_index = (not first.cells[0] or first.field_count == profile.width - 1) and all(row_names)
    if has_unnamed_index and (first.is_quoted or (is_numbered and not first.cells[0]) or are_years):
        return True
    if has_unnamed_index and is_numbered and is_range(row_names, 0):
        return True
    is_pasted_matrix = is_pasted and not has_words
    has_evidence = mismatches or is_above_floats or (has_words and are_years and len(names) > 2)
    if is_numbered and len(names) > 1 and has_evidence and not is_pasted_matrix:
        return True
    _reject_mismatch(first, mismatches, profile)
    if is_pasted_matrix and not (has_unnamed_index and profile.kinds[0] == CellKind.WORD):
        return False
    values = [value for name in names if (value := try_parse_number(name)) is not None]
    is_increasing = len(values) > 1 and all(left < right for left, right in pairwise(values))
    if has_words:
        are_integers = bool(names) and all(map(str.isdecimal, names))
        has_row_names = kinds[0] == CellKind.WORD
        is_ambiguous = are_years or (is_numbered and len(names) > 1) or (are_integers and is_above_floats)
        is_ambiguous |= has_row_names and is_increasing and (are_integers or len(values) > 2)
    else:
        is_ambiguous = (is_numbered and is_above_floats) or (
            len(names) > 1 and (is_numbered or (are_years and is_increasing))
        )
        is_ambiguous &= CellKind.WORD not in kinds
    if is_ambiguous or (has_unnamed_index and not first.cells[0] and len(set(row_names)) == len(row_names)):
        message = create_message(
            "Line {line} (“{text}”) could be column names or data. "
            "Specify whether it is a header (header=true or header=false).",
            line=first.line,
            text=", ".join(first.cells),
        )
        raise RefusalError(message, HEADER_PATH, ErrorCode.AMBIGUOUS_INPUT)
    return False


def _reject_mismatch(row: Row, mismatches: list[int], profile: TableProfile) -> None:
    """Raise `RefusalError` if `row` has text above a numeric column."""
    for index in mismatches:
        if profile.kinds[index] == CellKind.NUMBER:
            message = create_message(
                "{location} is “{cell}”, expected a number. Correct it, or mark the line as a header (header=true)."
            ).with_values(location=locate_cell(row.line, index + 1), cell=row.cells[index])
            raise RefusalError(message, HEADER_PATH, ErrorCode.AMBIGUOUS_INPUT)
