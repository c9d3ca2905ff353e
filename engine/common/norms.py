"""Euclidean norms that are accurate from 1e-300 to 1e300, where squaring would underflow or overflow."""

import numpy as np

from .shapes import Array


def compute_norms(array: Array, axis: int | tuple[int, ...] | None) -> Array:
    """Return the Euclidean norms of `array` over `axis`, or over all axes if it is None."""
    with np.errstate(all="ignore"):
        max_magnitude = np.abs(array).max(axis, keepdims=True)
        scale = np.where((max_magnitude > 0) & np.isfinite(max_magnitude), max_magnitude, 1.0)
        return np.asarray(np.sqrt(np.square(array / scale).sum(axis)) * scale.squeeze(axis))


def compute_norm(array: Array) -> float:
    """Return the Euclidean norm of all elements of `array`."""
    unscaled_norm = float(np.vdot(array, array)) ** 0.5
    return unscaled_norm if 1e-140 < unscaled_norm < 1e140 else float(compute_norms(array, None))
