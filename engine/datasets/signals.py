"""Regression on sequences of numbers."""

from typing import Literal

import numpy as np
from pydantic import Field

from ..common.limits import Limits
from ..common.randomness import Random
from ..common.schema_types import MAX_COUNT
from ..common.shapes import SEQUENCES, VECTORS
from .base import Batch, BatchSize, Dataset, InputSpec, OutputSpec, check_sequence_sizes


class Sine(Dataset):
    """At each step of a sine wave, predict its next value."""

    task: Literal["sine"]
    batch: BatchSize = Field(4, title="Batch")
    length: int = Field(16, ge=1, le=MAX_COUNT, title="Time steps")
    period: float = Field(12.0, ge=2, le=10_000, title="Period")
    noise: float = Field(0.0, ge=0, le=1, title="Noise")

    supported_layouts = (SEQUENCES, VECTORS)

    @property
    def output_spec(self) -> OutputSpec:
        return OutputSpec(1, self.length)

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        check_sequence_sizes((self.batch, self.length), limits)
        cycles = random.random_sample((self.batch, 1)) + np.arange(self.length + 1) / self.period
        wave = np.sin(2 * np.pi * cycles)[..., None]
        noisy_input = wave[:, :-1] + self.noise * random.standard_normal((self.batch, self.length, 1))
        return Batch(noisy_input.round(2), wave[:, 1:].round(2))


class Adding(Dataset):
    """Add the two numbers that are marked, one in each half of a long sequence."""

    task: Literal["adding"]
    batch: BatchSize = Field(8, title="Batch")
    length: int = Field(12, ge=2, le=MAX_COUNT, title="Time steps")

    supported_layouts = (SEQUENCES, VECTORS)

    @property
    def output_spec(self) -> OutputSpec:
        return OutputSpec(1)

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        check_sequence_sizes((self.batch, self.length, 2), limits)
        numbers = random.random_sample((self.batch, self.length)).round(2)
        marks = np.zeros_like(numbers)
        for half in ((0, self.length // 2), (self.length // 2, self.length)):
            marks[np.arange(self.batch), random.randint(*half, size=self.batch)] = 1
        return Batch(np.stack([numbers, marks], axis=-1), (numbers * marks).sum(1, keepdims=True).round(2))
