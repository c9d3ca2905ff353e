"""Where the user's code divides by the loss's mean: in the first δ, as the engine does, or in each gradient."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from ..common.messages import LocalizedMessage, create_message
from ..execution.trace import Trace

type Divisor = Literal["samples", "steps", "outputs"]

_DIVISOR_NAMES: dict[Divisor, LocalizedMessage] = {
    "samples": create_message("samples"),
    "steps": create_message("time steps"),
    "outputs": create_message("outputs"),
}


@dataclass(frozen=True)
class Convention:
    """The user's code omits part of the loss's mean from every δ, and applies it to the parameter gradients."""

    divisors: tuple[Divisor, ...]
    """The axes of the omitted part of the mean."""
    scale: float
    """Each submitted δ is `scale` times the trace's. Gradients and updated parameters equal the trace's."""
    message: LocalizedMessage


def list_conventions(trace: Trace) -> list[Convention]:
    """Return one convention for each distinct factor of the loss's divisor, the most common ones first."""
    objective, output = trace.prepared_step.objective, trace.plan.output.shape
    sizes: dict[Divisor, float] = {"samples": 1, "steps": 1, "outputs": objective.unit_count}
    if trace.prepared_step.request.loss.reduction == "mean":
        sizes |= {"samples": output.batch_size, "steps": objective.reduction_count / output.batch_size}
    divisors = [divisor for divisor, size in sizes.items() if size > 1]
    conventions: dict[int, Convention] = {}
    for subset_size in range(1, len(divisors) + 1):
        for subset in combinations(divisors, subset_size):
            product = math.prod(sizes[divisor] for divisor in subset)
            # Sequences of unequal lengths may have a fractional mean length, which no code divides by.
            if math.isclose(product, scale := round(product)):
                conventions.setdefault(scale, Convention(subset, scale, _describe_convention(subset, scale)))
    return list(conventions.values())


def _describe_convention(divisors: tuple[Divisor, ...], scale: int) -> LocalizedMessage:
    names = _DIVISOR_NAMES[divisors[0]]
    for divisor in divisors[1:]:
        names = create_message("{first} × {second}", first=names, second=_DIVISOR_NAMES[divisor])
    return create_message(
        "Your δ omit the mean over {divisors}, so they are compared with {scale} × ∂L/∂(…). This convention is valid "
        "if every parameter's gradient is divided by {scale}.",
        divisors=names,
        scale=scale,
    )
