"""A dataset of random numbers."""

from typing import Literal

from pydantic import Field

from ..common.limits import Limits, check_batch_sizes, check_time_step_count
from ..common.randomness import Random
from ..common.schema_types import MAX_COUNT
from ..common.shapes import IMAGES, SEQUENCES, TOKENS, VECTORS
from .base import Batch, BatchSize, Dataset, InputSpec


class Noise(Dataset):
    """Random numbers in whatever shapes the network needs, the same at every step."""

    task: Literal["random"]
    batch: BatchSize = Field(1, title="Batch")
    features: int | None = Field(None, ge=1, le=4096, title="Units or channels", description="3, or 1 for images.")
    size: int = Field(6, ge=1, le=MAX_COUNT, title="Length or image size")

    is_resampled = False
    supported_layouts = (VECTORS, SEQUENCES, IMAGES, TOKENS)
    has_decoder_input = True

    @property
    def output_spec(self) -> None:
        return None

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        features = self.features or (1 if input_spec.layout == IMAGES else 3)
        sizes = {
            VECTORS: (self.batch, features),
            SEQUENCES: (self.batch, self.size, features),
            IMAGES: (self.batch, features, self.size, self.size),
            TOKENS: (self.batch, self.size, features),
        }[input_spec.layout]
        check_time_step_count(self.size, limits, ("data", "size"))
        check_batch_sizes(sizes, limits)
        # Two decimals, so that the numbers can be typed into a calculator.
        numbers = random.standard_normal(sizes).round(2)
        if input_spec.vocabulary_size:
            numbers = random.randint(input_spec.vocabulary_size, size=sizes[:2]).astype(float)
        return Batch(numbers, decoder_input=random.standard_normal(sizes).round(2) if input_spec.has_decoder else None)
