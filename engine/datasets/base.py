"""The interface of a built-in dataset."""

from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits, check_batch_sizes, check_time_step_count
from ..common.messages import create_message
from ..common.randomness import Random
from ..common.schema_types import StrictModel
from ..common.shapes import LAYOUT_NAMES, SEQUENCES, VECTORS, Array, Axes, Integers, Shape

MAX_LABEL_LENGTH = 60

BatchSize = Annotated[int, Field(ge=1, le=512)]
Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
Tokens = Annotated[list[Annotated[list[Label], Field(fail_fast=True)]], Field(fail_fast=True)]


class Labels(StrictModel):
    """Display names for time steps, units and classes. They do not affect the computation."""

    tokens: Tokens | None = Field(None, description="For each sample, a name for each step of the input.")
    decoder_tokens: Tokens | None = Field(None, description="The same for decoder_input.")
    classes: list[Label] | None = Field(None, fail_fast=True, description="A name for each output.")
    features: list[Label] | None = Field(None, fail_fast=True, description="A name for each unit of the input.")
    targets: list[Label] | None = Field(
        None, fail_fast=True, description="A name for each unit of a regression target and of the output."
    )

    def get_time_step_labels(self, shape: Shape) -> list[list[str]] | None:
        """Return each sample's token names along the time axis of `shape`, or None if it has none."""
        return {"input": self.tokens, "decoder": self.decoder_tokens, None: None}[shape.timeline]


class Batch(NamedTuple):
    """One batch, in any form that a request accepts."""

    input: object
    target: object = None
    """None requests a random target of the shape that the network and the loss need."""
    decoder_input: object = None
    labels: Labels | None = None


class InputSpec(NamedTuple):
    """The input that a network accepts."""

    layout: Axes
    has_decoder: bool
    vocabulary_size: int | None
    """The embedding's vocabulary size, if `layout` is token ids."""


class OutputSpec(NamedTuple):
    """The output that a dataset or a target requires."""

    output_count: int
    time_step_count: int | None = None
    """The longest sample's number of time steps, if each time step has a target."""
    classes: list[str] | None = None

    @property
    def layout(self) -> Axes:
        """The output's axes."""
        return SEQUENCES if self.time_step_count else VECTORS

    @property
    def accepted_output_counts(self) -> tuple[int, ...]:
        """The accepted output sizes, the default first. One probability suffices for two classes."""
        return (1, 2) if self.classes and self.output_count == 2 else (self.output_count,)

    def has_layout_of(self, output: Shape) -> bool:
        """Whether `output` has the required axes and number of time steps."""
        return output.axes == self.layout and max(output.lengths, default=None) == self.time_step_count


def create_classification_spec(names: list[str], time_step_count: int | None = None) -> OutputSpec:
    """Return the spec of one output per class in `names`, per sample or at each of `time_step_count` time steps."""
    return OutputSpec(len(names), time_step_count, names)


class Dataset(StrictModel):
    """A generator of batches. Its pydantic fields are the request's `data` object."""

    task: str

    is_resampled: ClassVar[bool] = True
    """Whether each `step_index` has a new batch."""
    supported_layouts: ClassVar[tuple[Axes, ...]]
    """The layout that it generates, followed by the other values of `InputSpec.layout` that can read it."""
    has_decoder_input: ClassVar[bool] = False

    @property
    @abstractmethod
    def output_spec(self) -> OutputSpec | None:
        """The required output, or None if any output is accepted."""

    @property
    def vocabulary(self) -> list[str]:
        """The tokens in order of their ids. Empty unless the input consists of tokens."""
        return []

    @abstractmethod
    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        """Return a batch drawn from `random`. If `output_spec` has classes, the target holds class indices."""

    def sample_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        """Return `generate_batch`'s result, or raise `RefusalError` if a network with `input_spec` cannot read it."""
        if input_spec.layout not in self.supported_layouts:
            message = create_message(
                "The task {task} generates {actual}, but the network expects {expected}. Change the task or the "
                "layers.",
                task=self.task,
                actual=LAYOUT_NAMES[self.supported_layouts[0]],
                expected=LAYOUT_NAMES[input_spec.layout],
            )
            raise RefusalError(message, ("data", "task"), ErrorCode.INCOMPATIBLE_TASK)
        if input_spec.has_decoder and not self.has_decoder_input:
            message = create_message("The task {task} has no decoder input. Choose the task reverse.", task=self.task)
            raise RefusalError(message, ("data", "task"), ErrorCode.INCOMPATIBLE_TASK)
        if input_spec.vocabulary_size and input_spec.vocabulary_size < (count := len(self.vocabulary)):
            message = create_message(
                "The data has {count} distinct tokens, but the embedding's vocabulary is {size}. Increase vocabulary.",
                count=count,
                size=input_spec.vocabulary_size,
            )
            raise RefusalError(message, ("layers", 0, "vocabulary"), ErrorCode.INCOMPATIBLE_LAYER)
        return self.generate_batch(random, input_spec, limits)

    def encode_target(self, batch: Batch, output: Shape, limits: Limits) -> Batch:
        """Return `batch` with its target in the shape `output`, which suits every loss, and with the class names."""
        if (output_spec := self.output_spec) is None:
            return batch
        if not output_spec.has_layout_of(output) or output.feature_count not in output_spec.accepted_output_counts:
            count = output_spec.accepted_output_counts[0]
            expected = create_message("output size {count} per sample", count=count)
            if output_spec.time_step_count:
                expected = create_message(
                    "output size {count} per time step, with sequence length {steps}",
                    count=count,
                    steps=output_spec.time_step_count,
                )
            message = create_message(
                "The task {task} requires {expected}, but the network's output is {actual}. Change the last layers.",
                task=self.task,
                expected=expected,
                actual=output.describe_layout(),
            )
            raise RefusalError(message, ("layers",), ErrorCode.SHAPE_MISMATCH)
        if output_spec.classes is None:
            return batch
        class_slice = slice(-output.feature_count, None)  # a single output is the second class's probability
        labels = (batch.labels or Labels()).model_copy(update={"classes": output_spec.classes[class_slice]})
        return batch._replace(
            target=encode_one_hot(np.asarray(batch.target), output_spec.output_count, limits)[..., class_slice],
            labels=labels,
        )


def check_sequence_sizes(sizes: tuple[int, ...], limits: Limits, field: str = "length") -> None:
    """Raise `RefusalError` if `sizes` (batch, time, …) exceeds `limits`. The dataset's `field` sets the time axis."""
    check_time_step_count(sizes[1], limits, ("data", field))
    check_batch_sizes(sizes, limits)


def encode_one_hot(ids: ArrayLike, count: int, limits: Limits) -> Array:
    """Return the one-hot vectors (…, `count`) of the indices `ids` (…)."""
    check_batch_sizes((*np.shape(ids), count), limits)
    return np.equal.outer(ids, np.arange(count)).astype(np.float64)


def sample_balanced_classes(random: Random, class_count: int, batch_size: int) -> Integers:
    """Return `batch_size` class indices below `class_count`, in which no class repeats before all have occurred."""
    return np.resize(random.permutation(class_count), batch_size)
