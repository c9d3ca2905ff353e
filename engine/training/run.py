"""A training run, computed in time slices, with checkpoints from which a request resumes exactly."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np

from ..analysis.findings.base import Finding
from ..analysis.findings.overflow import diagnose_overflow
from ..common.context import DEFAULT_CONTEXT, ExecutionContext
from ..common.messages import create_message, create_plural_message
from ..common.norms import compute_norm
from ..common.schema_types import FloatArray, NullableFloat
from ..common.shapes import Array
from ..execution.prepared_step import PreparedStep, ignore_float_errors
from ..execution.trace import Trace
from ..nn.optimizers import OptimizerState
from ..request.schema import Step
from ..request.validation import parse_model
from .batches import advance_step
from .classification import (
    DecisionBoundary,
    compute_accuracy,
    create_boundary_evaluator,
    has_single_labels,
    is_classification,
)
from .limits import choose_checkpoint_interval

DEFAULT_SLICE_SECONDS = 0.05


class Metrics(TypedDict, total=False):
    """The loss, accuracy and per-layer gradient norms of one set of parameters, on the batch of its `step_index`."""

    loss: NullableFloat
    accuracy: NullableFloat
    gradients: dict[str, NullableFloat]


class TrainingLine(Metrics, total=False):
    """A step's metrics, before its update; a checkpoint; or both.

    The last line is a checkpoint with `findings`. It is not a step, so its metrics are nested under `metrics`.
    """

    step: int
    metrics: Metrics
    params: dict[str, FloatArray]
    optimizer: dict[str, Any]
    step_index: int
    boundary: DecisionBoundary
    findings: list[Finding]


class TrainingProgress(NamedTuple):
    """The picklable state between two slices of a run. No slice modifies it."""

    completed_count: int
    compute_seconds: float
    """The total duration of the slices so far, without the time between them."""
    params: dict[str, Array]
    optimizer_state: OptimizerState


class TrainingSlice(NamedTuple):
    """At least one line, and the `progress` to pass to the next slice, which is None after the run's last line."""

    lines: list[TrainingLine]
    progress: TrainingProgress | None


def run_training_slice(
    request: Step,
    step_count: int,
    progress: TrainingProgress | None = None,
    slice_seconds: float = DEFAULT_SLICE_SECONDS,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> TrainingSlice:
    """Continue a run of `step_count` updates from `progress`, until the first step that ends after `slice_seconds`.

    With `progress` None the run starts: that slice raises `RefusalError` for an invalid or oversized run, and returns
    after one line. The lines do not depend on where the slices end, unless the run reaches `limits.training_seconds`.
    """
    slice_start = time.perf_counter()
    run_start = slice_start - (progress.compute_seconds if progress else 0.0)
    lines: list[TrainingLine] = []
    with ignore_float_errors():
        trainer = _Trainer(PreparedStep(request, context=context), step_count, progress)
        while True:
            lines.append(trainer.compute_next_line(time.perf_counter() - run_start))
            if "findings" in lines[-1]:
                return TrainingSlice(lines, None)
            now = time.perf_counter()
            if progress is None or now - slice_start >= slice_seconds:
                progress = TrainingProgress(
                    trainer.completed_count, now - run_start, trainer.params, trainer.optimizer_state
                )
                return TrainingSlice(lines, progress)


def iterate_training_lines(
    request: Step, step_count: int, context: ExecutionContext = DEFAULT_CONTEXT
) -> Iterator[TrainingLine]:
    """Yield every line of a run of `step_count` updates, computing one slice at a time in this process."""
    lines, progress = run_training_slice(request, step_count, context=context)
    yield from lines
    while progress:
        lines, progress = run_training_slice(request, step_count, progress, context=context)
        yield from lines


class _Trainer:
    """The state of a run during one slice. Use it under `ignore_float_errors`."""

    def __init__(self, first_step: PreparedStep, step_count: int, progress: TrainingProgress | None) -> None:
        # The run's settings derive from its first batch, so every slice derives the same ones.
        progress = progress or TrainingProgress(
            0, 0.0, first_step.create_initial_params(), first_step.updater.parse_state()
        )
        self.completed_count, _, self.params, self.optimizer_state = progress
        self.step_count = step_count
        self.parameter_names_by_layer: dict[str, list[str]] = defaultdict(list)
        for name, tensor in first_step.plan.parameters.items():
            self.parameter_names_by_layer[tensor.layer].append(name)
        self.is_classifier, self.is_single_label = is_classification(first_step), has_single_labels(first_step)
        self.boundary_evaluator = create_boundary_evaluator(first_step)
        boundary_plan = self.boundary_evaluator.plan if self.boundary_evaluator else None
        self.checkpoint_interval = choose_checkpoint_interval(first_step, step_count, boundary_plan)
        self.prepared_step = advance_step(first_step, self.completed_count)

    def compute_next_line(self, compute_seconds: float) -> TrainingLine:
        """Make one update and return its line, or return the last line if the run is complete, timed out or overflows.

        `compute_seconds` is the run's duration so far.
        """
        prepared_step, timeout_seconds = self.prepared_step, self.prepared_step.context.limits.training_seconds
        metrics, grads = self._compute_metrics()
        if self.completed_count == self.step_count:
            return self._create_last_line(metrics, [])
        if self.completed_count and compute_seconds > timeout_seconds:
            message = create_plural_message(
                "Training reached its time limit of {count} second. Resume from this checkpoint.",
                "Training reached its time limit of {count} seconds. Resume from this checkpoint.",
                count=timeout_seconds,
            )
            address = prepared_step.objective.terms.value.address
            return self._create_last_line(metrics, [Finding("time_limit", message, address)])
        update = prepared_step.updater.compute_update(self.params, grads, self.optimizer_state)
        scalars = np.array([metrics["loss"], *metrics["gradients"].values()])
        arrays = [scalars, *update.params.values(), *update.state.m.values(), *update.state.v.values()]
        if not np.isfinite(np.concatenate(arrays, axis=None)).all():
            return self._create_last_line(metrics, [self._locate_overflow()])
        line = cast("TrainingLine", {"step": prepared_step.step_index, **metrics})
        if self.completed_count % self.checkpoint_interval == 0:
            line = {**line, **self._create_checkpoint(), **self._compute_boundary()}
        self.params, self.optimizer_state = update.params, update.state
        self.prepared_step = advance_step(prepared_step)
        self.completed_count += 1
        return line

    def _compute_metrics(self) -> tuple[Metrics, dict[str, Array]]:
        """Run both passes on `self.params` and the current batch. Return the metrics and the gradients by parameter."""
        loss, tape, backward = self.prepared_step.forward(self.params)
        backward()
        gradient_norms = {
            layer: compute_norm(np.concatenate([tape.grads[name] for name in names], axis=None))
            for layer, names in self.parameter_names_by_layer.items()
        }
        metrics: Metrics = {"loss": loss, "gradients": gradient_norms}
        if self.is_classifier and math.isfinite(loss):
            output = tape.values[self.prepared_step.plan.output.name]
            metrics["accuracy"] = compute_accuracy(self.prepared_step, output, self.is_single_label)
        return metrics, tape.grads

    def _create_last_line(self, metrics: Metrics, findings: list[Finding]) -> TrainingLine:
        return {**self._create_checkpoint(), **self._compute_boundary(), "metrics": metrics, "findings": findings}

    def _create_checkpoint(self) -> TrainingLine:
        optimizer = self.prepared_step.request.optimizer.model_dump(exclude_unset=True, exclude={"state"})
        if (state := self.optimizer_state).m:
            optimizer["state"] = {"steps": state.steps, "m": state.m} | ({"v": state.v} if state.v else {})
        return {"params": self.params, "optimizer": optimizer, "step_index": self.prepared_step.step_index}

    def _compute_boundary(self) -> TrainingLine:
        evaluator = self.boundary_evaluator
        return {"boundary": evaluator.compute_boundary(self.prepared_step, self.params)} if evaluator else {}

    def _locate_overflow(self) -> Finding:
        """Repeat the failed step with a full trace, to find the first array that overflowed."""
        request = parse_model(Step, {**dict(self.prepared_step.request), **self._create_checkpoint()})
        trace = Trace(PreparedStep(request, context=self.prepared_step.context))
        if diagnosis := diagnose_overflow(trace):
            return diagnosis.finding
        name = max(self.params, key=lambda name: np.abs(trace.tape.grads[name]).max(), default=None)
        address = f"{name}.grad" if name and math.isfinite(trace.loss) else "loss.terms.value"
        message = create_message(
            "{address} is too large to continue training. Lower the learning rate.", address=address
        )
        return Finding("overflow", message, address)
