"""The Jacobian of a recurrent state at each time step, and the product that scales δ in the backward pass."""

from dataclasses import dataclass

import numpy as np

from ...common.errors import ErrorCode, RefusalError
from ...common.limits import Limits, check_limit
from ...common.messages import create_message
from ...common.schema_types import FloatArray, NullableFloat
from ...execution.prepared_step import PreparedStep, ignore_float_errors
from ...graph.plan import LOOP_ITERATION_COST, Plan
from ...layers.recurrent.rnn import Rnn
from ...layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ..checks import check_sample_index, check_work_limit
from .matrices import CumulativeProduct, compute_spectral_norms, concatenate_in_time_order
from .paths import GradientPaths, PathAccumulator
from .step_jacobians import iterate_jacobian_chunks, list_time_steps
from .vanilla_rnn import ClosedForm, RecurrentWeightSpectrum, analyze_recurrent_weights, compute_closed_form

_COST_PER_TIME_STEP = 16
"""A time step's product and its norms cost about this many times state_size³ multiplications."""


@dataclass(frozen=True)
class Jacobians:
    """s is the full state: h, or (h, c). Time steps are counted in the layer's processing order."""

    times: list[int]
    """Each time step's index in the layer's input. It decreases for a reverse direction."""
    step_norms: FloatArray
    """‖∂sₜ/∂sₜ₋₁‖₂ for t = 1…T − 1."""
    product_norms: FloatArray
    """‖∂s_{T−1}/∂sₖ‖₂ for k = 0…T − 1."""
    gamma: NullableFloat
    """The largest of `step_norms`."""
    bound: FloatArray
    """γᵀ⁻¹⁻ᵏ, the upper bound of `product_norms`."""
    paths: GradientPaths | None
    cell_paths: dict[str, FloatArray] | None
    """An LSTM's paths as matrices, (T − 1, units, units) each, which sum to ∂cₜ/∂cₜ₋₁."""
    hidden_paths: dict[str, FloatArray] | None
    """A GRU's paths, which sum to ∂hₜ/∂hₜ₋₁."""
    weights: RecurrentWeightSpectrum | None
    closed_form: ClosedForm | None


def compute_jacobians(prepared_step: PreparedStep, name: str, sample: int = 0, matrices: bool = True) -> Jacobians:
    """Return the Jacobians' norms for `sample` in the unrolled RNN `name`, such as `lstm1` or `gru1.reverse`.

    With `matrices`, the result includes a gated cell's path matrices.
    """
    check_sample_index(prepared_step, sample)
    rnn = _get_unrolled_rnn(prepared_step.plan, name)
    layer, times = rnn.layer, list_time_steps(rnn, sample)
    is_vanilla = isinstance(layer, Rnn)
    is_linear = isinstance(layer, Rnn) and layer.activation == "linear"
    context = prepared_step.context
    _check_limits(context.limits, rnn, len(times), matrices and not is_vanilla, is_linear)
    with ignore_float_errors():
        _, tape, backward = prepared_step.forward(prepared_step.create_initial_params())
        product = CumulativeProduct(layer.units * len(layer.state_names))
        paths, norm_chunks = PathAccumulator(rnn, matrices), []
        for chunk in iterate_jacobian_chunks(rnn, tape, sample, context):
            norm_chunks.append(compute_spectral_norms(chunk.jacobians))
            paths.add_chunk(chunk, product.multiply_factors(chunk.jacobians))
        step_norms = concatenate_in_time_order(norm_chunks)
        gamma = step_norms.max(initial=0.0)
        if is_linear:
            backward()
        return Jacobians(
            times,
            step_norms,
            product.norms,
            float(gamma),
            gamma ** np.arange(len(times))[::-1],
            paths.compute_norms(),
            paths.get_matrices("c"),
            paths.get_matrices("h"),
            analyze_recurrent_weights(tape.get_param(rnn["W_h"]), product.norms, context) if is_vanilla else None,
            compute_closed_form(rnn, tape, sample, context) if is_linear else None,
        )


def _get_unrolled_rnn(plan: Plan, name: str) -> UnrolledRnn:
    rnns = {rnn.name: rnn for node in plan.nodes.values() for rnn in get_unrolled_rnns(node)}
    if not rnns:
        message = create_message("This network has no recurrent layer. Add an rnn, a gru or an lstm.")
        raise RefusalError(message, ("layer",), ErrorCode.INCOMPATIBLE_LAYER)
    if name not in rnns:
        message = create_message(
            "layer is “{name}”, expected a recurrent layer or one of its directions: {names}",
            name=name,
            names=", ".join(rnns),
        )
        raise RefusalError(message, ("layer",), ErrorCode.UNKNOWN_NAME)
    return rnns[name]


def _check_limits(limits: Limits, rnn: UnrolledRnn, step_count: int, includes_matrices: bool, is_linear: bool) -> None:
    layer, units = rnn.layer, rnn.layer.units
    state_size = units * len(layer.state_names)
    pass_cost = 3 * state_size * len(layer.gates) * units * (rnn.x.shape.feature_count + units)
    step_cost = _COST_PER_TIME_STEP * state_size**3 + pass_cost + LOOP_ITERATION_COST
    closed_form_cost = (step_count * units) ** 2 // 2 if is_linear else 0
    check_work_limit(limits, step_count * step_cost + closed_form_cost, create_message("Use fewer steps or units."))
    if includes_matrices:
        hint = create_message("Set matrices to false to get only their norms.")
        element_count = 4 * (step_count - 1) * units**2
        check_limit(element_count, limits.trace_cells, create_message("elements of path matrices"), hint, ("matrices",))
