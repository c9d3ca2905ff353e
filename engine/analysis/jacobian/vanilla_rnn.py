"""Analyses of a vanilla RNN, which multiplies δ by the same matrix W_h at every time step."""

from dataclasses import dataclass

import numpy as np

from ...common.context import ExecutionContext
from ...common.norms import compute_norms
from ...common.schema_types import FloatArray, NullableFloat
from ...common.shapes import Array
from ...graph.tape import Tape
from ...layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from .matrices import CumulativeProduct
from .step_jacobians import list_time_steps


@dataclass(frozen=True)
class RecurrentWeightSpectrum:
    eigenvalues: FloatArray
    """W_h's eigenvalues, (unit, 3): real part, imaginary part and modulus, by decreasing modulus."""
    power_norms: FloatArray
    """‖W_hᵀ⁻¹⁻ᵏ‖₂: the value of `product_norms` if every activation derivative were 1."""
    weights_factor: NullableFloat
    saturation_factor: NullableFloat
    """The geometric means, per time step, of the factors that the weights and the derivatives apply to δ."""


@dataclass(frozen=True)
class ClosedForm:
    """‖∂L/∂hₜ‖₂ of a linear RNN at each time step, from the closed form and from the backward pass."""

    formula: FloatArray
    """From Σᵢ≥ₜ (W_hᵀ)ⁱ⁻ᵗ·δaᵢ, which ignores truncation."""
    measured: FloatArray


def analyze_recurrent_weights(W_h: Array, product_norms: Array, context: ExecutionContext) -> RecurrentWeightSpectrum:
    """Return the spectrum of `W_h`, (unit, unit), and split `product_norms`, (step,), into weights and saturation."""
    powers = CumulativeProduct(len(W_h))
    for _ in product_norms[1:]:
        context.check_cancellation()
        powers.multiply_factors(W_h[None])
    spectrum = np.linalg.eigvals(W_h) if np.isfinite(W_h).all() else np.full(len(W_h), np.nan)
    spectrum = spectrum[np.argsort(-np.abs(spectrum), kind="stable")]
    # Average over the longest interval in which neither product overflows or underflows.
    pairs = np.stack([powers.norms, product_norms])[:, :-1]
    finite_indices = np.flatnonzero((np.isfinite(pairs) & (pairs > 0)).all(axis=0))
    weights_factor = total_factor = np.nan
    if len(finite_indices):
        weights_factor, total_factor = pairs[:, finite_indices[0]] ** (1 / (pairs.shape[1] - finite_indices[0]))
    eigenvalues = np.stack([spectrum.real, spectrum.imag, np.abs(spectrum)], axis=1)
    saturation_factor = float(total_factor / weights_factor)
    return RecurrentWeightSpectrum(eigenvalues, powers.norms, float(weights_factor), saturation_factor)


def compute_closed_form(rnn: UnrolledRnn, tape: Tape, sample: int, context: ExecutionContext) -> ClosedForm:
    """Return the closed form for `sample` in the linear `rnn`. `tape` must hold a completed backward pass."""
    times, units = list_time_steps(rnn, sample), rnn.layer.units
    start = get_unrolled_rnns(rnn.node).index(rnn) * units
    upstream_delta = tape.deltas[rnn.node.a.name][sample, ..., start : start + units]
    W_h, power, total = tape.get_param(rnn["W_h"]), np.eye(units), np.zeros((len(times), units))
    for distance in range(len(times)):
        context.check_cancellation()
        if rnn.layer.output == "last":
            total[-1 - distance] = upstream_delta @ power
        else:
            total[: len(times) - distance] += upstream_delta[times[distance:]] @ power
        power = power @ W_h
    return ClosedForm(compute_norms(total, axis=1), compute_norms(tape.deltas[rnn["h"].name][sample, times], axis=1))
