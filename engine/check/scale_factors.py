"""Hypotheses that the wrong arrays are a constant multiple of the expected ones."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Array
from ..execution.trace import Trace
from .array_transforms import create_transform_hypothesis, get_scale_offset, scale_array
from .comparison import Comparison
from .conventions import list_conventions
from .hypotheses import Hypothesis
from .submission import SubmittedArray
from .tolerance import compute_max_magnitude

_MIN_SCALED_ELEMENT_COUNT = 2
"""A single wrong element is always some multiple of the expected one."""

type ScaleFactor = tuple[float, LocalizedMessage]
"""The ratio of the submitted array to the expected one, and the advice for that ratio."""


def create_known_scale_hypotheses(comparison: Comparison) -> Iterator[Hypothesis]:
    """Yield the constant factors that have a known cause, such as the batch size, and fit `comparison`."""
    return _create_scale_hypotheses(
        comparison, chain(_find_misplaced_means(comparison), _list_common_factors(comparison))
    )


def create_fitted_scale_hypotheses(comparison: Comparison) -> Iterator[Hypothesis]:
    """Yield the least-squares factor of the first wrong array of `comparison`, if it reproduces that array."""
    actual, expected = _subtract_offset(comparison.trace, comparison.get_first_wrong())
    direction = expected / compute_max_magnitude(expected)
    factor = float((actual * direction).sum() / (expected * direction).sum())
    reason = create_message("Check for a constant factor, such as a mean instead of a sum, or a learning rate.")
    return _create_scale_hypotheses(comparison, [(factor, reason)])


def _subtract_offset(trace: Trace, submitted: SubmittedArray) -> tuple[Array, Array]:
    """Return the parts of the actual and expected arrays that a factor multiplies."""
    assert submitted.actual is not None
    offset = get_scale_offset(trace, submitted.array_ref)
    return submitted.actual - offset, submitted.scale * submitted.expected - offset


def _count_scalable_elements(trace: Trace, submitted: SubmittedArray) -> int:
    actual, expected = _subtract_offset(trace, submitted)
    return int(np.count_nonzero(submitted.find_mismatches(submitted.expected) & (actual != 0) & (expected != 0)))


def _create_scale_hypotheses(comparison: Comparison, factors: Iterable[ScaleFactor]) -> Iterator[Hypothesis]:
    trace, first_wrong = comparison.trace, comparison.get_first_wrong()
    wrong_arrays = [submitted for submitted in comparison.comparable_arrays if not submitted.is_correct]
    element_counts = [(submitted, _count_scalable_elements(trace, submitted)) for submitted in wrong_arrays]
    subject: LocalizedMessage | str = first_wrong.address
    if first_wrong.array_ref.kind == "updated":
        subject = create_message("The update of {array}", array=first_wrong.address)
    advice = create_message("{subject} is {factor} times the expected value. {reason}", subject=subject)
    for factor, reason in factors:
        transform = partial(scale_array, trace, factor)
        if not (math.isfinite(factor) and factor and first_wrong.matches(transform(first_wrong.array_ref))):
            continue
        scaled_count = sum(count for each, count in element_counts if each.matches(transform(each.array_ref)))
        if scaled_count >= _MIN_SCALED_ELEMENT_COUNT:
            message = advice.with_values(factor=_format_factor(factor), reason=reason)
            yield create_transform_hypothesis(comparison, "scaled", message, transform)


def _find_misplaced_means(comparison: Comparison) -> Iterator[ScaleFactor]:
    """Yield the factors of code that already divides elsewhere, where one more or fewer division is not the fix."""
    trace, first_wrong = comparison.trace, comparison.get_first_wrong()
    correct = [each for each in comparison.comparable_arrays if each.is_correct and each.expected.any()]
    scales = [1, *(convention.scale for convention in list_conventions(trace))]
    deltas = [submitted for submitted in correct if submitted.array_ref.kind == "delta"]
    if first_wrong.array_ref.kind == "delta" and deltas:
        for scale in scales:
            if scale != first_wrong.scale:
                reason = create_message(
                    "It and {other} apply the loss's mean inconsistently. Divide by {count} exactly once: either in "
                    "the first δ, or in every parameter's gradient and in no δ.",
                    other=deltas[0].address,
                    count=max(scale, first_wrong.scale),
                )
                yield scale / first_wrong.scale, reason
    tensor = first_wrong.array_ref.tensor
    is_trained = first_wrong.array_ref.kind == "grad" and tensor.name not in trace.prepared_step.updater.frozen
    if is_trained and any(submitted.array_ref == tensor.updated for submitted in correct):
        reason = create_message(
            "Your update is correct, so it divides by {count}. Move that division into the gradient."
        )
        yield from ((scale, reason.with_values(count=scale)) for scale in scales[1:])


def _list_common_factors(comparison: Comparison) -> Iterator[ScaleFactor]:
    trace, first_wrong = comparison.trace, comparison.get_first_wrong()
    output, request = trace.plan.output.shape, trace.prepared_step.request
    counts = {sum(output.lengths): create_message("valid time steps"), output.batch_size: create_message("samples")}
    for count, noun in counts.items():
        if count < 2:
            continue
        if request.loss.reduction == "mean" and count == trace.prepared_step.objective.reduction_count:
            reason = create_message("You sum over the {count} {noun}, but this loss is their mean. Divide by {count}.")
            if first_wrong.array_ref.kind == "delta":
                reason = create_message(
                    "You sum over the {count} {noun}, but this loss is their mean. Divide by {count} exactly once: "
                    "either in the first δ, or in every parameter's gradient and in no δ."
                )
            yield count, reason.with_values(count=count, noun=noun)
        reason = create_message(
            "You divide by the number of {noun} ({count}) one extra time. Use a sum there instead of a mean."
        )
        yield 1 / count, reason.with_values(count=count, noun=noun)
    if request.loss.reduction == "mean" and output.lengths:
        reason = create_message(
            "You divide only by the batch size ({batch}), but this loss is the mean over all valid time steps "
            "({count})."
        )
        step_count = sum(output.lengths)
        yield step_count / output.batch_size, reason.with_values(batch=output.batch_size, count=step_count)
    if request.loss.type == "half_squared_error":
        yield 2, create_message("This loss is ½(a − y)², so its derivative is a − y, without a factor of 2.")
    if request.loss.type == "mse":
        yield 0.5, create_message("This loss has no factor of ½, so its derivative has a factor of 2.")
    if (unit_count := trace.prepared_step.objective.unit_count) > 1:
        reason = create_message("This loss also takes the mean over the {count} outputs. Divide by {count}.")
        yield unit_count, reason.with_values(count=unit_count)
    yield (
        request.optimizer.learning_rate,
        create_message("That factor is the learning rate. Apply it only in the update."),
    )


def _format_factor(factor: float) -> str:
    """Format `factor` as an integer (3), a unit fraction (1/3) or a decimal (0.271)."""
    inverse = 1 / factor
    return f"1/{inverse:.0f}" if 1.5 < inverse < 1e6 and math.isclose(inverse, round(inverse)) else f"{factor:.6g}"
