"""The one endpoint behind every POST route: read the request, have a worker run it, and send the response."""

import math
from asyncio import CancelledError
from collections import Counter
from functools import cache
from http import HTTPStatus
from typing import Any, cast

import anyio
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ...engine import ErrorCode, RefusalError
from ...engine.common.messages import create_message
from ...engine.request.validation import convert_validation_error
from ..language import Language
from ..service.operations import OPERATIONS, Operation
from .connection import BufferBudget, Connection
from .errors import HttpError, ServerBusyError, convert_refusal, encode_error
from .jobs import EXPECTED_JSON_MESSAGE, Job
from .limits import REDUCE_BODY_MESSAGE, check_json_size, count_punctuation
from .scheduler import Scheduler
from .serialization import EncodedResponse, Encoding
from .settings import Settings


def get_language(request: Request) -> Language:
    """Return the language that the request's Accept-Language header prefers."""
    return "zh" if request.headers.get("accept-language", "").lower().startswith("zh") else "en"


@cache
def create_query_model(operation: Operation | None) -> type[BaseModel]:
    """Return the model of a route's query: `encoding`, and the request fields of `operation` that are not the body."""
    fields: dict[str, Any] = {"encoding": (Encoding, "json")}
    if operation and operation.body_field:
        request_fields = operation.request_model.model_fields.items()
        fields |= {name: (field.annotation, field) for name, field in request_fields if name != operation.body_field}
    return create_model("Query", __config__=ConfigDict(extra="forbid"), **fields)


def parse_query(request: Request, operation: Operation | None = None) -> dict[str, Any]:
    """Return the validated query parameters, with their defaults. Raises HttpError."""
    query = dict(request.query_params)
    try:
        return dict(create_query_model(operation).model_validate(query))
    except ValidationError as error:
        raise convert_refusal(convert_validation_error(error.errors()[0], query), "query") from None


class OperationEndpoint:
    """An ASGI application that serves the operation `operation_name`."""

    def __init__(self, operation_name: str, settings: Settings, scheduler: Scheduler, budget: BufferBudget) -> None:
        self._operation_name, self._operation = operation_name, OPERATIONS[operation_name]
        self._settings, self._scheduler, self._budget = settings, scheduler, budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, connection = Request(scope), Connection(receive, send, self._settings.stall_seconds)
        error: HttpError | RefusalError | None = None
        try:
            with anyio.fail_after(self._settings.limits.request_seconds) as timeout:
                await self._serve(request, connection, timeout)
        except* (HttpError, RefusalError) as errors:
            error = cast("HttpError | RefusalError", errors.exceptions[0])
        except* TimeoutError, CancelledError:  # uvicorn cancels the requests that outlast its shutdown timeout
            error = ServerBusyError()
        except* ClientDisconnect:
            pass
        finally:
            self._budget.release(connection)
        # After a response has started, returning makes the ASGI server close the connection.
        if error and not connection.has_response_started:
            await connection.send_response(encode_error(error, get_language(request)))

    async def _serve(self, request: Request, connection: Connection, timeout: anyio.CancelScope) -> None:
        job = self._create_job(request)
        body = await self._read_body(connection)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_cancel_on_disconnect, connection, tasks.cancel_scope)
            response, pool_name = await self._scheduler.run(job, body)
            del body
            await self._send_response(connection, response)
            while response.state:
                timeout.deadline = math.inf  # `training_seconds` bounds a stream, however long it waits for workers
                response = await self._scheduler.resume(job, response.state, pool_name)
                if response.status == HTTPStatus.OK:
                    await self._send_response(connection, response)
            tasks.cancel_scope.cancel()

    async def _send_response(self, connection: Connection, response: EncodedResponse) -> None:
        self._budget.resize(connection, len(response.body) + len(response.state))
        await connection.send_response(response)

    def _create_job(self, request: Request) -> Job:
        self._check_body_size(int(request.headers.get("content-length", 0)))
        options = parse_query(request, self._operation)
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        # A cross-origin form cannot send this type without a preflight request.
        is_json = media_type.startswith("application/") and media_type.endswith(("/json", "+json"))
        if not (is_json or self._operation.has_binary_body):
            raise RefusalError(EXPECTED_JSON_MESSAGE, (), ErrorCode.INVALID_VALUE)
        encoding = options.pop("encoding")
        return Job(self._operation_name, options, get_language(request), encoding, self._settings.limits)

    async def _read_body(self, connection: Connection) -> bytes:
        chunks, size, has_more = [], 0, True
        punctuation_counts: Counter[str] = Counter()
        while has_more:
            chunk, has_more = await connection.receive_chunk()
            chunks.append(chunk)
            size += len(chunk)
            self._check_body_size(size)
            self._budget.resize(connection, size)
            if not self._operation.has_binary_body:
                punctuation_counts.update(count_punctuation(chunk))
        check_json_size(punctuation_counts, self._settings.limits)
        return b"".join(chunks)

    def _check_body_size(self, size: int) -> None:
        if size > self._settings.limits.body_bytes:
            message = create_message(
                "The body exceeds the limit of {limit} bytes. {remedy}",
                limit=f"{self._settings.limits.body_bytes:,}",
                remedy=REDUCE_BODY_MESSAGE,
            )
            raise HttpError(413, ErrorCode.LIMIT_EXCEEDED, message)


async def _cancel_on_disconnect(connection: Connection, scope: anyio.CancelScope) -> None:
    await connection.wait_for_disconnect()
    scope.cancel()
