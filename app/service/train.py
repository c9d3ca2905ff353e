"""Training in time slices, so that a transport can stream the lines and interleave several runs."""

from dataclasses import dataclass

from pydantic import Field

from ...engine import ExecutionContext
from ...engine.training.run import TrainingLine, TrainingProgress, run_training_slice
from .requests import StepRequest

SLICE_SECONDS = 0.05


class TrainRequest(StepRequest):
    steps: int = Field(200, ge=1, description="The number of updates.")


@dataclass(frozen=True)
class TrainingState:
    """Everything that `resume_training` needs. It can be pickled, so any process can run the next slice."""

    request: TrainRequest
    progress: TrainingProgress


@dataclass(frozen=True)
class TrainingChunk:
    """The lines of one time slice."""

    lines: list[TrainingLine]
    state: TrainingState | None
    """None after the last line."""


def start_training(request: TrainRequest, context: ExecutionContext) -> TrainingChunk:
    """Train for `steps` updates, with a line for each. The last line, and about 50 others, contain a checkpoint."""
    lines, progress = run_training_slice(request.step, request.steps, None, SLICE_SECONDS, context)
    # Later slices read the parameters from `progress`.
    request = request.model_copy(update={"step": request.step.model_copy(update={"params": {}})})
    return TrainingChunk(lines, progress and TrainingState(request, progress))


def resume_training(state: TrainingState, context: ExecutionContext) -> TrainingChunk:
    """Continue from `state` for about SLICE_SECONDS, and for at least one update."""
    request = state.request
    lines, progress = run_training_slice(request.step, request.steps, state.progress, SLICE_SECONDS, context)
    return TrainingChunk(lines, progress and TrainingState(request, progress))
