"""The result of a remedy's trial. Field names are JSON keys."""

from dataclasses import dataclass
from typing import Literal

from ...common.messages import LocalizedMessage
from ...common.schema_types import NullableFloat
from .base import Remedy

TrialVerdict = Literal["helpful", "neutral", "ineffective", "harmful"]


@dataclass(frozen=True)
class Measurement:
    """One network's gradient norms before training, and its loss during training."""

    min_delta_norm: NullableFloat
    """The smallest ‖δ‖₂ over the weighted layers and, in a recurrent layer, over the time steps that δ reaches."""
    gradient_norm: NullableFloat
    """‖∂L/∂θ‖₂ over all trainable parameters, after clipping."""
    initial_loss: NullableFloat
    """The mean loss of the initial parameters on the last batches of the trial."""
    final_loss: NullableFloat
    """The mean of the last quarter of `losses`. ∞ if training overflowed."""
    losses: list[NullableFloat]
    """The original request's loss function after 0, 1, 2, … updates. An overflow ends the list with ∞."""


@dataclass(frozen=True)
class Trial:
    """A comparison of the unchanged network (`before`) with the changed one (`after`) on the same batches."""

    verdict: TrialVerdict
    summary: LocalizedMessage
    update_count: int
    before: Measurement
    after: Measurement


@dataclass(frozen=True)
class OfferedRemedy(Remedy):
    """A remedy whose verdict is helpful or neutral."""

    trial: Trial


@dataclass(frozen=True)
class WithheldRemedy:
    """A remedy that failed its trial, or has `trial` None because it could not be tried. It has no `change`."""

    label: LocalizedMessage
    reason: LocalizedMessage
    trial: Trial | None = None
