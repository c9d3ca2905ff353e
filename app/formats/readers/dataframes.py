"""Printouts of pandas and R: aligned columns, whose names and cells may contain spaces."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ....engine.common.messages import create_message
from .cells import try_parse_number
from .checks import MAX_PRINTOUT_LENGTH, create_parse_error
from .records import Row

# A prompt, a notebook's output label, a size line, or a tibble's comment or column types.
METADATA_LINE = re.compile(r"(?:>|In \[|Out\[|# |\[\d+ rows x \d+ columns\]).*| *(?:<\w+> *)+")
# The prefix that knitr and reprex add to each line of R's output.
OUTPUT_PREFIX = re.compile(r"^#[#>] ", re.MULTILINE)
SERIES_FOOTER = re.compile(r"(?:Freq: \S+, )?(?:Name: (?P<name>.*?), )?(?:Length: \d+, )?dtype: \S+")
R_VECTOR_INDEX = re.compile(r" *\[\d+\] +(?=\S)")
R_MATRIX_INDEX = re.compile(r"\[(?:,\d+|\d+,)\]")
TRUNCATION = re.compile(r"(?:^| )\.\.\.(?: |$)|^# \S+ [\d,]+ more (?:row|variable)|^ ?\[ reached ")

type Line = tuple[int, str]
"""A line number, from 1, and the line's text."""
type Span = tuple[int, int]
type Table = tuple[list[str], list[Row]]
"""The column names, with "" for the index, and the rows."""


def has_row_indices(text: str) -> bool:
    """Return whether `text` has the bracketed indices of an R matrix, which are not lists."""
    return bool(re.search(r"^(?:#[#>] )? *\[1,\] +[^\s\[\],]| \[,1\](?: |$)", text, re.MULTILINE))


def strip_vector_indices(text: str) -> str | None:
    """Return the values of an R vector printout (`[1] 0.5 2`) as a bracketed list, or None for other text."""
    if "[1] " not in text or len(text) > MAX_PRINTOUT_LENGTH:
        return None
    values: list[str] = []
    for _, line in _get_content_lines(text):
        index = R_VECTOR_INDEX.match(line)
        if not index or index[0].strip() != f"[{len(values) + 1}]" or "[" in line[index.end() :]:
            return None
        values += line[index.end() :].split()
    return f"[{', '.join(values)}]" if values else None


def parse_dataframe(text: str) -> Table | None:
    """Return the table in a printed DataFrame, Series, data.frame, tibble or R matrix, or None for other text."""
    if len(text) > MAX_PRINTOUT_LENGTH or "\t" in text:
        return None
    lines = _get_content_lines(text)
    if len(lines) < 2:
        return None
    if footer := SERIES_FOOTER.fullmatch(lines[-1][1]):
        table = _parse_series(lines[:-1], footer["name"] or "0")
    else:
        table = _parse_blocks(lines)
    if table:
        for number, line in enumerate(text.split("\n"), 1):
            if TRUNCATION.search(line) and _is_truncation(line, number == lines[0][0]):
                message = create_message(
                    "Line {line}: the printout omits rows or columns. Print df.to_string(), or save the table as CSV."
                )
                raise create_parse_error(message.with_values(line=number))
    return table


def _is_truncation(line: str, is_header: bool) -> bool:
    """Return whether `line` marks omitted data. pandas also shortens long text to `abc ...`, which does not."""
    return is_header or line.startswith(("#", " [", "[ ")) or set(line.split()) <= {"..", "..."}


def _get_content_lines(text: str) -> list[Line]:
    lines = enumerate(OUTPUT_PREFIX.sub("", text).split("\n"), 1)
    return [
        (number, line.removesuffix("\\").rstrip())
        for number, line in lines
        if line.strip() and not METADATA_LINE.fullmatch(line)
    ]


def _parse_series(lines: list[Line], name: str) -> Table | None:
    rows = [Row(number, re.split(r" {3,}", line.strip()), 2) for number, line in lines if line.strip(" .")]
    if rows and len(rows[0].cells) == 1:  # the name of the index
        del rows[0]
    return (["", name], rows) if rows and all(len(row.cells) == 2 for row in rows) else None


def _parse_blocks(lines: list[Line]) -> Table | None:
    """A wide table is printed in blocks of columns, each with an indented header and the same index."""
    index_end = len(lines[1][1]) - len(lines[1][1].lstrip()) + len(lines[1][1].split()[0])
    starts = [0, *(index for index, (_, line) in enumerate(lines) if index and line[:index_end].isspace())]
    blocks = [_parse_block(lines[start:end]) for start, end in pairwise([*starts, len(lines)])]
    if not (first := blocks[0]):
        return None
    names, rows = first
    for block in blocks[1:]:
        if not block or names[0] or [row.cells[0] for row in block[1]] != [row.cells[0] for row in rows]:
            return None
        names += block[0][1:]
        for row, continuation in zip(rows, block[1], strict=True):
            row.cells.extend(continuation.cells[1:])
    if not any(try_parse_number(cell) is not None for row in rows for cell in row.cells[not names[0] :]):
        return None
    return [str(index) if R_MATRIX_INDEX.fullmatch(name) else name for index, name in enumerate(names)], rows


def _parse_block(lines: list[Line]) -> Table | None:
    if len(lines) < 2:
        return None
    (_, header), *body = lines
    tokens = header.split()
    is_indented = header.startswith(" ")
    if all(try_parse_number(token) is not None for token in tokens):
        # Any other row of numbers belongs to a matrix. pandas puts two spaces between names; R needs row names here.
        is_spaced = header.startswith("  ") and len(re.split(r" {2,}", header.strip())) == len(tokens)
        has_row_names = is_indented and try_parse_number(body[0][1].split()[0]) is None
        if not ((is_spaced or has_row_names) and _are_column_numbers(tokens)):
            return None
    if is_indented and len(body) > 1 and len(body[0][1]) < len(header) - len(header.lstrip()):
        del body[0]  # the name of the index
    texts = [line for _, line in body]
    # pandas pads column numbers on the right, so they are not aligned with their cells.
    is_above_index = header[: len(texts[0].split()[0]) + 2].isspace()
    if is_above_index and _are_column_numbers(tokens) and all(len(text.split()) == len(tokens) + 1 for text in texts):
        return ["", *tokens], [Row(number, line.split(), len(tokens) + 1) for number, line in body]
    width = max(map(len, texts))
    if width * len(texts) > 2 * MAX_PRINTOUT_LENGTH:
        return None
    if not is_indented:
        has_index = len({label for text in texts if _is_row_number(label := text.split()[0])}) == len(texts)
        if has_index and len(header) < width == min(map(len, texts)) and header.rjust(width).startswith("  "):
            header = _restore_indentation(header, texts)
        elif all(len(text.split()) == len(tokens) for text in texts):
            return None  # Splitting at spaces gives the same cells, and the first line may be data.
    spans = _find_columns(header, texts)
    if not spans or len(spans) < 2:
        return None
    names = [header[start:end].strip() for start, end in spans]
    rows = [Row(number, [line[start:end].strip() for start, end in spans], len(spans)) for number, line in body]
    # Without an index, only a row of names can be a header.
    if names[0] and any(try_parse_number(name) is not None for name in names):
        return None
    # A row of numbers that only lacks the alignment must not lose a column as its index.
    if (
        not names[0]
        and try_parse_number(names[1]) is not None
        and not all(_is_index_label(row.cells[0]) for row in rows)
    ):
        return None
    if any(len(parts := cell.split()) > 1 and all(map(_is_number, parts)) for row in rows for cell in row.cells[1:]):
        return None
    return names, rows


def _is_number(text: str) -> bool:
    return try_parse_number(text.strip(",;")) is not None


def _is_row_number(label: str) -> bool:
    return label.isdecimal() or bool(R_MATRIX_INDEX.fullmatch(label))


def _is_index_label(cell: str) -> bool:
    return cell.isdecimal() or not _is_number(cell) or cell.endswith("%")


def _are_column_numbers(tokens: list[str]) -> bool:
    return all(token.isdecimal() and len(token) < 10 for token in tokens) and all(
        int(left) < int(right) for left, right in pairwise(tokens)
    )


def _restore_indentation(header: str, texts: list[str]) -> str:
    """Copying often drops the first line's indentation. A header that names every column never had any."""
    column_count = min(len(text.split()) for text in texts)
    name_count = len(re.split(r" {2,}", header))
    is_complete = len(header.split()) == column_count and name_count != column_count - 1
    return header if is_complete or name_count >= column_count else header.rjust(len(texts[0]))


def _find_columns(header: str, texts: list[str]) -> list[Span] | None:
    """Return each column's character span, or None unless every cell is aligned with its column's name."""
    grid = np.array([header, *texts])
    is_filled = grid.view(np.uint32).reshape(len(grid), -1) > ord(" ")
    edges = np.flatnonzero(np.diff(is_filled.any(axis=0), prepend=False, append=False)).tolist()
    spans: list[Span] = []
    pending_start = None
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        has_name, has_cells = is_filled[0, start:end].any(), is_filled[1:, start:end].any()
        if not spans and pending_start is None and not has_name:
            spans.append((start, end))  # the index
        elif has_name and has_cells:
            spans.append((start if pending_start is None else pending_start, end))
            pending_start = None
        elif not has_name and len(spans) == 1 and pending_start is None and _continues_index(grid, spans[0], start):
            spans[-1] = (spans[-1][0], end)
        elif pending_start is None:
            pending_start = start  # the first words of a right-aligned name or cell
    if pending_start is not None:
        return None
    for start, end in spans:
        if is_filled[0, start:end].any():
            column = is_filled[:, start:end]
            column = column[column.any(axis=1)]
            is_left_aligned = column[:, 0].all() and not is_filled[0, spans[0][0] : spans[0][1]].any()
            if not column[:, -1].all() and not is_left_aligned:
                return None
    return spans


def _continues_index(lines: Iterable[str], span: Span, start: int) -> bool:
    """Return whether `span` holds row names that continue at `start` after a single space, as in `Mazda RX4`."""
    name, *labels = (line[span[0] : span[1]].strip() for line in lines)
    return not name and start == span[1] + 1 and not all(map(_is_row_number, labels))
