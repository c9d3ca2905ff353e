"""A classifier's accuracy and, with two inputs, its decision boundary."""

from dataclasses import dataclass

import numpy as np

from ..common.errors import RefusalError
from ..common.schema_types import FloatArray
from ..common.shapes import VECTORS, Array, Shape
from ..execution.prepared_step import PreparedStep
from ..graph.plan import Plan
from ..graph.tape import Tape
from ..layers.base import run_chain
from ..layers.dropout import Dropout
from ..layers.normalization import BatchNorm

GRID_RESOLUTIONS = (48, 24, 12)
"""Grid points per axis. The highest resolution within the limits is used."""
MAX_CLASS_COUNT = 10


def is_classification(prepared_step: PreparedStep) -> bool:
    """Return whether the targets are classes, judging by the labels, the loss and the output activation."""
    has_class_names = prepared_step.labels is not None and prepared_step.labels.classes is not None
    if has_class_names or prepared_step.request.loss.type == "cross_entropy":
        return True
    is_regression = prepared_step.request.data is not None and prepared_step.request.data.output_spec is not None
    outputs_probabilities = prepared_step.plan.output.activation in ("sigmoid", "softmax")
    return outputs_probabilities and not is_regression and bool(np.isin(prepared_step.y, (0, 1)).all())


def has_single_labels(prepared_step: PreparedStep) -> bool:
    """Return whether each target is exactly one class; False for binary or multi-label outputs."""
    output = prepared_step.plan.output
    label_sum_errors = output.shape.mask_padding(prepared_step.y.sum(output.shape.feature_axis, keepdims=True) - 1)
    return output.shape.feature_count > 1 and (output.activation == "softmax" or not label_sum_errors.any())


def compute_accuracy(prepared_step: PreparedStep, a: Array, is_single_label: bool) -> float:
    """Return the fraction of correct predictions in the output `a`, over the time steps that the loss includes."""
    shape, y = prepared_step.plan.output.shape, prepared_step.y
    if is_single_label:
        is_correct = a.argmax(shape.feature_axis, keepdims=True) == y.argmax(shape.feature_axis, keepdims=True)
    else:
        is_correct = (a > 0.5) == (y > 0.5)
    if not shape.lengths:
        return float(is_correct.mean())
    only_step = prepared_step.request.loss.only_step
    time_steps = slice(None) if only_step is None else slice(only_step, only_step + 1)
    return float(is_correct[:, time_steps].mean(where=shape.valid_mask[:, time_steps]))


@dataclass(frozen=True)
class DecisionBoundary:
    x: FloatArray
    y: FloatArray
    outputs: FloatArray
    """(class, y, x): each class's output over the grid. A single output p is given as 1 − p and p."""
    names: list[str]
    points: FloatArray
    """(sample, 2): this step's batch."""
    classes: list[int]
    """Each point's true class."""


class _LeadingRowsBatchNorm(BatchNorm):
    """Batch norm with the statistics of the first `rows` samples, the batch, so that the grid does not affect them."""

    rows: int

    def compute_statistics(self, shape: Shape, x: Array) -> tuple[Array, Array]:
        return super().compute_statistics(Shape(VECTORS, (self.rows, shape.feature_count)), x[: self.rows])


class DecisionBoundaryEvaluator:
    """Evaluates a network, without dropout, on a grid that covers the first batch."""

    def __init__(self, prepared_step: PreparedStep, resolution: int) -> None:
        low, high = prepared_step.x.min(0), prepared_step.x.max(0)
        margin = np.where(high > low, 0.2 * high - 0.2 * low, 1.0)
        self.x, self.y = np.linspace(low - margin, high + margin, resolution).T
        self.grid = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)
        input_shape = Shape(VECTORS, (len(prepared_step.x) + len(self.grid), 2))
        self.plan = Plan(prepared_step.request.layers, input_shape, limits=prepared_step.context.limits)
        for node in self.plan.nodes.values():
            if isinstance(node.layer, Dropout):
                node.layer = Dropout(type="dropout", rate=0.0)
            elif isinstance(node.layer, BatchNorm):
                node.layer = _LeadingRowsBatchNorm(type="batch_norm", rows=len(prepared_step.x))

    def compute_boundary(self, prepared_step: PreparedStep, params: dict[str, Array]) -> DecisionBoundary:
        """Return the outputs of `params` on the grid, with the batch of `prepared_step` as the points."""
        tape = Tape(params, prepared_step.request.seed, prepared_step.step_index)
        x = tape.record_value(self.plan.input, np.concatenate([prepared_step.x, self.grid]))
        a, _ = run_chain(self.plan.layers, tape, x)
        a, y = a[len(prepared_step.x) :], prepared_step.y
        names = prepared_step.labels.classes if prepared_step.labels else None
        if a.shape[1] == 1:
            a, y = np.hstack([1 - a, a]), np.hstack([1 - y, y])
            output_spec = prepared_step.request.data.output_spec if prepared_step.request.data else None
            names = output_spec.classes if output_spec else names and [f"¬{names[0]}", *names]
        names = names or [str(class_index) for class_index in range(a.shape[1])]
        outputs = a.T.reshape(-1, len(self.y), len(self.x)).round(3)
        return DecisionBoundary(self.x, self.y, outputs, names, prepared_step.x, y.argmax(1).tolist())


def create_boundary_evaluator(prepared_step: PreparedStep) -> DecisionBoundaryEvaluator | None:
    """Return an evaluator for a classifier of two inputs, or None for another network or if no grid fits the limits."""
    x, output_count = prepared_step.plan.input.shape, prepared_step.plan.output.shape.feature_count
    is_exclusive = output_count == 1 or has_single_labels(prepared_step)
    has_two_inputs = x.axes == VECTORS and x.feature_count == 2
    if has_two_inputs and output_count <= MAX_CLASS_COUNT and is_exclusive and is_classification(prepared_step):
        for resolution in GRID_RESOLUTIONS:
            try:
                return DecisionBoundaryEvaluator(prepared_step, resolution)
            except RefusalError:
                continue
    return None
