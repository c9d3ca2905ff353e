"""Decoding of text, and detection of its format: JSON, bracketed array, MATLAB printout or table."""

import re
from itertools import islice

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message
from ....engine.common.shapes import Array
from .brackets import WRAPPER, read_brackets, read_dict
from .cells import NUMBER_START, normalize_text
from .checks import (
    check_row_count,
    check_unique_name,
)
from .dataframes import has_row_indices, strip_vector_indices
from .matlab import read_matlab_printout
from .nested import read_json
from .result import ParseResult, ParseState
from .tables import read_table

UTF_8 = ("ascii", "utf-8", "utf-8-sig")
# The encodings of spreadsheet exports. Without this restriction, short files are often misdetected.
OTHER_ENCODINGS = ("utf-16", "gb18030", "big5", "cp932", "cp1252")
# The format is detected from this many leading characters.
DETECTION_LENGTH = 4000
NAME = r"[^\W\d][\w.]{0,60}(?:\[[^\]\n]{1,40}\])?"
NON_FINITE = r"(?i:nan|inf|infinity)\b"
LABEL = rf"(?:>+ *)?(?:(?:{NAME}|[^\W\d][^\n=:]{{0,60}}) *[=:]|{NAME} (?!\())"
LIST = r"\[[\s\[(]{0,80}(?:[-+.\d\]#%]|(?i:true|false|nan|inf|infinity|null)\b|[\w.]{1,30}\()|\([\s\[(]{0,80}[-+.\d]"
ARRAY_START = re.compile(rf"^ {{0,80}}(?:{LABEL})?[ \t]{{0,80}}(?={LIST}|{WRAPPER}|<tf\.)", re.MULTILINE)
DICT_START = re.compile(rf"(?:\s|(?:#|//).*)*+(?:{NAME} *= *)?(?:OrderedDict\()?\{{")
ASSIGNMENT = re.compile(
    rf"\s*+(?!sep=)(?:>>.*\s*+)?(?:{NAME})?(?:\(:,:,1\))? *=(?: *[-+]?{NON_FINITE}|(?![^\n]*[^\W\deE]))"
)
NAMED_ARRAY = re.compile(rf"^({NAME}) *= *(?=[-+.\d\[]|{NON_FINITE}|{WRAPPER})", re.MULTILINE)
MAX_ASSIGNMENT_COUNT = 100
# A prompt, a comment, an import, or a label such as `W =` or `Parameter containing:`.
CONSOLE_LINE = re.compile(r"(?:>|In \[|[#%] |import |from ).*|.*[=:]")
SPACE_SEPARATED_NUMBERS = re.compile(r"\d,? +[-+.\d]")
MATLAB_PRINTOUT_LINE = re.compile(r"^ {0,80}(Columns 1 through|\d\S{0,20} +\*$)", re.MULTILINE)
# A typed size, such as 3×3. Other factors (1.5×2) would mean a product, and 0x10 is hexadecimal.
SIZE = re.compile(r"\s*+[1-9]\d{0,8}(?: *[×xXｘＸ] *[1-9]\d{0,8}){1,7}\s*")


def read_text(body: bytes, state: ParseState) -> ParseResult:
    """Return the arrays in `body`, which is text in any supported encoding and format."""
    encoding = _detect_encoding(body, state.is_pasted)
    if not encoding.lower().startswith(("ascii", "utf")):
        note = create_message("Decoded the text as {encoding}. If names are garbled, save the file as UTF-8.")
        state.notes.append(note.with_values(encoding=encoding))
    return _read_decoded(body.decode(encoding, errors="replace"), state)


def _read_decoded(text: str, state: ParseState) -> ParseResult:
    state.context.check_cancellation()
    if text.lstrip().startswith("```"):  # a Markdown code fence
        text = "\n" + text.lstrip().partition("\n")[2].rstrip().removesuffix("```")
    if result := read_json(text, state):
        return result
    text = normalize_text(text)
    check_row_count(text.count("\n"))
    head = text[:DETECTION_LENGTH]
    if has_row_indices(head):
        return read_table(text, state)
    if vector := strip_vector_indices(text):
        return read_brackets(vector, state)
    if DICT_START.match(head):
        return read_dict(text, state)
    if state.is_pasted and (result := _read_assignments(text, state)):
        return result
    if (start := ARRAY_START.search(head)) and _is_preamble(head[: start.start()], state):
        prefix = head[: start.end()]
        if prefix.strip():
            state.notes.append(create_message("Skipped “{text}” before the array.", text=" ".join(prefix.split())))
        return read_brackets("\n" * prefix.count("\n") + text[start.end() :], state)
    if ASSIGNMENT.match(head) or MATLAB_PRINTOUT_LINE.search(head):
        return read_matlab_printout(text, state)
    if state.is_pasted and ";" in head and SPACE_SEPARATED_NUMBERS.search(head) and NUMBER_START.match(head.lstrip()):
        return read_brackets(f"[{text}]", state)
    if state.is_pasted and state.numbers_only and SIZE.fullmatch(text):
        text = re.sub(r"\D+", " ", text)
    return read_table(text, state)


def _read_assignments(text: str, state: ParseState) -> ParseResult | None:
    """Return the arrays of lines such as `W1 = […]` and `b1 = […]`, or None unless `text` has several."""
    starts = list(islice(NAMED_ARRAY.finditer(text), MAX_ASSIGNMENT_COUNT + 1))
    if not 1 < len(starts) <= MAX_ASSIGNMENT_COUNT or not _is_preamble(text[: starts[0].start()], state):
        return None
    arrays: dict[str, Array] = {}
    for start, end in zip(starts, [*(match.start() for match in starts[1:]), len(text)], strict=True):
        check_unique_name(start[1], arrays)
        padding = "\n" * text.count("\n", 0, start.start())  # keeps the line numbers in errors
        result = _read_decoded(padding + text[start.end() : end].rstrip().removesuffix(";"), state)
        arrays[start[1]] = next(iter(result.arrays.values()))
    return ParseResult(arrays)


def _detect_encoding(body: bytes, is_pasted: bool) -> str:
    from chardet import detect

    candidates = UTF_8 if is_pasted else (*UTF_8, *OTHER_ENCODINGS)
    encoding = detect(body, max_bytes=len(body) + 1, include_encodings=candidates, no_match_encoding=None)["encoding"]
    if encoding is None:
        message = create_message("Unsupported file format, expected UTF-8 text, .npy, .npz, .safetensors, PNG or JPEG.")
        raise RefusalError(message, (), ErrorCode.UNSUPPORTED)
    return encoding


def _is_preamble(text: str, state: ParseState) -> bool:
    """Return whether `text`, which precedes an array, can be skipped."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if state.numbers_only and not all(map(CONSOLE_LINE.fullmatch, lines)):
        return False
    return not any(map(NUMBER_START.match, lines))
