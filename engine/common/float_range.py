"""Arithmetic whose intermediate values would leave the range of float64 although the result is representable.

Scaling by a power of two is exact, so within that range these functions equal the direct formulas bit for bit.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from .shapes import Array

_DOWNSCALE_FACTOR = 2.0**64
"""Exceeds the number of terms in any sum."""


def apply_linear(linear_function: Callable[[Array], Array], x: Array) -> Array:
    """Return `linear_function(x)`. Elements whose partial sums overflow are recomputed from a downscaled `x`."""
    result = linear_function(x)
    elements = result.ravel("K")
    if math.isfinite(elements.dot(elements)):
        return result
    return np.where(np.isfinite(result), result, linear_function(x / _DOWNSCALE_FACTOR) * _DOWNSCALE_FACTOR)


def multiply_factors(factors: Iterable[Array]) -> Array:
    """Return the broadcast product of `factors`. Exponents are summed as integers, so no partial product overflows."""
    mantissa, exponent = np.ones(()), np.zeros((), dtype=np.intc)
    for factor_mantissa, factor_exponent in map(np.frexp, factors):
        mantissa, exponent = mantissa * factor_mantissa, exponent + factor_exponent
    return np.asarray(np.ldexp(mantissa, exponent))
