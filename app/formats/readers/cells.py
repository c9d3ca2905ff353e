"""The grammar of one number, typed or printed. The page has no other."""

import re
from collections.abc import Sequence

from ....engine.common.messages import LocalizedMessage, create_message
from .checks import create_parse_error

# NFKC normalization misses several of these, and turns 10² into 102.
ASCII_REPLACEMENTS = {
    **{chr(ord(character) + 0xFEE0): character for character in "0123456789+-./()[]{}=:%eE"},
    **dict.fromkeys("−–—‐‑‒﹣", "-"),
    **dict.fromkeys("\u00a0\u2002\u2003\u2009\u202f\u3000", " "),
    **dict.fromkeys("\ufeff\u200b\u200e\u200f\x1a", ""),
    **{"【": "[", "】": "]", "⁄": "/", "…": "...", "⋯": "...", "⋮": "...", "\r\n": "\n", "\r": "\n"},
}
SEPARATOR_REPLACEMENTS = {"，": ",", "、": ",", "；": ";"}
VULGAR_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
POWER_OF_TEN = re.compile(r" ?[×x*] ?10(?:\^|(?=[⁰¹²³⁴-⁹⁻⁺]))")
NUMBER_START = re.compile(r"[-+($€£¥]{0,2} ?[.,]?\d")
MISSING = re.compile(r"|-+|\?|\.\.\.|[-+]?(nan|inf|infinity|∞)|n/?a|<na>|null|#(n/a|\S+[!?])", re.IGNORECASE)
# The pattern for each decimal mark. The other mark is an optional thousands separator.
NUMBER_FORMATS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+| ?%)?"
    )
    for mark, other in (".,", ",.")
}
# Terminal color codes, and the NUL padding of fixed-width exports.
CONTROL_SEQUENCE = re.compile(r"\x1b\[[\d;]*m|\0")
# A Chinese input method types 。 for a decimal point. After a letter it ends a sentence.
IDEOGRAPHIC_POINT = re.compile(r"。(?:(?<=\d。)|(?<![^\W\d]。)(?=\d))")


def normalize_text(text: str) -> str:
    """Return `text` with typeset and full-width characters replaced by ASCII."""
    # A CJK comma that follows no number is punctuation in a title or a name.
    has_separators = any(character in text for character in SEPARATOR_REPLACEMENTS)
    has_separators = has_separators and bool(re.search(r"[\d\]】%％.。¼-¾] ?[，、；]", text[-5000:]))
    for character, replacement in (ASCII_REPLACEMENTS | (SEPARATOR_REPLACEMENTS if has_separators else {})).items():
        text = text.replace(character, replacement)
    if "\x1b" in text or "\0" in text:
        text = CONTROL_SEQUENCE.sub("", text)
    return IDEOGRAPHIC_POINT.sub(".", text)


def join_fractions(text: str) -> str:
    """Return `text` without the spaces in fractions such as `1 / 4`, so that it can be split at spaces."""
    return re.sub(r"(?<=[\d.]) *+/ *+(?=[-+.\d])", "/", text) if " /" in text or "/ " in text else text


def try_parse_number(cell: str) -> float | None:
    """Return the value of `cell`, or None if it is not a number. It may be NaN or infinite."""
    # float() also accepts the identifier 2019_1. No fraction has a leading zero, as the date 1949/01 has.
    if "_" in cell and not re.fullmatch(r"[-+]?\d{1,3}(?:_\d{3})+(?:\.\d*)?", cell):
        return None
    if "/" in cell and re.search(r"(?:^|/)0\d", cell):
        return None
    try:
        return float(cell)
    except ValueError:
        pass
    sign, unsigned = ("-", cell[1:]) if cell.startswith("-") else ("", cell)
    expanded = POWER_OF_TEN.sub("e", sign + VULGAR_FRACTIONS.get(unsigned, unsigned))
    if expanded != cell:
        expanded = expanded.translate(SUPERSCRIPTS)
    numerator, slash, denominator = expanded.partition("/")
    try:
        if expanded.endswith("%"):
            return float(expanded[:-1].rstrip() + "e-2")
        return float(numerator) / float(denominator) if slash else float(numerator)
    except ValueError, ZeroDivisionError:
        return None


def is_formatted_number(cell: str) -> bool:
    """Return whether `cell` is a decimal number with either decimal mark, such as `1.234,5`."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER_FORMATS.values())


def normalize_number(cell: str, decimal_mark: str) -> str:
    """Return `cell`, which uses `decimal_mark`, with a decimal point and no thousands separators."""
    return cell.replace("," if decimal_mark == "." else ".", "").replace(" ", "").replace("'", "").replace(",", ".")


def is_range(cells: Sequence[str], start: int) -> bool:
    """Return whether `cells` are the consecutive integers from `start`."""
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, start))


def is_word(cell: str) -> bool:
    """Return whether `cell` is text, as opposed to a number that is valid, mistyped or missing."""
    return not NUMBER_START.match(cell) and not MISSING.fullmatch(cell) and try_parse_number(cell) is None


def parse_number(cell: str, line: int, column: int) -> float:
    """Return the value of `cell`, or raise a `RefusalError` that names its `line` and `column`."""
    number = try_parse_number(cell)
    if number is not None:
        return number
    raise create_parse_error(describe_invalid_cell(cell, locate_cell(line, column)))


def check_no_ellipsis(text: str) -> None:
    """Raise `RefusalError` if `text` is a printout that omits elements."""
    if "..." in text:
        location = create_message("Line {line}", line=text.count("\n", 0, text.index("...")) + 1)
        raise create_parse_error(describe_invalid_cell("...", location))


def locate_cell(line: int, column: int) -> LocalizedMessage:
    """Return the start of an error message about the cell at `line` and `column`, both counted from 1."""
    return create_message("Line {line}, cell {column}", line=line, column=column)


def describe_invalid_cell(cell: str, location: LocalizedMessage) -> LocalizedMessage:
    """Return the error message for `cell`, which is at `location` and is not a finite number."""
    if not cell:
        message = create_message("{location} is empty. Enter a value, or remove the row.")
    elif "..." in cell:
        message = create_message("{location} has “...”: the printout omits elements. Print x.tolist(), or use np.save.")
    else:
        message = create_message("{location} is “{cell}”, expected a finite number such as -0.5, 1e-3 or 1/4.")
    return message.with_values(location=location, cell=cell)
