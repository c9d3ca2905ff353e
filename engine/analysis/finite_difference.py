"""The numerical check of one element of a δ or a gradient, by a central finite difference."""

import math
import sys
from dataclasses import dataclass
from typing import Literal

from ..common.messages import LocalizedMessage, create_message
from ..common.schema_types import NullableFloat
from ..execution.prepared_step import ForwardPass, ignore_float_errors
from ..execution.trace import Trace
from ..graph.tape import Perturbation
from ..rules.expressions import ArrayRef

RELATIVE_EPSILON = 1e-6
EPSILON_REFINEMENTS = (1e-3, 1e-6)
"""The fractions of ε to try where the loss's curvature is too high for ε."""
RELATIVE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class FiniteDifference:
    """`slope` is the numerical derivative, and `nudge` its step size ε."""

    slope: NullableFloat
    nudge: NullableFloat
    verdict: Literal["agrees", "differs", "too_small"]
    reason: LocalizedMessage | None = None


def compute_finite_difference(trace: Trace, array_ref: ArrayRef, index: tuple[int, ...]) -> FiniteDifference:
    """Compare the element `index` of `array_ref`, a δ or a gradient, with (L(x + ε) − L(x − ε)) / 2ε."""
    tensor, analytic = array_ref.tensor, float(trace[array_ref.address][index])
    x = float(trace[tensor.value.address][index])

    def compute_central_difference(epsilon: float) -> tuple[float, ForwardPass, ForwardPass]:
        with ignore_float_errors():
            upper_pass, lower_pass = (
                trace.prepared_step.forward(trace.tape.params, Perturbation(tensor, index, offset))
                for offset in (epsilon, -epsilon)
            )
        return (upper_pass.loss - lower_pass.loss) / ((x + epsilon) - (x - epsilon)), upper_pass, lower_pass

    epsilon = RELATIVE_EPSILON * max(1.0, abs(x))
    numerical, upper_pass, lower_pass = compute_central_difference(epsilon)
    if not (math.isfinite(trace.loss) and math.isfinite(analytic)):
        reason = create_message("A value overflowed, so the finite difference is undefined.")
        return FiniteDifference(numerical, epsilon, "differs", reason)
    # The loss's rounding error is a few units in the last place of its terms' magnitude, independent of epsilon.
    loss_magnitude = max(abs(trace.loss), float(abs(trace["loss.terms.value"]).sum()), 1e-3)
    rounding_error = 8 * sys.float_info.epsilon * loss_magnitude / epsilon
    if abs(numerical) < 10 * rounding_error and abs(analytic) < 10 * rounding_error:
        return FiniteDifference(numerical, epsilon, "agrees" if numerical == analytic else "too_small")
    if abs(numerical - analytic) <= RELATIVE_TOLERANCE * abs(analytic) + rounding_error:
        return FiniteDifference(numerical, epsilon, "agrees")
    upper_values, lower_values = upper_pass.tape.values, lower_pass.tape.values
    with ignore_float_errors():
        for node in trace.plan.nodes.values():
            if caveat := node.layer.explain_finite_difference_mismatch(node, upper_values, lower_values):
                return FiniteDifference(numerical, epsilon, "differs", caveat)
    for fraction in EPSILON_REFINEMENTS:
        refined, _, _ = compute_central_difference(epsilon * fraction)
        if abs(refined - analytic) < RELATIVE_TOLERANCE * abs(analytic):
            return FiniteDifference(refined, epsilon * fraction, "agrees")
    reason = create_message("The loss's curvature is too high here for a finite difference with this ε.")
    return FiniteDifference(numerical, epsilon, "differs", reason)
