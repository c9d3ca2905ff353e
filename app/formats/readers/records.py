"""Splitting of delimited text into rows of cells."""

import csv
import io
import re
from typing import NamedTuple

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message
from .cells import join_fractions
from .checks import (
    check_element_count,
    create_no_numbers_error,
    create_parse_error,
)
from .result import ParseState

MAX_COLUMN_COUNT = 20_000
CANCELLATION_INTERVAL = 1_000
# The last lines are sampled, because titles and headers precede the data.
SAMPLE_LINE_COUNT = 20
SAMPLE_CHARACTER_COUNT = 200_000
# A comment (but not a spreadsheet's error or a column named #), or Excel's sep= line.
COMMENT_LINE = re.compile(r'#(?![A-Z/0]+[!?]|N/A|[,;\t])|"?sep=.?"?$')
MARKDOWN_RULE = re.compile(r"^(?=[^|\n]*\|)\|? ?:?-[-:| ]*-[:| ]*$", re.MULTILINE)


class Row(NamedTuple):
    """One record. `field_count` includes the trailing empty cells, which `cells` omits."""

    line: int
    cells: list[str]
    field_count: int
    is_quoted: bool = False
    """Whether the line starts with a quotation mark."""


def detect_delimiter(text: str) -> str:
    """Return the delimiter of `text`: a tab, semicolon, bar, comma or space.

    `csv.Sniffer` is not usable here: it takes a decimal comma for the delimiter, and fails on titles and on one column.
    """
    lines = re.sub(r'"[^"\n]*"', "q", text[-SAMPLE_CHARACTER_COUNT:]).split("\n")
    sample = [line.strip(" ") for line in lines if line.strip() and not COMMENT_LINE.match(line)][-SAMPLE_LINE_COUNT:]
    sample = [line for line in sample if re.search(r"\d", line)] or sample
    if all(",\t" in line for line in sample):
        return ","
    return next((mark for mark in "\t;|," if 2 * sum(mark in line for line in sample) >= len(sample)), " ")


def split_rows(text: str, delimiter: str, state: ParseState) -> list[Row]:
    """Return the rows of `text` with stripped cells, without empty lines or (unless `numbers_only`) comments."""
    if delimiter != " ":
        check_element_count(text.count(delimiter) + text.count("\n"), state.context.limits)
    else:
        text = join_fractions(text.replace("\t", " "))
        # Counts the tokens without allocating them.
        check_element_count(text.encode().translate(b" " * 33 + b"x" * 223).count(b" x"), state.context.limits)
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, comment_lines, empty_lines = [], [], []
    skip_comments = not state.numbers_only
    try:
        for record in reader:
            if reader.line_num % CANCELLATION_INTERVAL == 0:
                state.context.check_cancellation()
            if len(record) > MAX_COLUMN_COUNT:
                message = create_message("Line {line} has over {limit} cells. Use a .npy file.", limit=MAX_COLUMN_COUNT)
                raise RefusalError(message.with_values(line=reader.line_num), (), ErrorCode.LIMIT_EXCEEDED)
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            is_quoted = lines[reader.line_num - 1].startswith('"')
            if not cells:
                empty_lines.append(reader.line_num)
            elif delimiter == "|" and MARKDOWN_RULE.match(lines[reader.line_num - 1]):
                continue
            elif (
                skip_comments and COMMENT_LINE.match(delimiter.join(record[:2])) and not (is_quoted and len(cells) > 1)
            ):
                comment_lines.append(reader.line_num)
            else:
                rows.append(Row(reader.line_num, cells, len(record if delimiter != " " else cells), is_quoted))
    except csv.Error as error:
        message = create_message("Line {line} has an unclosed quotation mark.", line=reader.line_num)
        raise create_parse_error(message) from error
    if not rows:
        raise create_no_numbers_error()
    if comment_lines:
        state.notes.append(
            create_message("Skipped comment lines: {lines}.", lines=", ".join(map(str, comment_lines[:40])))
        )
    if inner := [str(line) for line in empty_lines if rows[0].line < line < rows[-1].line]:
        state.notes.append(create_message("Skipped empty lines: {lines}.", lines=", ".join(inner[:40])))
    return rows
