"""Error responses: FastAPI's usual form with one entry, a stable code, and no echo of the request."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from ...engine import ErrorCode, RefusalError
from ...engine.common.errors import FieldPath
from ...engine.common.messages import LocalizedMessage, create_message
from ..language import Language
from .serialization import JSON_HEADERS, EncodedResponse, serialize_json


class HttpErrorCode(StrEnum):
    """The categories of error that only the HTTP server produces."""

    INVALID_JSON = auto()
    NOT_FOUND = auto()
    METHOD_NOT_ALLOWED = auto()
    REQUEST_TIMEOUT = auto()
    SERVER_BUSY = auto()


@dataclass(frozen=True)
class ErrorDetail:
    loc: list[str | int]
    msg: LocalizedMessage
    code: ErrorCode | HttpErrorCode


@dataclass(frozen=True)
class ErrorResponse:
    detail: list[ErrorDetail]


class HttpError(Exception):
    """An error response. `path` starts with the part of the request: "body", "query" or "path"."""

    def __init__(
        self,
        status: int,
        code: ErrorCode | HttpErrorCode,
        message: LocalizedMessage,
        path: FieldPath = ("body",),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.path, self.headers = status, code, message, path, headers or {}


class ServerBusyError(HttpError):
    """The request may succeed later."""

    def __init__(self) -> None:
        message = create_message("The server is busy. Try again in a few seconds.")
        super().__init__(503, HttpErrorCode.SERVER_BUSY, message, headers={"Retry-After": "2"})


def convert_refusal(error: RefusalError, source: str = "body") -> HttpError:
    """Return the 422 for `error`, whose path is relative to the part `source` of the request."""
    return HttpError(422, error.code, error.message, (source, *error.path))


def encode_error(error: HttpError | RefusalError, language: Language) -> EncodedResponse:
    """Return the response for `error`, with its message in `language`."""
    if isinstance(error, RefusalError):
        error = convert_refusal(error)
    # A key may be user text, which rendering truncates and makes valid UTF-8.
    path = [key if isinstance(key, int) else str(LocalizedMessage("{key}", {"key": key})) for key in error.path]
    body = serialize_json(ErrorResponse([ErrorDetail(path, error.message, error.code)]), language)
    return EncodedResponse(body, {**JSON_HEADERS, **error.headers}, error.status)
