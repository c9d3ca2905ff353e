"""Hypotheses that transform the expected arrays without recomputation: transposition, negation and rotation."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Array
from ..execution.trace import Trace
from ..rules.expressions import ArrayRef
from .comparison import Comparison
from .hypotheses import Hypothesis
from .submission import iterate_transposes

TRANSPOSED_MESSAGE = create_message(
    "{array} has the correct values, but its axes are transposed: expected ({axes}). Transpose it, or swap the "
    "operands of the product that computes it."
)


def create_transform_hypotheses(comparison: Comparison) -> Iterator[Hypothesis]:
    """Yield the hypotheses that the wrong arrays of `comparison` are transposed, negated or rotated."""
    trace, first_wrong = comparison.trace, comparison.get_first_wrong()
    shape, kind = first_wrong.array_ref.tensor.shape, first_wrong.array_ref.kind
    create_hypothesis = partial(create_transform_hypothesis, comparison)
    for permutation_index, _ in enumerate(iterate_transposes(first_wrong.expected, shape.sizes)):
        advice = TRANSPOSED_MESSAGE.with_values(axes=", ".join(shape.axes))
        yield create_hypothesis("transposed", advice, partial(_transpose_array, trace, permutation_index))
    if kind == "updated":
        advice = create_message("{array} is updated by gradient ascent. Subtract the gradient: θ − η·∂L/∂θ.")
    elif kind == "value":
        advice = create_message("{array} has the opposite sign. Check for a missing or extra negation.")
    else:
        advice = create_message(
            "{array} has the opposite sign. δ is defined as ∂L/∂(…), which starts from a − y, not y − a."
        )
    yield create_hypothesis("sign", advice, partial(scale_array, trace, -1.0))
    if kind == "grad" and shape.axes[0] == "filter" and len(shape.axes) > 2:
        advice = create_message(
            "{array} is rotated by 180°. The kernel is rotated only to compute the input's δ, not its own gradient."
        )
        yield create_hypothesis("kernel_flipped", advice, lambda array_ref: rotate_kernels(trace[array_ref.address]))


def create_transform_hypothesis(
    comparison: Comparison, kind: str, advice: LocalizedMessage, transform: Callable[[ArrayRef], Array]
) -> Hypothesis:
    """Return the hypothesis that each wrong array is `transform(array_ref)`. `{array}` in `advice` is the first one."""
    trace = comparison.trace
    correct_addresses = {submitted.address for submitted in comparison.comparable_arrays if submitted.is_correct}

    def get_array(address: str) -> Array:
        return trace[address] if address in correct_addresses else transform(trace.array_refs[address])

    return Hypothesis(kind, advice.with_values(array=comparison.get_first_wrong().address), lambda: get_array)


def rotate_kernels(kernels: Array) -> Array:
    """Rotate `kernels`, of shape (filter, channel, *spatial), by 180°."""
    return np.flip(kernels, tuple(range(2, kernels.ndim)))


def _transpose_array(trace: Trace, permutation_index: int, array_ref: ArrayRef) -> Array:
    array = trace[array_ref.address]
    return next(islice(iterate_transposes(array, array.shape), permutation_index, None), array)


def get_scale_offset(trace: Trace, array_ref: ArrayRef) -> Array | float:
    """Return the part of an array that a factor does not scale: for an updated parameter, its previous value."""
    return trace[array_ref.tensor.value.address] if array_ref.kind == "updated" else 0.0


def scale_array(trace: Trace, factor: float, array_ref: ArrayRef) -> Array:
    """Return the array `array_ref` of `trace` times `factor`. For an updated parameter, scale only the update."""
    offset = get_scale_offset(trace, array_ref)
    return offset + factor * (trace[array_ref.address] - offset)
