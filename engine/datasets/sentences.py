"""Datasets of user-supplied text. Each line is a sample, so lines of different lengths make a ragged batch."""

import re
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits
from ..common.messages import create_message
from ..common.randomness import Random
from .base import MAX_LABEL_LENGTH, Batch, InputSpec, OutputSpec, check_sequence_sizes, create_classification_spec
from .tokens import TokenDataset

MAX_TEXT_LENGTH = 20_000
SPACE = "␣"

# Chinese and Japanese leave no spaces between words, so there each character is a token.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# \w leaves out the combining accents, and the vowel signs of Indic scripts and Thai.
_LETTER = rf"(?:(?![{_UNSPACED}।॥])[\w\u0300-\u036f\u0900-\u0eff])"
_WORD = re.compile(rf"{_LETTER}+(?:['’]{_LETTER}+)*|\S")
_TEXT_PATH = ("data", "text")


def _create_text_field(default: str, description: str) -> str:
    return Field(default, max_length=MAX_TEXT_LENGTH, title="Text", description=description)


class TextDataset(TokenDataset):
    """A fixed batch with one sample for each line of `text`."""

    text: str
    split: Literal["words", "characters"] = Field("words", title="Split into")

    is_resampled = False

    @property
    def lines(self) -> list[str]:
        """The non-empty lines of `text`, stripped."""
        if lines := [line.strip() for line in self.text.splitlines() if line.strip()]:
            return lines
        raise RefusalError(create_message("text is empty. Type a sentence."), _TEXT_PATH, ErrorCode.INVALID_VALUE)

    def tokenize_sentence(self, sentence: str) -> list[str]:
        """Split `sentence` into words or characters, according to `split`."""
        tokens = _WORD.findall(sentence) if self.split == "words" else list(re.sub(r"\s+", SPACE, sentence))
        return [_check_label_length(token) for token in tokens]

    @property
    def sentences(self) -> list[str]:
        """Each sample's text."""
        return self.lines

    @cached_property
    def samples(self) -> list[list[str]]:
        """Each sample's tokens."""
        return [self.tokenize_sentence(sentence) for sentence in self.sentences]

    @property
    def vocabulary(self) -> list[str]:
        return list(dict.fromkeys(token for sample in self.samples for token in sample))

    def encode_samples(self, limits: Limits) -> list[list[int]]:
        """Return each sample's token ids, or raise `RefusalError` if the padded batch exceeds `limits`."""
        check_sequence_sizes((len(self.samples), max(map(len, self.samples))), limits, "text")
        indices = {token: index for index, token in enumerate(self.vocabulary)}
        return [[indices[token] for token in sample] for sample in self.samples]


def _check_label_length(name: str) -> str:
    if len(name) > MAX_LABEL_LENGTH:
        message = create_message(
            "“{word}” is longer than the limit of {limit} characters. Split it.", word=name, limit=MAX_LABEL_LENGTH
        )
        raise RefusalError(message, _TEXT_PATH, ErrorCode.INVALID_VALUE)
    return name


class Sentence(TextDataset):
    """Classify sentences that you type: one on each line, followed by | and its class."""

    task: Literal["sentence"]
    text: str = _create_text_field(
        "the film was very good | positive\nthe film was not good at all | negative",
        "One sentence on each line, then | and its class.",
    )

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Each line's sentence and class name."""
        pairs = []
        for line in self.lines:
            sentence, _, name = (part.strip() for part in line.replace("｜", "|").rpartition("|"))
            if not (sentence and name):
                message = create_message(
                    "“{line}” needs a sentence, then | and its class, as in: so good | positive", line=line
                )
                raise RefusalError(message, _TEXT_PATH, ErrorCode.INVALID_VALUE)
            pairs.append((sentence, _check_label_length(name)))
        return pairs

    @property
    def sentences(self) -> list[str]:
        return [sentence for sentence, _ in self.pairs]

    @property
    def output_spec(self) -> OutputSpec:
        names = list(dict.fromkeys(name for _, name in self.pairs))
        # Classification needs two classes, so a single class gets its complement.
        return create_classification_spec(names if len(names) > 1 else [f"¬{names[0]}"[:MAX_LABEL_LENGTH], *names])

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        indices = {name: index for index, name in enumerate(self.output_spec.classes or ())}
        return self.create_token_batch(
            self.encode_samples(limits), np.array([indices[name] for _, name in self.pairs]), input_spec, limits
        )


class NextToken(TextDataset):
    """At each word or character of a text that you type, predict the next one."""

    task: Literal["next_token"]
    text: str = _create_text_field("the cat sat on the mat", "One sentence on each line.")

    @property
    def output_spec(self) -> OutputSpec:
        return create_classification_spec(self.vocabulary, max(map(len, self.samples)) - 1)

    def generate_batch(self, random: Random, input_spec: InputSpec, limits: Limits) -> Batch:
        ids = self.encode_samples(limits)
        target = np.zeros((len(ids), max(map(len, ids)) - 1), dtype=np.intp)
        for line, row, target_row in zip(self.lines, ids, target, strict=True):
            if len(row) < 2:
                message = create_message(
                    "“{line}” has only one token, so there is no next token to predict. Add more, or split into "
                    "characters."
                )
                raise RefusalError(message.with_values(line=line), _TEXT_PATH, ErrorCode.INVALID_VALUE)
            target_row[: len(row) - 1] = row[1:]
        return self.create_token_batch([row[:-1] for row in ids], target, input_spec, limits)
