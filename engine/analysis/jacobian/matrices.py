"""Spectral norms of matrices and of their cumulative products, accurate from 1e-300 to 1e300."""

import numpy as np

from ...common.shapes import Array


def compute_spectral_norms(matrices: Array) -> Array:
    """Return the largest singular value of each of `matrices`: (count, size, size) → (count,)."""
    largest = np.abs(matrices).max(axis=(-2, -1))
    is_scalable = np.isfinite(largest) & (largest > 0)
    scaled = matrices[is_scalable] / largest[is_scalable, None, None]
    # The largest eigenvalue of AᵀA is as exact as a singular value decomposition gives it, and takes half as long.
    largest[is_scalable] *= np.sqrt(np.linalg.eigvalsh(scaled.mT @ scaled)[:, -1])
    return np.asarray(largest)


def concatenate_in_time_order(chunks: list[Array]) -> Array:
    """Concatenate `chunks`, which were collected from the last time step to the first, and reverse the result."""
    return np.concatenate(chunks)[::-1]


class CumulativeProduct:
    """J_T·J_{T−1}·…, which each new factor extends one time step backward."""

    def __init__(self, size: int) -> None:
        self.matrix = np.eye(size)
        self._norms = [np.ones(1)]

    def multiply_factors(self, factors: Array) -> Array:
        """Right-multiply by each of `factors`, (count, size, size), and return the products in the same shape."""
        products = np.empty(factors.shape)
        for factor, product in zip(factors, products, strict=True):
            self.matrix = np.matmul(self.matrix, factor, out=product)
        self._norms.append(compute_spectral_norms(products))
        return products

    @property
    def norms(self) -> Array:
        """The products' spectral norms in time order: the longest product first, and last the empty product, 1."""
        return concatenate_in_time_order(self._norms)
