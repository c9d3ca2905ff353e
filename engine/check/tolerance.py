"""The comparison tolerance: float32 precision, or the precision of the printout that an array was copied from."""

import numpy as np

from ..common.shapes import Array, Mask

MIN_RELATIVE_TOLERANCE, MAX_RELATIVE_TOLERANCE = 1e-5, 0.05
"""Relative to the largest expected magnitude: the tolerance at full precision, and its maximum for rounded input."""

_MAX_DIGIT_COUNT = 10
_MIN_SCIENTIFIC_DIGIT_COUNT = 3


def compute_max_magnitude(array: Array) -> float:
    """Return the largest absolute value among the finite elements of `array`, or 0 if there are none."""
    return float(np.abs(array[np.isfinite(array)]).max(initial=0.0))


def infer_resolution(array: Array) -> Array:
    """Return one unit in the last printed digit of each element of `array`, or zeros if it was never rounded.

    Parsing discards trailing zeros, so the element with the most digits sets the precision of all: 0.25 beside 0.1234
    is 0.2500, and 2.5e-3 beside 1.234e-7 is 2.500e-3.
    """
    nonzero_mask = (array != 0) & np.isfinite(array)
    magnitudes = np.abs(array[nonzero_mask])
    exponents = np.floor(np.log10(magnitudes))
    mantissas = magnitudes / 10.0**exponents
    digit_counts, needs_more_digits = np.ones(len(magnitudes)), np.ones(len(magnitudes), dtype=bool)
    for decimals in range(_MAX_DIGIT_COUNT):
        needs_more_digits &= ~(np.abs(mantissas - mantissas.round(decimals)) < 1e-14)
        digit_counts += needs_more_digits
    if needs_more_digits.any():
        return np.zeros(array.shape)
    resolution = np.full(array.shape, 10.0 ** (exponents - digit_counts + 1).min(initial=0))
    if digit_counts.max(initial=0) >= _MIN_SCIENTIFIC_DIGIT_COUNT:
        resolution[nonzero_mask] = np.maximum(resolution[nonzero_mask], 10.0 ** (exponents - digit_counts.max() + 1))
    return resolution


def find_mismatched_elements(
    actual: Array, resolution: Array, expected: Array, reference_magnitude: float | None = None
) -> Mask:
    """Return the mask of the elements of `actual` that are non-finite or differ from `expected`.

    `resolution` is `infer_resolution(actual)`, and all three arrays have one shape. The tolerance is relative to
    `reference_magnitude`, which defaults to the largest magnitude in `expected`.
    """
    reference_magnitude = compute_max_magnitude(expected) if reference_magnitude is None else reference_magnitude
    # 0.1235 − 0.1234 is slightly greater than 0.0001 in floating point.
    tolerance = np.maximum(
        MIN_RELATIVE_TOLERANCE * reference_magnitude,
        np.minimum(resolution * (1 + 1e-9), MAX_RELATIVE_TOLERANCE * reference_magnitude),
    )
    return ~(np.abs(actual - expected) <= tolerance)
