"""Parser for the printouts of MATLAB and Octave: a name, an optional scale factor, and blocks of columns."""

import re
from dataclasses import dataclass, field

import numpy as np

from ....engine.common.errors import RefusalError
from ....engine.common.messages import create_message
from .cells import join_fractions, parse_number
from .checks import (
    check_printout_length,
    create_parse_error,
)
from .nested import convert_nested_lists
from .result import ParseResult, ParseState

PROMPT_OR_SIZE = re.compile(r">>.*|\d+(?:[×x]\d+)+ [a-z].*|Diagonal Matrix")
NAME = re.compile(r"[^=]{0,80}?(?P<page>\(:,:,\d+\))? ?=")
BLOCK = re.compile(r"Columns? (\d{1,9})(?: (?:through|and) (\d{1,9}))?:?")
FACTOR = re.compile(r"(\S++) *\*")


@dataclass
class MatrixPage:
    """One matrix. Each block contains a range of columns of every row."""

    factor: float = 1.0
    lines: list[int] = field(default_factory=list)
    """The line number of each row of each block."""
    blocks: list[list[list[float]]] = field(default_factory=lambda: [[]])

    def count_columns(self) -> int:
        """Return the total column count of the blocks."""
        return sum(len(block[0]) for block in self.blocks if block)


def read_matlab_printout(text: str, state: ParseState) -> ParseResult:
    """Return the array in `text`, named `data`. Pages `(:,:,k)` become its first axis."""
    check_printout_length(text)
    pages = [MatrixPage()]
    column_count = 0
    for line_number, line in enumerate(map(str.strip, join_fractions(text).split("\n")), 1):
        if PROMPT_OR_SIZE.fullmatch(line):
            continue
        if name := NAME.match(line):
            if any(pages[-1].blocks):
                if not name["page"]:
                    message = create_message("Line {line} starts a second array, expected one.", line=line_number)
                    raise create_parse_error(message)
                pages.append(MatrixPage())
            line = line[name.end() :].strip()
        page = pages[-1]
        if block := BLOCK.fullmatch(line):
            if int(block[1]) != column_count + 1 and not (block[1] == "1" and len(page.blocks) == 1):
                raise _create_incomplete_error()
            column_count = int(block[2] or block[1])
            page.blocks.append([])
        elif factor := FACTOR.fullmatch(line):
            page.factor = parse_number(factor[1], line_number, 1)
            state.notes.append(create_message("Multiplied by the scale factor {factor}.", factor=factor[1]))
        elif cells := re.split(r" ?,\s*|\s+", line.removesuffix(";")) if line else None:
            page.lines.append(line_number)
            page.blocks[-1].append([parse_number(cell, line_number, column) for column, cell in enumerate(cells, 1)])
    matrices = [_join_blocks(page) for page in pages]
    if column_count and column_count != pages[-1].count_columns():
        raise _create_incomplete_error()
    lines = {id(matrix): min(page.lines, default=1) for page, matrix in zip(pages, matrices, strict=True)}
    for page, matrix in zip(pages, matrices, strict=True):
        lines.update(zip(map(id, matrix), page.lines, strict=False))
    array = convert_nested_lists("data", matrices if len(pages) > 1 else matrices[0], lambda row: lines[id(row)], state)
    if len(pages) > 1:
        state.notes.append(create_message("Read the pages (:,:,k) as the first axis."))
    return ParseResult({"data": np.squeeze(array) if len(array) == 1 else array})


def _join_blocks(page: MatrixPage) -> list[list[float]]:
    blocks = [block for block in page.blocks if block]
    if len(set(map(len, blocks))) > 1:
        raise _create_incomplete_error()
    rows = [[cell for part in parts for cell in part] for parts in zip(*blocks, strict=True)]
    # Rounding to 15 digits removes the product's rounding error, and keeps the printed digits.
    return rows if page.factor == 1 else [[float(f"{cell * page.factor:.15g}") for cell in row] for row in rows]


def _create_incomplete_error() -> RefusalError:
    return create_parse_error(create_message("The printout lacks rows or columns. Copy all of it, or use mat2str(x)."))
