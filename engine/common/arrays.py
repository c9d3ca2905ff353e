"""Conversion of a request's nested lists to float64 arrays."""

import math
from typing import Any

import numpy as np

from .elements import MAX_DIMENSION_COUNT, find_non_number
from .errors import ErrorCode, FieldPath, RefusalError
from .limits import Limits, check_batch_sizes
from .messages import LocalizedMessage, create_message
from .shapes import Array, format_shape


def parse_array(data: object, path: FieldPath) -> Array:
    """Convert `data` to a non-empty, finite float64 array, or raise `RefusalError` at `path`."""
    array = _parse_rectangular(data, path)
    if array is None:
        raise create_ragged_error(data, path)
    return _check_elements(array, path)


def _check_elements(array: Array, path: FieldPath, allow_non_finite: bool = False) -> Array:
    if array.size == 0:
        raise RefusalError(
            create_message("{field} is empty, expected at least one number.", field=path[-1]),
            path,
            ErrorCode.INVALID_VALUE,
        )
    # A finite sum of squares is the fastest test that all elements are finite.
    if not allow_non_finite and not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise RefusalError(
            create_message("{field}{index} is not a finite number.", field=path[-1], index=index or ""),
            path,
            ErrorCode.INVALID_VALUE,
        )
    return array


def parse_array_with_shape(data: object, sizes: tuple[int, ...], path: FieldPath) -> Array:
    """Like `parse_array`, and also require the shape `sizes`."""
    array = parse_array(data, path)
    if array.shape == sizes:
        return array
    actual, expected = describe_array_shape(array), format_shape(sizes)
    if array.ndim == 2 and array.shape[::-1] == sizes:
        message = create_message(
            "{field} has shape {actual}, expected {expected}. It appears to be transposed: weights are (out, in),"
            " for z = W·x.",
            field=path[-1],
            actual=actual,
            expected=expected,
        )
    else:
        message = create_message(
            "{field} has shape {actual}, expected {expected}.", field=path[-1], actual=actual, expected=expected
        )
    raise RefusalError(message, path, ErrorCode.SHAPE_MISMATCH)


def parse_padded_array(
    data: object, path: FieldPath, allow_non_finite: bool = False, *, limits: Limits
) -> tuple[Array, tuple[int, ...]]:
    """Convert `data` like `parse_array`, zero-padding samples of different lengths along axis 1.

    Return the array and the samples' lengths, which are empty unless `data` is ragged. With `allow_non_finite`, NaN and
    infinities are kept, and a None element becomes NaN. `limits` bounds the padded size.
    """
    array = _parse_rectangular(data, path, allow_non_finite)
    if array is not None:
        return _check_elements(array, path, allow_non_finite), ()
    if not isinstance(data, list | tuple):
        raise create_ragged_error(data, path, allow_padding=True)
    samples = []
    for item in data:
        sample = _convert_to_float(item)
        if sample is None or sample.ndim == 0:
            raise create_ragged_error(data, path, allow_padding=True)
        samples.append(sample if sample.size else _check_elements(sample, path))
    if any(sample.shape[1:] != samples[0].shape[1:] for sample in samples):
        raise create_ragged_error(data, path, allow_padding=True)
    lengths = tuple(map(len, samples))
    check_batch_sizes((len(samples), max(lengths), samples[0][0].size), limits, path)
    padded = np.zeros((len(samples), max(lengths), *samples[0].shape[1:]))
    for row, sample in zip(padded, samples, strict=True):
        row[: len(sample)] = sample
    return _check_elements(padded, path, allow_non_finite), lengths


def describe_array_shape(array: Array) -> str | LocalizedMessage:
    """Return the shape of `array` for use in a message."""
    return format_shape(array.shape) if array.ndim else create_message("() (a scalar)")


def _parse_rectangular(data: object, path: FieldPath, allow_none: bool = False) -> Array | None:
    """Convert `data`, or return None if it is ragged. Raise `RefusalError` for an element that is not a number."""
    if type(data) is np.ndarray and data.dtype == np.float64:
        # A read-only array that owns its memory is the copy that validation made.
        return data if data.base is None and not data.flags.writeable else np.array(data)
    if non_number := find_non_number(data, allow_none):
        message = create_message(
            "{field}{index} is {actual}, but must be a real number.",
            field=path[-1],
            index=list(non_number.position) or "",
            actual=non_number.description,
        )
        raise RefusalError(message, path, ErrorCode.INVALID_VALUE)
    return _convert_to_float(data)


def _convert_to_float(data: object) -> Array | None:
    try:
        # Copy, so that a trace does not change when its caller reuses an array.
        return np.array(data, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        return None


def create_ragged_error(data: object, path: FieldPath, allow_padding: bool = False) -> RefusalError:
    """Return the error at `path` that names the first row of `data` whose length differs from its predecessors'.

    With `allow_padding`, the lengths of the samples `data[i]` may differ.
    """
    message = create_message("{field} must be a rectangular array of float64 numbers.")
    rows: list[tuple[list[int], Any]] = [([], data)]
    for depth in range(MAX_DIMENSION_COUNT):
        if not rows or not all(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for _, row in rows):
            break
        expected = len(rows[0][1])
        mismatch = next(((index, len(row)) for index, row in rows if len(row) != expected), None)
        if mismatch and not (allow_padding and depth == 1):
            message = create_message(
                "{field} must be a rectangular numeric array: {field}{index} has length {actual}, expected {expected}.",
                index=mismatch[0],
                actual=mismatch[1],
                expected=expected,
            )
            break
        if not expected or np.isscalar(rows[0][1][0]):
            break
        rows = [([*index, position], item) for index, row in rows for position, item in enumerate(row)]
    return RefusalError(message.with_values(field=path[-1]), path, ErrorCode.SHAPE_MISMATCH)
