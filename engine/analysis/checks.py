"""The sample and cost checks that analyses share."""

from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits, check_limit
from ..common.messages import LocalizedMessage, create_message
from ..execution.prepared_step import PreparedStep

MAX_CHUNK_ELEMENT_COUNT = 400_000
"""The elements that one batch of replicated samples may record. Larger batches exceed the CPU cache, and are slower."""

_PASSES_PER_STEP = 4


def check_sample_index(prepared_step: PreparedStep, sample: int) -> None:
    """Raise `RefusalError` unless `sample` is an index into the batch."""
    batch_size = prepared_step.plan.input.shape.batch_size
    if sample >= batch_size:
        message = create_message(
            "sample is {sample}, expected 0 to {last}: the batch has no other samples.",
            sample=sample,
            last=batch_size - 1,
        )
        raise RefusalError(message, ("sample",), ErrorCode.INDEX_OUT_OF_RANGE)


def get_work_limit(limits: Limits) -> int:
    """Return the multiplications allowed to one analysis: those of the largest step, which makes four passes."""
    return _PASSES_PER_STEP * limits.multiplications


def check_work_limit(limits: Limits, multiplication_count: int, hint: LocalizedMessage) -> None:
    """Raise `RefusalError` with `hint` if `multiplication_count` exceeds the work limit."""
    check_limit(multiplication_count, get_work_limit(limits), create_message("multiplications"), hint)
