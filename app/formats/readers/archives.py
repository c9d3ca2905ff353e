"""Readers for .npy, .npz and .safetensors. Sizes are checked before decompression, and nothing is unpickled."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from typing import Any, NoReturn

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import create_message
from .checks import (
    check_array_count,
    check_element_count,
    check_file_limit,
    create_corrupt_file_error,
    create_parse_error,
)
from .result import ParseResult, ParseState

MAX_HEADER_BYTES = 1_000_000
SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
}


def reject_pickle(body: bytes, state: ParseState) -> NoReturn:
    """Raise `RefusalError` with the line of Python that saves a state_dict as .npz instead."""
    message = create_message(
        "A pickle (.pt, .pth) can run code when it is opened, so it is not read. Save the weights with: "
        'import numpy; numpy.savez("weights.npz", '
        "**{{k: v.cpu().double().numpy() for k, v in model.state_dict().items()}})"
    )
    raise RefusalError(message, (), ErrorCode.UNSUPPORTED)


def read_npy(body: bytes, state: ParseState) -> ParseResult:
    """Return the array in the .npy file `body`, named `data`."""
    return _convert_to_float64({"data": _view_npy("data", body, state)}, state)


def read_npz(body: bytes, state: ParseState) -> ParseResult:
    """Return the arrays in the .npz file `body`, by member name."""
    # Counting the central directory's signatures is much faster than parsing its records.
    check_array_count(body.count(b"PK\x01\x02"))
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = archive.infolist()
            if any(member.filename.endswith(".pkl") for member in members):
                reject_pickle(body, state)
            if not all(map(_is_npy_member, members)):
                message = create_message(
                    "The zip file is not an .npz. Save a workbook as CSV, or arrays with np.savez."
                )
                raise RefusalError(message, (), ErrorCode.UNSUPPORTED)
            byte_count = sum(member.file_size for member in members)
            check_file_limit(byte_count, state.context.limits.file_bytes, create_message("uncompressed bytes"))
            # A member can declare a false size, so no more than the checked size is read.
            contents = {member.filename[:-4]: archive.open(member).read(member.file_size) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise create_corrupt_file_error(".npz") from error
    return _convert_to_float64({name: _view_npy(name, content, state) for name, content in contents.items()}, state)


def read_safetensors(body: bytes, state: ParseState) -> ParseResult:
    """Return the tensors in the .safetensors file `body`, sorted by name."""
    import ml_dtypes  # noqa: F401 (registers bfloat16 and float8 with NumPy)
    import safetensors

    check_file_limit(int.from_bytes(body[:8], "little"), MAX_HEADER_BYTES, create_message("bytes of header"))
    arrays = {}
    try:
        for name, tensor in sorted(safetensors.deserialize(body)):  # type: ignore[no-untyped-call]
            if tensor["dtype"] not in SAFETENSORS_DTYPES:
                raise _create_dtype_error(name, tensor["dtype"])
            arrays[name] = np.frombuffer(tensor["data"], SAFETENSORS_DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
    except (safetensors.SafetensorError, ValueError) as error:
        raise create_corrupt_file_error(".safetensors") from error
    return _convert_to_float64(arrays, state)


def _is_npy_member(member: zipfile.ZipInfo) -> bool:
    return member.filename.endswith(".npy") and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _view_npy(name: str, body: bytes, state: ParseState) -> NDArray[Any]:
    """Return a view of `body`, because `np.load` would allocate any size that the header declares."""
    stream = io.BytesIO(body)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of headers that Python 2 wrote.
            shape, fortran_order, dtype = read_header(stream)
        if dtype.kind not in "biuf":
            raise _create_dtype_error(name, str(dtype))
        check_element_count(math.prod(shape), state.context.limits)
        return np.ndarray(shape, dtype, body, stream.tell(), order="F" if fortran_order else "C")
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise create_corrupt_file_error(".npy") from error


def _convert_to_float64(arrays: dict[str, NDArray[Any]], state: ParseState) -> ParseResult:
    check_array_count(len(arrays))
    check_element_count(sum(array.size for array in arrays.values()), state.context.limits)
    for name, array in arrays.items():
        if state.numbers_only and array.dtype == bool:
            raise _create_dtype_error(name, "bool")
    with np.errstate(all="ignore"):  # `parse_arrays` reports a non-finite element, with its index.
        return ParseResult({name: array.astype(np.float64, order="C") for name, array in arrays.items()})


def _create_dtype_error(name: str, dtype: str) -> RefusalError:
    message = create_message(
        '“{name}” has dtype {dtype}, expected real numbers. Save float arrays, as in np.savez("arrays.npz", W=W, b=b).'
    )
    return create_parse_error(message.with_values(name=name, dtype=dtype))
