"""The OpenAPI document, from the types of the service's functions.

The real routes pass unparsed bodies to the workers, so FastAPI cannot describe them. It describes typed stand-ins.
"""

import inspect
import warnings
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Body, Path, Query, Response
from fastapi.openapi.utils import get_openapi
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic.warnings import UnsupportedFieldAttributeWarning

from ...engine import Limits
from ...engine.training.run import TrainingLine
from ..language import Language
from ..service.export import ExportedFile
from ..service.operations import OPERATIONS, Operation
from ..service.train import TrainingChunk
from .endpoint import create_query_model
from .errors import ErrorResponse
from .limits import ServerLimits
from .pages import get_health
from .routes import get_path
from .serialization import STREAM_HEADERS

_DENSE_STEP: dict[str, Any] = {
    "layers": [
        {"type": "dense", "name": "hidden", "units": 2, "activation": "sigmoid"},
        {"type": "dense", "name": "out", "units": 1},
    ],
    "input": [[0.5, -1.0]],
    "target": [[1.0]],
}
_LSTM_STEP = {
    "layers": [{"type": "lstm", "name": "lstm1", "units": 2}, {"type": "dense", "name": "out", "units": 1}],
    "input": [[[0.5], [-1.0], [0.25]]],
    "target": [[[1.0], [0.0], [1.0]]],
}
_CONVOLUTION_STEP = {
    "layers": [{"type": "conv1d", "filters": 2, "kernel": 2}, {"type": "global_max_pool"}],
    "input": [[[1, 0], [0, 1], [1, 1], [0, -1]]],
    "target": [[1, 0]],
}
_CONVOLUTION_LAYER = {"step": _CONVOLUTION_STEP, "layer": "conv1d1"}
_STATE_DICT = {"0.weight": [[0.1, 0.2], [0.3, 0.4]], "0.bias": [0.5, 0.6]}

_EXAMPLES: dict[str, object] = {
    "step": _DENSE_STEP,
    "explain": {"step": _DENSE_STEP, "cell": "hidden.z.delta[0,1]"},
    "check": {"step": _DENSE_STEP, "mine": {"out.b.grad": [0.5]}},
    "flow": {"step": _LSTM_STEP, "tensor": "lstm1.c"},
    "jacobian": {"step": _LSTM_STEP, "layer": "lstm1"},
    **{name: {"step": _LSTM_STEP} for name in ("sizes", "remedies", "cells")},
    "pictures/shares": {"step": _LSTM_STEP, "parameter": "lstm1.W_hf"},
    "pictures/sliding": _CONVOLUTION_LAYER | {"cell": "conv1d1.z.value[0,1,0]"},
    "pictures/upsampling": {"step": _CONVOLUTION_STEP, "layer": "global_max_pool1"},
    **dict.fromkeys(("pictures/size", "pictures/ngrams", "pictures/field"), _CONVOLUTION_LAYER),
    "fit": {"step": {"layers": _DENSE_STEP["layers"], "data": {"task": "digits"}}, "keep": "data"},
    "train": {"step": _DENSE_STEP, "steps": 20},
    "read": "[[ 1.   -0.5 ]\n [ 0.25  4.  ]]",
    "export/csv": {"step": _DENSE_STEP, "array": "hidden.W.grad"},
    "match": {"step": _DENSE_STEP, "arrays": _STATE_DICT},
    "infer": {"arrays": _STATE_DICT, "activation": "relu"},
}
"""The body that `/docs` offers to run, for each operation that takes more than a dense `step`."""

_BINARY_SCHEMA = {"type": "string", "format": "binary"}
_ERROR_DESCRIPTIONS = {
    408: "The body arrived too slowly.",
    413: "The body is too large.",
    422: "The request is invalid, or exceeds a limit.",
    503: "The server is busy. Try again after `Retry-After` seconds.",
}


class _JsonLinesResponse(StreamingResponse):
    media_type = STREAM_HEADERS["Content-Type"]


def create_openapi_document() -> dict[str, Any]:
    """Return the description of every operation."""
    routes = [*(_describe_operation(*entry) for entry in OPERATIONS.items()), APIRoute("/healthz", get_health)]
    # FastAPI silences this warning about its own body fields, except for a model whose build is deferred.
    with warnings.catch_warnings(action="ignore", category=UnsupportedFieldAttributeWarning):
        return get_openapi(
            title="Nablascope",
            version=version("nablascope"),
            summary="One training step of a small network, with every activation, δ and gradient.",
            servers=[{"url": "./"}],  # relative, so that it holds under any path prefix of a proxy
            routes=routes,
        )


def _describe_operation(name: str, operation: Operation) -> APIRoute:
    parameters: dict[str, Any] = {"language": Annotated[Language, Path()]} if "{language}" in get_path(name) else {}
    extra = None
    if operation.estimate_seconds:
        example = _EXAMPLES.get(name, {"step": _DENSE_STEP})
        parameters["query"] = Annotated[create_query_model(operation), Query()]
        if operation.has_binary_body:
            content = {"application/octet-stream": {"schema": _BINARY_SCHEMA, "example": example}}
            extra = {"requestBody": {"content": content}}
        else:
            parameters["body"] = Annotated[operation.body_type, Body(openapi_examples={"example": {"value": example}})]

    def stand_in() -> None: ...

    stand_in.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, annotation=value) for key, value in parameters.items()]
    )
    return APIRoute(
        get_path(name),
        stand_in,
        methods=["POST" if operation.estimate_seconds else "GET"],
        name=operation.function.__name__,
        operation_id=operation.function.__name__,
        description=operation.function.__doc__,
        openapi_extra=extra,
        **_describe_responses(operation),
    )


def _describe_responses(operation: Operation) -> dict[str, Any]:
    # Explicit, since FastAPI would give errors the media type of the route's successful response.
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{ErrorResponse.__name__}"}}}
    statuses = _ERROR_DESCRIPTIONS if operation.estimate_seconds else [422]
    errors: dict[int, Any] = {
        status: {"content": content, "description": _ERROR_DESCRIPTIONS[status]} for status in statuses
    }
    response_type = operation.response_type
    if response_type is TrainingChunk:
        success = {"model": TrainingLine, "description": "One JSON object per line."}
        return {"response_class": _JsonLinesResponse, "responses": {200: success, **errors}}
    if inspect.isclass(response_type) and issubclass(response_type, ExportedFile):
        success = {"content": {response_type.media_type: {"schema": _BINARY_SCHEMA}}}
        return {"response_class": Response, "responses": {200: success, **errors}}
    errors[422]["model"] = ErrorResponse  # adds it to the components
    return {"response_model": ServerLimits if response_type is Limits else response_type, "responses": errors}
