"""Classification of points in the plane."""

from typing import Literal

import numpy as np
from pydantic import Field

from ..common.limits import Limits
from ..common.randomness import Random
from ..common.shapes import VECTORS
from .base import Batch, BatchSize, Dataset, InputSpec, OutputSpec, create_classification_spec, sample_balanced_classes

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


class Xor(Dataset):
    """Is exactly one of two inputs on? No straight line separates the answers."""

    task: Literal["xor"]
    batch: BatchSize = Field(4, title="Batch")
    noise: float = Field(0.0, ge=0, le=1, title="Noise")

    supported_layouts = (VECTORS,)

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(["0", "1"])

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        # Complete truth tables come in their usual order. The remainder of the batch is random.
        ordered_count = self.batch - self.batch % 4
        corners = CORNERS[
            np.concatenate(
                [np.arange(ordered_count) % 4, sample_balanced_classes(random, 4, self.batch - ordered_count)]
            )
        ]
        points = corners + self.noise * random.standard_normal(corners.shape)
        return Batch(points.round(2), corners[:, 0] ^ corners[:, 1])


class Spirals(Dataset):
    """Which arm of a spiral is a point on?"""

    task: Literal["spirals"]
    batch: BatchSize = Field(64, title="Batch")
    arms: int = Field(2, ge=2, le=6, title="Arms")
    turns: float = Field(1.0, gt=0, le=5, title="Turns")
    noise: float = Field(0.03, ge=0, le=1, title="Noise")

    supported_layouts = (VECTORS,)

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(list("ABCDEF"[: self.arms]))

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        arm, radius = sample_balanced_classes(random, self.arms, self.batch), random.uniform(0.1, 1, self.batch)
        angle = 2 * np.pi * (self.turns * radius + arm / self.arms)
        points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
        return Batch((points + self.noise * random.standard_normal(points.shape)).round(2), arm)
