"""Reader for CSV, TSV, spreadsheet cells, printed data frames and typed rows."""

import re

import numpy as np

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import LocalizedMessage, create_message
from .cells import MISSING, try_parse_number
from .checks import (
    create_no_numbers_error,
    create_parse_error,
)
from .columns import (
    ParsedColumn,
    SourceColumn,
    detect_decimal_mark,
    is_class_column,
    normalize_name,
    parse_classes,
    parse_numbers,
    parse_plain_floats,
    strip_unit,
)
from .dates import is_date_column
from .layout import TableLayout, parse_layout
from .result import Column, ParseResult, ParseState

INDEX_NAME = re.compile(r"unnamed: 0|index|idx|id|no\.?|#|序号|编号", re.IGNORECASE)
# Date parsing is slow, so a column is classified from a sample, which shrinks in a very wide table.
MAX_DATE_SAMPLE_SIZE = 9
MAX_DATE_SAMPLE_TOTAL = 2_000
COLUMNS_PATH = ("columns",)


def read_table(text: str, state: ParseState) -> ParseResult:
    """Return the table in `text` as the array `data`, with axes (row, column); a pasted single row is a vector."""
    notes = state.notes
    layout = parse_layout(text, state)
    if layout.header:
        notes.append(
            create_message("Read the header as column names: {names}.", names=", ".join(filter(None, layout.header)))
        )
    is_typed_row = state.is_pasted and len(layout.rows) == 1 and layout.header is None
    sources = _get_source_columns(layout, keep_margin=state.numbers_only and layout.delimiter in ",;")
    if state.columns is not None:
        selected = [_find_column(selector, sources, layout) for selector in state.columns]
    elif state.numbers_only:
        selected = sources[1:] if layout.header else sources  # Only a printout has a header, and then an index too.
    else:
        selected = _select_data_columns(sources, layout, notes)
    selected = [column._replace(name=column.name or str(number)) for number, column in enumerate(selected, 1)]
    parsed = _parse_columns(selected, sources, layout, state, not (is_typed_row or state.numbers_only))
    if not parsed or (all(column.classes for column in parsed) and not layout.header and state.header is None):
        raise create_no_numbers_error()
    if not state.partial or is_typed_row:
        _reject_errors(parsed, suggest_columns=bool(layout.header) and not (state.columns or state.numbers_only))
    table = np.stack([column.values for column in parsed], axis=1)
    if not is_typed_row:
        columns = [
            Column(source.name, column.classes, column.error) for source, column in zip(selected, parsed, strict=True)
        ]
        return ParseResult({"data": table}, columns, header=layout.header is not None)
    if layout.delimiter == "," and len(parsed) == 2 and re.search(r"\d,\d", text) and "." not in text:
        notes.append(create_message("Read the comma as a separator. For one number, use a decimal point."))
    return ParseResult({"data": np.squeeze(table)})


def _get_source_columns(layout: TableLayout, keep_margin: bool) -> list[SourceColumn]:
    """Return the columns of `layout`. Empty ones at the left, such as a Markdown table's, need `keep_margin`."""
    lines = [row.line for row in layout.rows]
    names = layout.header or [""] * len(layout.rows[0].cells)
    columns = [
        SourceColumn(normalize_name(name), position, cells, lines)
        for position, (name, cells) in enumerate(
            zip(names, zip(*(row.cells for row in layout.rows), strict=True), strict=True), 1
        )
    ]
    margin = next((index for index, column in enumerate(columns) if column.name or any(column.cells)), 0)
    return columns if keep_margin else columns[margin:]


def _select_data_columns(
    columns: list[SourceColumn], layout: TableLayout, notes: list[LocalizedMessage]
) -> list[SourceColumn]:
    """Return `columns` without the index, dates, empty columns and unnamed comments."""
    selected = []
    for column in columns:
        name, _, cells, _ = column
        label = name or column.position
        is_first = column is columns[0] and len(columns) > 1 and layout.header is not None
        is_comment = layout.header and not name and 2 * cells.count("") > len(cells)
        if (not any(cells) and len(cells) > 1) or is_comment:
            notes.append(
                create_message("Skipped column {column}, which is empty or contains only comments.", column=label)
            )
        elif is_first and (not name or (INDEX_NAME.fullmatch(name) and len(set(cells)) == len(cells))):
            notes.append(create_message("Skipped column {column} as the index.", column=label))
        elif _has_dates(column, len(columns)):
            notes.append(create_message("Skipped column {column}, which contains dates or times.", column=label))
        else:
            selected.append(column)
    return selected


def _has_dates(column: SourceColumn, column_count: int) -> bool:
    sample_size = min(MAX_DATE_SAMPLE_SIZE, MAX_DATE_SAMPLE_TOTAL // column_count + 1)
    if "/" not in column.cells[0] and try_parse_number(column.cells[0]) is not None:
        return False
    present = [cell for cell in column.cells if not MISSING.fullmatch(cell)]
    return is_date_column(present[:: len(present) // sample_size + 1], bool(column.name))


def _find_column(selector: str, columns: list[SourceColumn], layout: TableLayout) -> SourceColumn:
    """Return the column named `selector` or, if there is none, the one at that index, from 0."""
    name = normalize_name(selector)
    matches = [column for column in columns if name and column.name == name]
    if not matches and name.isdecimal() and len(name) < 10:
        matches = columns[int(name) : int(name) + 1]
    if len(matches) > 1:
        message = create_message("Several columns are named “{name}”. Use an index in columns.", name=name)
        raise RefusalError(message, COLUMNS_PATH, ErrorCode.DUPLICATE_NAME)
    if not matches:
        message = create_message(
            "columns has “{name}”, which is neither a column name ({names}) nor an index from 0 to {last}."
        ).with_values(name=name, names=", ".join(filter(None, layout.header or ["–"])), last=len(columns) - 1)
        raise RefusalError(message, COLUMNS_PATH, ErrorCode.UNKNOWN_NAME)
    if _has_dates(matches[0], len(columns)):
        message = create_message("Column {name} contains dates or times. Remove it from columns.", name=name)
        raise RefusalError(message, COLUMNS_PATH, ErrorCode.INVALID_VALUE)
    return matches[0]


def _parse_columns(
    selected: list[SourceColumn], sources: list[SourceColumn], layout: TableLayout, state: ParseState, allow_text: bool
) -> list[ParsedColumn]:
    notes = state.notes
    floats = [parse_plain_floats(column.cells) for column in selected]
    if allow_text:
        pairs = zip(selected, floats, strict=True)
        selected = [strip_unit(column, notes) if values is None else column for column, values in pairs]
    # Columns that are not selected still show which decimal mark the file uses.
    mark = detect_decimal_mark(selected, sources if state.columns else [], layout.delimiter, notes)
    parsed = []
    for column, values in zip(selected, floats, strict=True):
        state.context.check_cancellation()
        if values is not None and mark == ".":
            parsed.append(ParsedColumn(values))
        elif allow_text and is_class_column(column.cells, layout.header is not None):
            parsed.append(parse_classes(column, notes))
        else:
            parsed.append(parse_numbers(column, mark, state.allow_non_finite))
            if layout.header and "/" in column.cells[0] and try_parse_number(column.cells[0]) is not None:
                notes.append(create_message("Read column “{name}” as fractions, not as dates.", name=column.name))
    return parsed


def _reject_errors(parsed: list[ParsedColumn], suggest_columns: bool) -> None:
    errors = [column.error for column in parsed if column.error]
    if errors:
        hint = create_message("{error} To skip that column, list the others in columns.", error=errors[0])
        raise create_parse_error(hint if suggest_columns and len(errors) < len(parsed) else errors[0])
