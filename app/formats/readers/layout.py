"""Extraction of a table's header and data rows, without titles, footnotes and totals."""

import re
from collections import Counter
from typing import NamedTuple

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message, create_plural_message
from .cells import is_word
from .checks import (
    create_no_numbers_error,
)
from .dataframes import parse_dataframe
from .footer import remove_footer
from .header import HEADER_PATH, TableProfile, split_header
from .records import MARKDOWN_RULE, Row, detect_delimiter, split_rows
from .result import ParseState

NUMBER_GAP = re.compile(r"(?<=\d) ++(?=[-+]?\.?\d)")


class TableLayout(NamedTuple):
    """Rows of equal length. In `header`, "" stands for a column without a name."""

    header: list[str] | None
    rows: list[Row]
    delimiter: str


def parse_layout(text: str, state: ParseState) -> TableLayout:
    """Return the header and data rows of the table in `text`, with a note for what is skipped."""
    if state.numbers_only:
        return _parse_matrix(text, state)
    if state.header is not False and (printout := parse_dataframe(text)):
        return TableLayout(*printout, " ")
    delimiter = detect_delimiter(text)
    rows = split_rows(text, delimiter, state)
    profile = TableProfile(rows)
    has_header = state.header
    if has_header is None and delimiter == "|" and MARKDOWN_RULE.search(text):
        has_header = True
    if not profile.has_numbers and has_header is None:
        if len(rows) < 3:
            raise create_no_numbers_error()
        message = create_message(
            "Found no numbers. For a table of class names, specify whether it has a header "
            "(header=true or header=false)."
        )
        raise RefusalError(message, HEADER_PATH, ErrorCode.AMBIGUOUS_INPUT)
    header, rows = split_header(rows, profile, delimiter, has_header, state.is_pasted, state.notes)
    repeated = [str(row.line) for row in rows if row.cells == header]
    if header and repeated and any(map(is_word, header)):
        state.notes.append(create_message("Skipped repeated header lines: {lines}.", lines=", ".join(repeated[:40])))
        rows = [row for row in rows if row.cells != header]
    if not rows:
        raise create_no_numbers_error()
    if header or not state.is_pasted:
        remove_footer(rows, profile, state.notes)
    width = len(header) if header else max(len(rows[0].cells), min(rows[0].field_count, profile.filled_width))
    if header and profile.width >= len(header) and all(row.field_count == rows[0].field_count for row in rows):
        # A spreadsheet with a comment beside the table pads every line, the header too.
        used_width = max(len(row.cells) for row in rows)
        if used_width > width and _is_sparse(rows, width):
            header, width = header + [""] * (used_width - width), used_width
    _check_row_widths(rows, width)
    return TableLayout(header, rows, delimiter)


def _parse_matrix(text: str, state: ParseState) -> TableLayout:
    """Return every non-empty line of `text` as a data row, unless `text` is a printout with an index."""
    if printout := parse_dataframe(text):
        (index_name, *names), _ = printout
        # A first row that mixes words and numbers is a row of data with a typo.
        if not index_name and (all(map(is_word, names)) or all(map(str.isdecimal, names))):
            return TableLayout(*printout, " ")
    delimiter = detect_delimiter(text)
    has_mixed_separators = delimiter == "," and '"' not in text and NUMBER_GAP.search(text)
    rows = split_rows(NUMBER_GAP.sub(",", text) if has_mixed_separators else text, delimiter, state)
    # `1,2;3,4` is a matrix in MATLAB, and two numbers in a European CSV file.
    is_semicolon_list = delimiter == ";" and (len(rows) == 1 or len(rows[0].cells) == 1)
    if (has_mixed_separators or is_semicolon_list) and re.search(r",[-+.\d]", text):
        message = create_message(
            "The commas could separate numbers or mark decimals. Use brackets, as in [1, 2; 3, 4] or [1.2, 3.4]."
        )
        raise RefusalError(message, (), ErrorCode.AMBIGUOUS_INPUT)
    width_counts = Counter(len(row.cells) for row in rows)
    _check_row_widths(rows, max(width_counts, key=lambda width: (width_counts[width], width)))
    return TableLayout(None, rows, delimiter)


def _is_sparse(rows: list[Row], width: int) -> bool:
    return 2 * sum(len(row.cells) > width for row in rows) < len(rows)


def _check_row_widths(rows: list[Row], width: int) -> None:
    """Restore the trailing empty cells of `rows`, and raise `RefusalError` unless each row has `width` cells."""
    for row in rows:
        if len(row.cells) < width <= row.field_count:
            row.cells.extend([""] * (width - len(row.cells)))
        if len(row.cells) != width:
            message = create_plural_message(
                "Line {line} (“{text}”) has {count} cell, expected {width}. Complete or remove the row.",
                "Line {line} (“{text}”) has {count} cells, expected {width}. Complete or remove the row.",
                len(row.cells),
            ).with_values(line=row.line, text=" ".join(row.cells), width=width)
            raise RefusalError(message, (), ErrorCode.SHAPE_MISMATCH)
