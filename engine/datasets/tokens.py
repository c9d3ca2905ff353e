"""The base class of token datasets, and letter sequences that test long-range dependencies."""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.limits import Limits, check_batch_sizes
from ..common.randomness import Random
from ..common.schema_types import MAX_COUNT
from ..common.shapes import SEQUENCES, TOKENS, VECTORS, Integers
from .base import (
    Batch,
    BatchSize,
    Dataset,
    InputSpec,
    Labels,
    OutputSpec,
    check_sequence_sizes,
    create_classification_spec,
    encode_one_hot,
    sample_balanced_classes,
)

START_TOKEN = "▸"


class TokenDataset(Dataset):
    """A dataset whose input is a sequence of tokens from `vocabulary`."""

    supported_layouts = (SEQUENCES, TOKENS, VECTORS)

    def create_token_batch(
        self, ids: Integers | Sequence[list[int]], target: Integers, input_spec: InputSpec, limits: Limits
    ) -> Batch:
        """Return the batch of `ids` (batch, time) and `target`, one-hot encoded unless `input_spec` takes token ids."""
        vocabulary = self.vocabulary
        rows = ids.tolist() if isinstance(ids, np.ndarray) else ids
        # Validation is skipped because each training step creates thousands of labels.
        labels = Labels.model_construct(tokens=[[vocabulary[number] for number in row] for row in rows])
        if input_spec.layout == TOKENS:
            return Batch(ids, target, labels=labels)
        if isinstance(ids, np.ndarray):
            return Batch(encode_one_hot(ids, len(vocabulary), limits), target, labels=labels)
        check_batch_sizes((len(ids), max(map(len, ids)), len(vocabulary)), limits)
        return Batch([encode_one_hot(row, len(vocabulary), limits) for row in ids], target, labels=labels)


class Remember(TokenDataset):
    """Name the first token, a capital letter, after reading many small letters that don't matter."""

    task: Literal["remember"]
    batch: BatchSize = Field(8, title="Batch")
    length: int = Field(12, ge=1, le=MAX_COUNT, title="Time steps")
    symbols: int = Field(4, ge=2, le=26, title="Alphabet size")

    @property
    def vocabulary(self) -> list[str]:
        return [*ascii_uppercase[: self.symbols], *ascii_lowercase[-self.symbols :]]

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(self.vocabulary[: self.symbols])

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        check_sequence_sizes((self.batch, self.length), limits)
        ids = self.symbols + random.randint(self.symbols, size=(self.batch, self.length))
        ids[:, 0] = first = sample_balanced_classes(random, self.symbols, self.batch)
        return self.create_token_batch(ids, first, input_spec, limits)


class Reverse(TokenDataset):
    """Write a sequence of letters backwards: a task for an encoder_decoder."""

    task: Literal["reverse"]
    batch: BatchSize = Field(8, title="Batch")
    length: int = Field(5, ge=1, le=MAX_COUNT, title="Time steps")
    symbols: int = Field(4, ge=2, le=26, title="Alphabet size")

    has_decoder_input = True

    @property
    def vocabulary(self) -> list[str]:
        return list(ascii_uppercase[: self.symbols])

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(self.vocabulary, self.length)

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        check_sequence_sizes((self.batch, self.length), limits)
        ids = random.randint(self.symbols, size=(self.batch, self.length))
        batch = self.create_token_batch(ids, ids[:, ::-1], input_spec, limits)
        if not input_spec.has_decoder:
            return batch
        # Teacher forcing: the decoder reads a start token, then the target delayed by one time step.
        decoder_ids = np.insert(ids[:, :0:-1], 0, self.symbols, axis=1)
        names = np.array([*self.vocabulary, START_TOKEN])
        labels = Labels.model_construct(tokens=names[ids].tolist(), decoder_tokens=names[decoder_ids].tolist())
        return batch._replace(decoder_input=encode_one_hot(decoder_ids, len(names), limits), labels=labels)
