"""Detection of dates and times, which are not data."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from .cells import is_formatted_number, try_parse_number

MAX_DATE_LENGTH = 40
YEAR_RANGE = range(1500, 2200)
# The two defaults differ in every field, so a field on which both parses agree is in the text. Both are leap years.
DEFAULT_DATETIMES = (datetime(2004, 1, 1, 0, 0), datetime(2008, 3, 2, 1, 1))
# dateutil has no format for a numbered quarter, month or week: 1974Q1, 2024-W05.
PERIOD = re.compile(r"[12]\d{3}[- ]?[QMW]\d\d?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_date(cell: str) -> bool:
    """Return whether `cell` gives a time of day, or a month with its year or day.

    dateutil also parses `3rd`, `1/4` and `10-19`, so the fields that it finds must be written unambiguously.
    """
    from dateutil.parser import parse

    digit_groups = re.findall(r"\d+", cell)
    if not digit_groups or len(cell) > MAX_DATE_LENGTH or is_formatted_number(cell):
        return False
    # In Chinese, Japanese and Korean, a character after each field is the separator: 2024年1月5日.
    text = re.sub(r"(?<=\d)[\u4e00-\ud7a3] ?(?=\d)", "-", cell)
    text = re.sub(r"(?<=\d)[\u4e00-\ud7a3]$", "", text)
    try:
        first, second = (parse(text, default=default, ignoretz=True) for default in DEFAULT_DATETIMES)
    except ValueError, ArithmeticError:
        return bool(PERIOD.fullmatch(cell))
    if first.minute == second.minute and re.search(r"\d:\d\d", cell):
        return True
    has_year, has_day = first.year == second.year, first.day == second.day
    if first.month != second.month or not (has_year or has_day):
        return False
    if any(map(str.isalpha, cell)):
        return True
    if has_year and first.year in YEAR_RANGE and str(first.year) in digit_groups:
        return True
    if has_year and has_day:
        return f"{first.year % 100:02}" in digit_groups
    return any(len(group) == 2 and group.startswith("0") for group in digit_groups)


def is_date_column(sample: Sequence[str], has_name: bool) -> bool:
    """Return whether the non-missing cells in `sample` are dates. `has_name` is whether the column has a header."""
    if all(try_parse_number(cell) is not None for cell in sample):
        # These are valid fractions too. Without a header, 1/2000 and a single 2000/3 are numbers.
        starts_with_year = len(sample) > 1 and all(cell[:4].isdecimal() for cell in sample)
        return bool(sample) and (has_name or starts_with_year) and all(map(is_date, sample))
    return 2 * sum(map(is_date, sample)) > len(sample)
