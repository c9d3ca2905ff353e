"""A route for each operation of the service, and the error responses of the other paths."""

from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...engine import ExecutionContext, RefusalError
from ...engine.common.messages import create_message
from ..service.operations import OPERATIONS, Operation
from .connection import BufferBudget
from .endpoint import OperationEndpoint, get_language, parse_query
from .errors import HttpError, HttpErrorCode, convert_refusal, encode_error
from .scheduler import Scheduler
from .serialization import JSON_HEADERS, serialize_json
from .settings import Settings


def get_path(operation_name: str) -> str:
    """Return the path template of an operation."""
    return "/api/catalogue/{language}" if operation_name == "catalogue" else f"/api/{operation_name}"


def create_routes(settings: Settings, scheduler: Scheduler) -> list[Route]:
    """Return a GET route for each operation that returns constant data, and a POST route for each other one."""
    budget, context = BufferBudget(settings.buffer_bytes), ExecutionContext(settings.limits)
    return [
        Route(get_path(name), OperationEndpoint(name, settings, scheduler, budget), methods=["POST"])
        if operation.estimate_seconds
        else Route(get_path(name), _create_get_endpoint(operation, context))
        for name, operation in OPERATIONS.items()
    ]


async def handle_error(request: Request, error: Exception) -> Response:
    """Return the response for an HttpError, or for the HTTPException of a request that matches no route."""
    if isinstance(error, HTTPException):
        if error.status_code == 405:
            message = create_message("This path does not accept {method}. /docs lists the API.", method=request.method)
            error = HttpError(405, HttpErrorCode.METHOD_NOT_ALLOWED, message, ("path",), error.headers)
        else:
            message = create_message("This path does not exist. /docs lists the API.")
            error = HttpError(404, HttpErrorCode.NOT_FOUND, message, ("path",))
    assert isinstance(error, HttpError)
    response = encode_error(error, get_language(request))
    return Response(response.body, response.status, response.headers)


def _create_get_endpoint(operation: Operation, context: ExecutionContext) -> Callable[[Request], Response]:
    def get_data(request: Request) -> Response:
        parse_query(request)
        fields = {"language": get_language(request)} if "language" in operation.request_model.model_fields else {}
        try:
            data = operation.function(operation.parse_request(fields | request.path_params), context)
        except RefusalError as error:
            raise convert_refusal(error, "path") from None
        return Response(serialize_json(data), headers=JSON_HEADERS)

    return get_data
