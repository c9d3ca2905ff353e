"""The entry point for pasted text and files. The content determines the format, and is never executed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ....engine.common.context import DEFAULT_CONTEXT, ExecutionContext
from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message
from .archives import read_npy, read_npz, read_safetensors, reject_pickle
from .checks import check_file_limit, check_nesting_depth, create_no_numbers_error, create_parse_error, format_element
from .images import read_jpeg, read_png
from .result import ParseResult, ParseState
from .text import read_text

# Each binary format's name, magic bytes, file extensions and reader.
BINARY_FORMATS = (
    (".npy", rb"\x93NUMPY", (".npy",), read_npy),
    (".npz", rb"PK(\x03\x04|\x05\x06)", (".npz",), read_npz),
    ("PNG", rb"\x89PNG", (".png",), read_png),
    ("JPEG", rb"\xff\xd8\xff", (".jpg", ".jpeg"), read_jpeg),
    (".safetensors", rb"(?s).{4}\0{4}\{", (".safetensors",), read_safetensors),
    ("pickle", rb"\x80[\x02-\x05]", (".pt", ".pth", ".pkl", ".pickle", ".ckpt"), reject_pickle),
)
# The distribution of each module that only one format imports. Pyodide has none of them.
OPTIONAL_PACKAGES = {"PIL": "pillow", "safetensors": "safetensors", "ml_dtypes": "ml-dtypes"}


def parse_arrays(
    body: bytes,
    filename: str | None,
    *,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    partial: bool = False,
    allow_non_finite: bool = False,
    numbers_only: bool = False,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> ParseResult:
    """Return the float64 arrays in `body`, which is pasted text if there is no `filename`, or raise `RefusalError`.

    NaN and ±inf are an error unless `allow_non_finite` is set. For a table, `header` states whether it has a header
    (None detects it), `columns` selects columns by name or by index from 0, and `partial` returns missing and invalid
    cells as NaN, with an `error` in their `Column`. With `numbers_only`, text and booleans are errors: only empty
    lines and the labels of a printout are skipped. `context` gives the limits and the cancellation.
    """
    check_file_limit(len(body), context.limits.file_bytes, create_message("bytes in one file"))
    if numbers_only and header:
        message = create_message("header=true conflicts with numbers_only=true. Remove one of them.")
        raise RefusalError(message, ("header",), ErrorCode.CONFLICTING_FIELDS)
    context.check_cancellation()
    state = ParseState(context, not filename, header, columns, partial, allow_non_finite, numbers_only)
    result = _read_by_content(body, PurePosixPath(filename or "").suffix.lower(), state)
    if columns is not None and result.header is None:
        message = create_message("columns applies only to a table. Remove it.")
        raise RefusalError(message, ("columns",), ErrorCode.CONFLICTING_FIELDS)
    _check_result(result, state)
    return replace(result, notes=state.notes)


def _read_by_content(body: bytes, extension: str, state: ParseState) -> ParseResult:
    for format_name, magic, extensions, reader in BINARY_FORMATS:
        if not re.match(magic, body):
            continue
        if extension and extension not in extensions:
            note = create_message("The file extension is {extension}, but the content is {format}.")
            state.notes.append(note.with_values(extension=extension, format=format_name))
        try:
            return reader(body, state)
        except ModuleNotFoundError as error:
            if not (package := OPTIONAL_PACKAGES.get(str(error.name).partition(".")[0])):
                raise
            message = create_message(
                "Reading {format} requires the package {package}, which is not installed. "
                "Install it, or save the arrays as .npz."
            )
            message = message.with_values(format=format_name, package=package)
            raise RefusalError(message, (), ErrorCode.UNSUPPORTED) from error
    for format_name, _, extensions, reader in BINARY_FORMATS:
        if extension in extensions:
            if reader is reject_pickle:
                reject_pickle(body, state)
            message = create_message(
                "The file extension is {extension}, but the content is not {format}. Save or rename the file."
            )
            raise create_parse_error(message.with_values(extension=extension, format=format_name))
    return read_text(body, state)


def _check_result(result: ParseResult, state: ParseState) -> None:
    if not result.arrays or any(array.size == 0 for array in result.arrays.values()):
        raise create_no_numbers_error()
    allow_non_finite = state.allow_non_finite or (state.partial and result.columns is not None)
    for name, array in result.arrays.items():
        check_nesting_depth(array.ndim, state.context.limits)
        if not allow_non_finite and not (is_finite := np.isfinite(array)).all():
            element = format_element(name, int(is_finite.argmin()), array.shape)
            message = create_message("{element} is null, NaN or infinite, expected a finite number.", element=element)
            raise create_parse_error(message)
