"""Parameter initialization."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ..common.randomness import create_random
from ..common.shapes import Array

InitScheme = Literal["auto", "xavier", "he", "orthogonal", "identity", "zeros", "normal"]


class Initializer(NamedTuple):
    """An initialization `scheme`, scaled by `gain`."""

    scheme: InitScheme | Literal["constant"]
    gain: float = 1.0

    def create_array(self, sizes: tuple[int, ...], seed: int, name: str) -> Array:
        """Return an array of `sizes` (out, in, *kernel) that depends only on `seed` and the parameter's `name`."""
        if self.scheme == "zeros":
            return np.zeros(sizes)
        if self.scheme == "constant":
            return np.full(sizes, self.gain, dtype=np.float64)
        if self.scheme == "identity":
            return self.gain * _create_identity(sizes)
        normal = create_random(seed, name).standard_normal(sizes)
        if self.scheme == "orthogonal":
            return self.gain * _orthogonalize(normal)
        kernel_element_count = math.prod(sizes[2:])
        fan_out, fan_in = sizes[0] * kernel_element_count, sizes[1] * kernel_element_count
        variance = {"xavier": 2 / (fan_in + fan_out), "he": 2 / fan_in, "normal": 1}[self.scheme]
        return self.gain * math.sqrt(variance) * normal


ZEROS = Initializer("zeros")
ONES = Initializer("constant", 1.0)


def create_weight_initializer(scheme: InitScheme, gain: float, activation: str = "linear") -> Initializer:
    """Return the initializer of `scheme` and `gain`. "auto" is He for a ReLU `activation`, and otherwise Xavier."""
    if scheme == "auto":
        scheme = "he" if activation in ("relu", "leaky_relu") else "xavier"
    return Initializer(scheme, gain)


def _create_identity(sizes: tuple[int, ...]) -> Array:
    """Return the identity matrix; for a kernel, at the center of its window."""
    weights = np.zeros(sizes)
    weights.T[tuple(size // 2 for size in reversed(sizes[2:]))] = np.eye(sizes[1], sizes[0])
    return weights


def _orthogonalize(normal: Array) -> Array:
    matrix = normal.reshape(len(normal), -1)
    is_wide = matrix.shape[0] < matrix.shape[1]
    q, r = np.linalg.qr(matrix.T if is_wide else matrix)
    q *= np.sign(np.diag(r))  # QR determines each column only up to its sign
    return np.asarray(q.T if is_wide else q, dtype=np.float64).reshape(normal.shape)
