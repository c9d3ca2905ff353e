"""Small grayscale images, generated for each batch or drawn by the user."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits, check_batch_sizes
from ..common.messages import create_message
from ..common.randomness import Random
from ..common.shapes import IMAGES, SEQUENCES, VECTORS, Array
from .base import (
    Batch,
    BatchSize,
    Dataset,
    InputSpec,
    OutputSpec,
    create_classification_spec,
    sample_balanced_classes,
)
from .strokes import DIGITS, SHAPES, rasterize_segments

MAX_IMAGE_SIZE = 32

Pixel = Annotated[float, Field(ge=0, le=1)]
Row = Annotated[list[Pixel], Field(max_length=MAX_IMAGE_SIZE, fail_fast=True)]


class ImageDataset(Dataset):
    """Classification of randomly distorted `glyphs`."""

    batch: BatchSize = Field(4, title="Batch")
    size: int = Field(12, ge=6, le=MAX_IMAGE_SIZE, title="Image size")
    shift: int = Field(0, ge=-MAX_IMAGE_SIZE, le=MAX_IMAGE_SIZE, title="Shift right", description="In whole pixels.")
    noise: float = Field(0.0, ge=0, le=1, title="Noise")
    drawing: list[Row] | None = Field(
        None,
        max_length=MAX_IMAGE_SIZE,
        fail_fast=True,
        title="Drawing",
        description="An image that replaces the first sample: a square of pixels from 0 to 1.",
    )
    label: int

    # A network of only pooling layers is inferred to take sequences, and flatten vectors, yet both accept images.
    supported_layouts = (IMAGES, SEQUENCES, VECTORS)
    glyphs: ClassVar[dict[str, Array]]

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(list(self.glyphs))

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        check_batch_sizes((self.batch, self.size, self.size), limits)
        glyphs = list(self.glyphs.values())
        target = sample_balanced_classes(random, len(glyphs), self.batch)
        images = np.stack(
            [rasterize_segments(_apply_random_affine(glyphs[number], random), self.size) for number in target]
        )
        if self.drawing is not None:
            images[0], target[0] = _resize_drawing(self.drawing, self.size), self.label
        images = (images + self.noise * random.standard_normal(images.shape)).round(2)
        return Batch(_shift_columns(images, self.shift)[:, None], target)


def _apply_random_affine(segments: Array, random: Random) -> Array:
    """Return `segments` (segment, end, coordinate) with a random scale, shear and translation."""
    matrix = 0.68 * np.eye(2) + random.uniform(-0.08, 0.08, (2, 2))
    return np.asarray(segments @ matrix + random.uniform(-0.08, 0.08, 2))


def _resize_drawing(drawing: list[list[float]], image_size: int) -> Array:
    """Resample `drawing` to `image_size` × `image_size` pixels by area averaging."""
    drawing_size = len(drawing)
    if {len(row) for row in drawing} != {drawing_size}:
        raise RefusalError(
            create_message(
                "drawing must be square: the length of each row must equal the number of rows, {row_count}.",
                row_count=drawing_size,
            ),
            ("data", "drawing"),
            ErrorCode.SHAPE_MISMATCH,
        )
    weights = (
        np.eye(drawing_size).repeat(image_size, axis=0).reshape(image_size, drawing_size, drawing_size).mean(axis=1)
    )
    return np.asarray(weights @ np.array(drawing) @ weights.T)


def _shift_columns(images: Array, columns: int) -> Array:
    """Shift `images` (…, row, col) to the right by `columns`, filling with zeros."""
    image_size = images.shape[-1]
    source = np.arange(image_size) - columns
    return np.where((source >= 0) & (source < image_size), images[..., source % image_size], 0.0)


class Digits(ImageDataset):
    """Small images of the digits 0 to 9, each written a little differently."""

    task: Literal["digits"]
    label: int = Field(0, ge=0, lt=len(DIGITS), title="Class of the drawing")

    glyphs = DIGITS


class Shapes(ImageDataset):
    """Small images of circles, squares, triangles and crosses."""

    task: Literal["shapes"]
    label: int = Field(0, ge=0, lt=len(SHAPES), title="Class of the drawing", description="0 ○, 1 □, 2 △, 3 +.")

    glyphs = SHAPES
