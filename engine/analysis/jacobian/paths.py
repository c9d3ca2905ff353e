"""The gradient paths between a gated cell's consecutive states, and their norms over one and many time steps."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...common.messages import LocalizedMessage
from ...common.schema_types import FloatArray
from ...common.shapes import Array
from ...layers.recurrent.lstm import Lstm, compute_dh_dc
from ...layers.recurrent.unrolled import UnrolledRnn
from .matrices import CumulativeProduct, compute_spectral_norms, concatenate_in_time_order
from .step_jacobians import JacobianChunk


@dataclass(frozen=True)
class PathNorms:
    name: str
    title: LocalizedMessage
    norms: FloatArray
    """The spectral norm of this path's term of each time step's Jacobian."""


@dataclass(frozen=True)
class GradientPaths:
    """The paths from one time step's c (an LSTM) or h (a GRU) to the next one's."""

    state: str
    parts: list[PathNorms]
    total_norms: FloatArray
    """The spectral norm of the paths' sum at each time step."""
    direct_product_norms: FloatArray
    """From step k to the last, along the direct path alone."""
    chained_norms: FloatArray | None
    """For an LSTM, ‖∏ ∂cₜ/∂cₜ₋₁‖₂ from step k to the last, which misses the paths through the output gates."""
    cell_norms: FloatArray | None
    """For an LSTM, the true ‖∂c_{T−1}/∂cₖ‖₂."""


class PathAccumulator:
    """Accumulates the paths' norms chunk by chunk, so that their matrices need not be stored."""

    def __init__(self, rnn: UnrolledRnn, keep_matrices: bool) -> None:
        self.state, self.units, self.keep_matrices = (rnn.layer.state_names[-1], rnn.layer.units, keep_matrices)
        self.chained = CumulativeProduct(self.units) if isinstance(rnn.layer, Lstm) else None
        self.titles: dict[str, LocalizedMessage] = {}
        self.norms: dict[str, list[Array]] = defaultdict(list)
        self.matrices: dict[str, list[Array]] = defaultdict(list)
        self.totals: list[Array] = []
        self.diagonals: list[Array] = []
        self.cell_norms: list[Array] = [np.ones(1)]

    def add_chunk(self, chunk: JacobianChunk, products: Array) -> None:
        """Add `chunk`. `products`, (step, state, state), are the full Jacobians from before each step to the last."""
        if not chunk.paths:
            return
        for name, title, matrices in chunk.paths:
            self.titles[name] = title
            self.norms[name].append(compute_spectral_norms(matrices))
            if self.keep_matrices:
                self.matrices[name].append(matrices)
        total = np.sum([path.matrices for path in chunk.paths], axis=0)
        self.totals.append(compute_spectral_norms(total))
        self.diagonals.append(chunk.paths[0].matrices.diagonal(axis1=1, axis2=2).copy())
        if self.chained:
            self.chained.multiply_factors(total)
            from_h, from_c = np.split(products[:, self.units :], 2, axis=2)
            self.cell_norms.append(compute_spectral_norms(from_c + from_h * compute_dh_dc(chunk.previous_values)))

    def compute_norms(self) -> GradientPaths | None:
        """Return the norms of the added chunks, or None for a cell without gates."""
        if not self.titles:
            return None
        direct = np.concatenate(self.diagonals).cumprod(axis=0).max(axis=1)
        return GradientPaths(
            self.state,
            [
                PathNorms(name, title, concatenate_in_time_order(self.norms[name]))
                for name, title in self.titles.items()
            ],
            concatenate_in_time_order(self.totals),
            np.append(direct[::-1], 1.0),
            self.chained.norms if self.chained else None,
            concatenate_in_time_order(self.cell_norms) if self.chained else None,
        )

    def get_matrices(self, state: str) -> dict[str, Array] | None:
        """Return each path's matrices, (step, unit, unit), if they were stored and are those of `state`."""
        if state != self.state or not self.matrices:
            return None
        return {name: concatenate_in_time_order(chunks) for name, chunks in self.matrices.items()}
