"""What runs in a worker process: parsing a request, running its operation and serializing the response."""

import codecs
import json
import pickle
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import orjson
from threadpoolctl import threadpool_limits

from ...engine import ErrorCode, ExecutionContext, RefusalError
from ...engine.common.messages import create_message
from ..language import Language
from ..service.export import ExportedFile
from ..service.operations import OPERATIONS, Operation
from ..service.train import TrainingChunk, resume_training
from ..startup import tune_allocator
from .errors import HttpError, HttpErrorCode, encode_error
from .limits import ServerLimits
from .serialization import JSON_HEADERS, STREAM_HEADERS, EncodedResponse, Encoding, serialize_json

MAX_INTERACTIVE_SECONDS = 0.05
"""A request whose estimated CPU time is greater runs in the batch pool."""

EXPECTED_JSON_MESSAGE = create_message("Send a JSON object, with the header Content-Type: application/json.")


class PoolName(Enum):
    INTERACTIVE = auto()
    BATCH = auto()
    TRAINING = auto()


@dataclass(frozen=True)
class Job:
    """A request, apart from its body."""

    operation_name: str
    options: Mapping[str, object]
    language: Language
    encoding: Encoding
    limits: ServerLimits


def initialize_worker() -> None:
    """Configure a new worker process."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a Python handler would wait for the current NumPy call
    threadpool_limits(1)  # the matrices are small, and the other cores belong to other workers
    tune_allocator()


def select_pool(operation: Operation, estimated_seconds: float) -> PoolName:
    """Return the pool for a request. For training, `estimated_seconds` is the time of one update."""
    if estimated_seconds > MAX_INTERACTIVE_SECONDS:
        return PoolName.BATCH
    return PoolName.TRAINING if operation.response_type is TrainingChunk else PoolName.INTERACTIVE


def run_job(job: Job, body: bytes, pool_name: PoolName) -> EncodedResponse | PoolName:
    """Return the response to a request.

    In the interactive pool, the request is validated and estimated first. If it belongs in another pool, nothing runs,
    and that pool's name is returned.
    """
    operation, context = OPERATIONS[job.operation_name], _get_context(job.limits)
    try:
        content = body if operation.has_binary_body else _parse_json(body, operation.allows_non_finite)
        request = operation.parse_request(content, job.options)
        if pool_name is PoolName.INTERACTIVE and operation.estimate_seconds:
            selected_name = select_pool(operation, operation.estimate_seconds(request, context))
            if selected_name is not pool_name:
                return selected_name
        return _encode_response(operation.function(request, context), job)
    except (HttpError, RefusalError) as error:
        return encode_error(error, job.language)


def resume_job(job: Job, state: bytes) -> EncodedResponse:
    """Return the next chunk of a training stream. `state` is from the previous chunk, never from a client."""
    try:
        return _encode_response(resume_training(pickle.loads(state), _get_context(job.limits)), job)
    except RefusalError as error:
        return encode_error(error, job.language)


@cache
def _get_context(limits: ServerLimits) -> ExecutionContext:
    return ExecutionContext(limits)


def _parse_json(body: bytes, allows_non_finite: bool) -> dict[str, Any]:
    body = body.removeprefix(codecs.BOM_UTF8) or b"null"
    try:
        if allows_non_finite and (b"NaN" in body or b"Infinity" in body):
            # Only the slower standard parser reads these literals. orjson still rejects everything else that it
            # rejects for other operations, and the padding preserves its error positions.
            orjson.loads(body.replace(b"NaN", b"0  ").replace(b"Infinity", b"0       "))
            content = json.loads(body)
        else:
            content = orjson.loads(body)
    except json.JSONDecodeError as error:
        message = create_message(
            "The body is not valid JSON at character {position}: {reason}. Numbers must be finite.",
            position=error.pos,
            reason=error.msg,
        )
        raise HttpError(422, HttpErrorCode.INVALID_JSON, message) from None
    if not isinstance(content, dict):
        raise RefusalError(EXPECTED_JSON_MESSAGE, (), ErrorCode.INVALID_VALUE)
    return content


def _encode_response(response: object, job: Job) -> EncodedResponse:
    match response:
        case ExportedFile(name, content):
            charset = "; charset=utf-8" if response.media_type.startswith("text/") else ""
            disposition = f'attachment; filename="{name}"'
            headers = {"Content-Type": response.media_type + charset, "Content-Disposition": disposition}
            return EncodedResponse(content, headers)
        case TrainingChunk(lines, state):
            body = b"".join(serialize_json(line, job.language) + b"\n" for line in lines)
            return EncodedResponse(body, STREAM_HEADERS, state=pickle.dumps(state) if state else b"")
        case _:
            return EncodedResponse(serialize_json(response, job.language, job.encoding), JSON_HEADERS)
