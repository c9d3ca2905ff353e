"""Removal of footnotes and of total rows, which are detected by recomputing them."""

import math
import re
from decimal import Decimal

from ....engine.common.messages import LocalizedMessage, create_message
from .cells import MISSING, NUMBER_FORMATS, normalize_number
from .dates import is_date
from .header import CellKind, TableProfile, classify_cell, classify_row
from .records import Row

MAX_FOOTNOTE_ROW_COUNT = 10
SUMMARY_LABEL = re.compile(r"\b(?:total|sum|gesamt|all\b|mean|average|итого)|[合总總小][计計和]|平均", re.IGNORECASE)
# Under any other row name, sums must match in this many significant digits.
MIN_MATCHING_DIGIT_COUNT = 6


def remove_footer(rows: list[Row], profile: TableProfile, notes: list[LocalizedMessage]) -> None:
    """Remove footnotes, then rows of column sums or means, from the end of `rows`, and list them in `notes`."""
    for _ in range(MAX_FOOTNOTE_ROW_COUNT):
        if len(rows) < 2 or not _is_footnote(rows, profile):
            break
        row = rows.pop()
        notes.append(
            create_message("Skipped line {line} as a footnote: “{text}”.", line=row.line, text=" ".join(row.cells))
        )
    for count in (2, 1):
        data_rows, last_rows = rows[:-count], rows[-count:]
        if len(data_rows) >= 2 and all(_is_summary(row, data_rows) for row in last_rows):
            for row in last_rows:
                text = " ".join(filter(None, row.cells))
                notes.append(
                    create_message("Skipped line {line} as a total or mean: “{text}”.", line=row.line, text=text)
                )
            del rows[-count:]
            return


def _is_footnote(rows: list[Row], profile: TableProfile) -> bool:
    row = rows[-1]
    kinds = classify_row(row)
    if kinds[0] != CellKind.WORD or profile.filled_width == 1:
        return False
    is_below_values = _is_value(rows[0].cells[0])
    if len(row.cells) == 1:
        # Below row names it may be one more, whose values are missing.
        return is_below_values or row.line > rows[-2].line + 1 or ":" in row.cells[0] or "：" in row.cells[0]
    return row.field_count != profile.width and is_below_values and kinds[1] == CellKind.WORD


def _is_value(cell: str) -> bool:
    return classify_cell(cell) == CellKind.NUMBER or is_date(cell)


def _is_summary(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` has a unique label, and the sums (or means) of `data_rows` in most of its numbers."""
    kinds = classify_row(row)
    number_indices = [index for index, kind in enumerate(kinds) if kind == CellKind.NUMBER]
    label_indices = [index for index, kind in enumerate(kinds) if kind == CellKind.WORD] or [0]
    label = row.cells[label_indices[0]]
    if len(label_indices) > 1 or not number_indices or (label and CellKind.WORD not in kinds):
        return False
    labels_above = _get_cells(data_rows, label_indices[0])
    if label in labels_above:
        return False
    # A label below numbers or dates can't be data. Below row names it can, so a coincidence must be unlikely.
    is_below_values = all(map(_is_value, labels_above[:1] + labels_above[-1:]))
    is_labeled = not label or is_below_values or bool(SUMMARY_LABEL.search(label))
    matches = [
        row.cells[index]
        for index in number_indices
        if _is_aggregate(row.cells[index], _get_cells(data_rows, index), allow_mean=is_labeled)
    ]
    if is_labeled:
        return 2 * len(matches) >= len(number_indices)
    digit_groups = ["".join(filter(str.isdecimal, cell)) for cell in matches]
    digit_count = sum(len(digits.strip("0")) for digits in digit_groups)
    return 2 * len(matches) > len(number_indices) and digit_count >= MIN_MATCHING_DIGIT_COUNT


def _get_cells(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] for row in rows if index < len(row.cells)]


def _is_aggregate(summary_cell: str, cells: list[str], allow_mean: bool) -> bool:
    """Return whether `summary_cell` is the sum (or mean) of `cells`, to its printed digits."""
    for mark, pattern in NUMBER_FORMATS.items():
        if not pattern.fullmatch(summary_cell):
            continue
        try:
            summary = Decimal(normalize_number(summary_cell, mark))
            values = [float(normalize_number(cell, mark)) for cell in cells if not MISSING.fullmatch(cell)]
            total = math.fsum(values)
            tolerance = 0.51 * 10.0 ** min(0, int(summary.as_tuple().exponent))
        except ValueError, ArithmeticError:
            continue
        candidates = [total, total / len(values)] if allow_mean and values else [total]
        # A sum with only one nonzero term is just a repeated value.
        if sum(map(bool, values)) > 1 and any(
            math.isclose(summary, candidate, abs_tol=tolerance) for candidate in candidates
        ):
            return True
    return False
