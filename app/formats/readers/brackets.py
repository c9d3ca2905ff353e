"""Parser for bracketed arrays: Python and MATLAB source, and the printouts of NumPy, PyTorch and TensorFlow."""

import re

from ....engine.common.errors import RefusalError
from ....engine.common.messages import create_message
from ....engine.common.shapes import Array
from .cells import check_no_ellipsis, join_fractions, parse_number
from .checks import (
    MAX_PRINTOUT_LENGTH,
    MAX_ROW_COUNT,
    check_array_count,
    check_nesting_depth,
    check_printout_length,
    check_row_count,
    check_unique_name,
    create_parse_error,
)
from .nested import convert_nested_lists
from .result import ParseResult, ParseState

# NumPy wraps a vector before column 75, so a wrapped line is at least this wide.
MIN_WRAPPED_LINE_LENGTH = 48

MODULE = r"(?:np|numpy|jnp|torch|tf|nn|torch\.nn)\."
DTYPE = r"(?:b?float|u?int|bool|double|long)(?:\d\d?|_)?"
CONSTRUCTOR = r"(?:as)?[aA]rray|matrix|(?:as_|Float|Double|Long)?[tT]ensor|constant|Variable|Parameter"
# Calls that return their argument as an array. Any other call would need evaluation, and is rejected.
WRAPPER = rf"(?:{MODULE})?(?:{CONSTRUCTOR}|{DTYPE})\("
REPR_METADATA = re.compile(
    r"[#%] .*|#.*|(?<!\d)%.*|Parameter containing:|<tf\.[^>]{0,300}?numpy=|(?<=\))>|(?<=\d)>"
    r"|,\s{0,80}(?:dtype|device|requires_grad|grad_fn|shape|name|trainable|weak_type) ?= ?"
    r"(?:\([\d, ]{0,80}\)(?=, dtype)|<[\w:]{1,80}>|[\w.:'\"]{1,80})"
    rf"|, ?(?:{MODULE})?{DTYPE}(?=\))"
)
SCALAR = re.compile(rf"\b(?:{MODULE}{DTYPE}|tensor)\(([-+.\w]{{1,40}})\)")
DICT_KEY = re.compile(r"""["']([^"'\n]{1,200})["'] ?:""")
# `_strip_repr_syntax` replaces the opening of a wrapper, such as `array(`, with a brace.
CLOSING_BRACKETS = {"[": "]", "(": ")", "{": ")"}
BOOLEAN_LITERALS = {"True": "1", "true": "1", "False": "0", "false": "0", "TRUE": "1", "FALSE": "0"}


def read_brackets(text: str, state: ParseState) -> ParseResult:
    """Return the one array in `text`, named `data`."""
    return ParseResult({"data": _ArrayParser(state).parse_array("data", _strip_repr_syntax(text), 1)})


def read_dict(text: str, state: ParseState) -> ParseResult:
    """Return the arrays in `text`, a printed dict such as a state_dict. Nested keys are joined with dots."""
    _check_brackets_closed(text, "{", "}")
    prefix, *parts = DICT_KEY.split(_strip_repr_syntax(text[: text.rindex("}")]))
    check_array_count(len(parts) // 2)
    arrays: dict[str, Array] = {}
    path: list[str] = []
    line = 1 + prefix.count("\n")
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if value.strip() in ("{", "OrderedDict({"):
            path.append(key)
            check_nesting_depth(len(path), state.context.limits)
        else:
            name = ".".join([*path, key])
            check_unique_name(name, arrays)
            source, _, tail = value.partition("}")
            closed_count = value.count("}")
            if closed_count > len(path) or tail.strip("}), \t\n"):
                raise _create_unexpected_error("}", line + source.count("\n"))
            arrays[name] = _ArrayParser(state).parse_array(name, source, line)
            del path[len(path) - closed_count :]
        line += value.count("\n")
    return ParseResult(arrays)


def _strip_repr_syntax(text: str) -> str:
    """Return only the numbers, separators and brackets of `text`, on their original lines."""
    if len(text) > MAX_PRINTOUT_LENGTH:  # Probably truncated JSON, for which the length limit is the wrong error.
        _check_brackets_closed(text, "[", "]")
    check_printout_length(text)
    text = REPR_METADATA.sub(lambda match: "\n" * match[0].count("\n"), text)
    text = re.sub(rf"(?<![\w.]){WRAPPER}", "{", SCALAR.sub(r"\1", text))
    if ";" in text:  # In MATLAB, three dots continue a row on the next line.
        text = re.sub(r"\.\.\. *\n", " ", text)
    check_no_ellipsis(text)
    check_row_count(sum(map(text.count, CLOSING_BRACKETS)), MAX_ROW_COUNT // 4)
    return join_fractions(text)


def _check_brackets_closed(text: str, opener: str, closer: str) -> None:
    if text.count(opener) > text.count(closer):
        raise _create_unclosed_error(closer)


def _create_unclosed_error(closer: str) -> RefusalError:
    return create_parse_error(create_message("A closing “{closer}” is missing. Copy the whole array.", closer=closer))


def _create_unexpected_error(closer: str, line: int) -> RefusalError:
    return create_parse_error(create_message("Line {line} has an unexpected “{closer}”.", line=line, closer=closer))


class _ArrayParser:
    def __init__(self, state: ParseState) -> None:
        self.state = state
        self.lines: dict[int, int] = {}
        """The line number of each parsed list, by its `id`."""

    def parse_array(self, name: str, text: str, line: int) -> Array:
        """Return the array `name` in `text`, which starts at `line` and has no repr syntax."""
        source = text.rstrip(" \t\n;,")
        if is_transposed := source.endswith(("]'", ").T")):
            source = source.removesuffix("'").removesuffix(".T")
            self.state.notes.append(create_message("Applied the transpose operator after the array."))
        if flat := re.fullmatch(r"(\s*+)\[([^\[\](){]*+)\]", source):
            rows = self._parse_matlab_rows(flat[2], line + flat[1].count("\n"), text.rstrip().endswith(";"))
            nested: object = rows if is_transposed or len(rows) > 1 else rows[0]
        else:
            nested = self._parse_nested_lists(source, line)
        array = convert_nested_lists(name, nested, lambda row: self.lines[id(row)], self.state)
        return array.T.copy() if is_transposed else array

    def _parse_matlab_rows(self, content: str, line: int, has_terminator: bool) -> list[list[float]]:
        """Return the rows in one pair of brackets, where a line break is a MATLAB row or NumPy's line wrapping."""
        lines = [text.rstrip() for text in content.split("\n") if text.strip()]
        if ";" not in content:
            if len(lines) <= 1 or any(text.endswith(",") for text in lines[:-1]):
                return [self._parse_numbers(content, line)]
            if not has_terminator and "," not in content and min(map(len, lines[:-1])) >= MIN_WRAPPED_LINE_LENGTH:
                note = create_message("Read the lines as one wrapped vector. For a matrix, end each row with “;”.")
                self.state.notes.append(note)
                return [self._parse_numbers(content, line)]
            note = create_message("Read each line as a row of a matrix. For one vector, join the lines.")
            self.state.notes.append(note)
        rows = []
        for line_number, text in enumerate(content.split("\n"), line):
            for row in filter(str.strip, text.split(";")):
                rows.append(self._parse_numbers(row, line_number))
                self.lines[id(rows[-1])] = line_number
        return rows or [[]]

    def _parse_nested_lists(self, source: str, line: int) -> object:
        stack: list[tuple[str, list[object]]] = [("", [])]  # each open bracket, and the items after it
        for token in re.split(r"([\[\](){])", source):
            opener, items = stack[-1]
            if not opener and items and token.strip():
                message = create_message(
                    "Line {line} has “{text}” after the array. Expected one array; expressions are not evaluated."
                )
                line += token[: -len(token.lstrip())].count("\n")
                raise create_parse_error(message.with_values(line=line, text=token.strip()))
            if token in CLOSING_BRACKETS:
                stack.append((token, []))
                self.lines[id(stack[-1][1])] = line
                check_nesting_depth(len(stack) // 2, self.state.context.limits)
            elif token in ("]", ")"):
                if CLOSING_BRACKETS.get(opener) != token or (opener == "{" and len(items) != 1):
                    raise _create_unexpected_error(token, line)
                stack.pop()
                stack[-1][1].append(items[0] if opener == "{" else items)
            else:
                # A leading comma ends the previous item.
                has_leading_comma = items and token.lstrip().startswith(",")
                items += self._parse_numbers(token.replace(",", " ", 1) if has_leading_comma else token, line)
                line += token.count("\n")
        opener, items = stack[-1]
        if opener:
            raise _create_unclosed_error(CLOSING_BRACKETS[opener])
        return items[0] if len(items) == 1 else items

    def _parse_numbers(self, text: str, line: int) -> list[float]:
        separator = "," if "," in text else None
        literals = {} if self.state.numbers_only else BOOLEAN_LITERALS
        return [
            parse_number(literals.get(cell, cell), line_number, column)
            for line_number, row in enumerate(map(str.strip, text.split("\n")), line)
            if row
            for column, cell in enumerate(map(str.strip, row.removesuffix(",").split(separator)), 1)
        ]
