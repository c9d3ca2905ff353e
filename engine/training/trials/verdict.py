"""Decide from two measurements whether a remedy helps."""

import math
from typing import NamedTuple

import numpy as np

from ...analysis.findings.base import Finding
from ...analysis.remedies.trial_results import Measurement, TrialVerdict
from ...common.messages import LocalizedMessage, create_message
from .measurement import select_final_losses

MIN_DELTA_GROWTH = 10
"""The factor by which a remedy for a vanishing gradient must raise `min_delta_norm`."""
MIN_RELATIVE_GAIN, MAX_RELATIVE_INCREASE = 0.05, 0.02
"""The fractions of the unchanged network's final loss that count as lower and as higher."""
NEGLIGIBLE_LOSS_FRACTION = 1e-3
"""Differences under this fraction of the initial loss are ignored: both networks have converged."""


class Outcome(NamedTuple):
    """A network's measurement, and the findings of its first step."""

    measurement: Measurement
    findings: list[Finding]


def judge_remedy(
    finding: Finding, before: Outcome, after: Outcome, is_loss_bounded: bool
) -> tuple[TrialVerdict, LocalizedMessage]:
    """Return the verdict on a remedy for `finding`, and a summary whose {count} is left to be filled.

    `is_loss_bounded` is False for the upstream loss, which has no minimum, so a lower value is no evidence.
    """
    old, new = before.measurement, after.measurement
    if new.final_loss == math.inf:
        return "ineffective" if old.final_loss == math.inf else "harmful", create_message("Training overflows with it.")
    tolerance = NEGLIGIBLE_LOSS_FRACTION * min(abs(old.initial_loss), abs(new.initial_loss))
    losses = {"before": old.final_loss, "after": new.final_loss}
    if is_loss_bounded and new.final_loss > (1 + MAX_RELATIVE_INCREASE) * old.final_loss + tolerance:
        return "harmful", create_message(
            "After {count} updates the loss is higher: {after} with it, {before} without.", **losses
        )
    if is_loss_bounded and new.final_loss > 2 * new.initial_loss + tolerance:
        message = create_message("With it, {count} updates raise the loss from {initial} to {after}.")
        return "ineffective", message.with_values(initial=new.initial_loss, after=new.final_loss)
    if failure := _check_gradient(finding, before, after):
        return "ineffective", failure
    if is_loss_bounded and _is_loss_lower(old, new, tolerance):
        if old.final_loss == math.inf:
            message = create_message("After {count} updates the loss is {after}. Without it, training overflows.")
        else:
            message = create_message("After {count} updates the loss is lower: {after} with it, {before} without.")
        return "helpful", message.with_values(**losses)
    allowed_kinds = {other.kind for other in before.findings} - {finding.kind}
    if any(other.kind not in allowed_kinds for other in after.findings):
        return "ineffective", create_message(
            "It does not clearly lower the loss, and it leaves this finding or causes another."
        )
    if not is_loss_bounded:
        return "neutral", create_message(
            "It removes the finding. An upstream loss has no minimum, so it can't show a gain."
        )
    message = create_message(
        "It removes the finding, with no clear gain after {count} updates: loss {after} with it, {before} without."
    )
    return "neutral", message.with_values(**losses)


def _is_loss_lower(old: Measurement, new: Measurement, tolerance: float) -> bool:
    """The gain must also exceed twice the standard error of the paired differences, which is the batch noise."""
    if old.final_loss == math.inf:
        return True
    # Dividing first keeps the squares of losses near 1e300 finite.
    scale = max(old.final_loss, np.finfo(float).tiny)
    gains = select_final_losses(old.losses) / scale - select_final_losses(new.losses) / scale
    # A loss that spikes has a large standard error, so a gain of half of it counts regardless.
    noise = min(2 * gains.std() / math.sqrt(len(gains)), 0.5)
    return bool(gains.mean() > max(MIN_RELATIVE_GAIN, noise) + tolerance / scale)


def _check_gradient(finding: Finding, before: Outcome, after: Outcome) -> LocalizedMessage | None:
    """Return why the remedy fails on the first step, or None.

    Absolute norms decide: a finding's ratio also improves when δ collapses or explodes in every layer alike.
    """
    old, new = before.measurement, after.measurement
    remaining = next((other for other in after.findings if other.kind == finding.kind), None)
    if finding.kind == "vanishing":
        if "saturated" in {other.kind for other in after.findings} - {other.kind for other in before.findings}:
            return create_message("It saturates units, which blocks the gradient again.")
        if new.min_delta_norm >= MIN_DELTA_GROWTH * old.min_delta_norm:
            return None
        message = create_message("The smallest ‖δ‖ does not grow enough: {after} with it, {before} without.")
        return message.with_values(before=old.min_delta_norm, after=new.min_delta_norm)
    if finding.kind == "exploding":
        # Where both gradients are clipped to the same norm, only the finding can show a change.
        limit = old.gradient_norm / 2 if remaining else max(old.gradient_norm, 1.0)
        if new.gradient_norm <= limit or math.isclose(new.gradient_norm, limit):
            return None
        message = create_message("The gradient norm does not shrink enough: {after} with it, {before} without.")
        return message.with_values(before=old.gradient_norm, after=new.gradient_norm)
    if remaining and remaining.at == finding.at and (remaining.amount or 0) >= (finding.amount or 0):
        return create_message("It does not reduce this finding.")
    return None
