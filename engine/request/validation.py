"""Validation of models, with pydantic's errors converted to `RefusalError`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ..common.elements import REAL_KINDS, InvalidScalar
from ..common.errors import ErrorCode, FieldPath, RefusalError
from ..common.limits import MAX_NESTING_DEPTH
from ..common.messages import LocalizedMessage, create_message
from ..common.schema_types import CALLER_OWNS_DATA, UNION_ERROR_TYPE
from ..graph.layer_tree import create_nesting_error

_ERROR_CODES = {
    "missing": ErrorCode.MISSING_FIELD,
    "union_tag_not_found": ErrorCode.MISSING_FIELD,
    "extra_forbidden": ErrorCode.UNKNOWN_FIELD,
    "union_tag_invalid": ErrorCode.UNKNOWN_NAME,
}
_ERROR_MESSAGES = {
    "missing": create_message("{field} is missing."),
    "extra_forbidden": create_message("There is no field “{field}”. Check its spelling, or remove it."),
    "union_tag_invalid": create_message("There is no type “{tag}”. Expected one of: {expected_tags}"),
    "union_tag_not_found": create_message("{field} is missing the field {discriminator}."),
    "literal_error": create_message("{field} is {actual}, but must be one of {expected}."),
    "greater_than": create_message("{field} is {actual}, but must be greater than {gt}."),
    "greater_than_equal": create_message("{field} is {actual}, but must be at least {ge}."),
    "less_than": create_message("{field} is {actual}, but must be less than {lt}."),
    "less_than_equal": create_message("{field} is {actual}, but must be at most {le}."),
    "too_short": create_message("The length of {field} must be at least {min_length}."),
    "too_long": create_message("The length of {field} must be at most {max_length}."),
    "string_too_short": create_message("{field} must not be empty."),
    "string_too_long": create_message("{field} must have at most {max_length} characters."),
    "int_type": create_message("{field} is {actual}, but must be an integer."),
    "float_type": create_message("{field} is {actual}, but must be a number."),
    "finite_number": create_message("{field} must be a finite number."),
    "bool_type": create_message("{field} is {actual}, but must be true or false."),
    "string_type": create_message("{field} is {actual}, but must be a string."),
    "list_type": create_message("{field} must be a list."),
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"), create_message("{field} must be an object, in {{ }}.")
    ),
}


def parse_model[Model: BaseModel](model: type[Model], data: object, context: str | None = None) -> Model:
    """Validate `data` as `model` with pydantic's validation `context`, or raise `RefusalError`."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise convert_validation_error(error.errors(include_url=False)[0], data) from None


def parse_python_model[Model: BaseModel](model: type[Model], data: object) -> Model:
    """Like `parse_model`, but tuples, NumPy arrays and NumPy scalars in `data` may replace JSON values in any field."""
    try:
        return model.model_validate(data, context=CALLER_OWNS_DATA)
    except ValidationError:
        return parse_model(model, _convert_to_builtins(data), CALLER_OWNS_DATA)


def _convert_to_builtins(data: object, depth: int = 3 * (MAX_NESTING_DEPTH + 3)) -> object:
    if isinstance(data, np.generic) or (type(data) is np.ndarray and data.ndim < 2):
        # Other dtypes must stay recognizable: tolist() converts a date in nanoseconds to an int.
        return data.tolist() if data.dtype.kind in REAL_KINDS + "bU" else data
    if depth and isinstance(data, Mapping):
        return {key: _convert_to_builtins(value, depth - 1) for key, value in data.items()}
    if depth and isinstance(data, list | tuple):
        return [_convert_to_builtins(value, depth - 1) for value in data]
    return data


def convert_validation_error(error: Mapping[str, Any], data: object) -> RefusalError:
    """Convert pydantic's `error` about `data` to a `RefusalError` with the field's path and its layer's name."""
    if error["type"] == "recursion_loop":
        return create_nesting_error(MAX_NESTING_DEPTH)
    path, layer = _resolve_error_path(error["loc"], data, error["type"] == "missing")
    field = ""
    for key in path:
        field = key if isinstance(key, str) else f"{field}[{key}]"
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, ValueError) and isinstance(cause.args[0], RefusalError):
        message, code = cause.args[0].message, cause.args[0].code
    else:
        message = _describe_error(error, field or create_message("The request"))
        code = _ERROR_CODES.get(error["type"], ErrorCode.INVALID_VALUE)
    if layer is not None:
        message = create_message("In layer “{name}”: {problem}", name=layer, problem=message)
    return RefusalError(message, path, code)


def _describe_error(error: Mapping[str, Any], field: str | LocalizedMessage) -> LocalizedMessage:
    context, actual = dict(error.get("ctx", {})), error.get("input")
    if error["type"] == UNION_ERROR_TYPE:
        return LocalizedMessage(error["msg"], {}).with_values(field=field)
    for key in ("expected", "expected_tags"):  # lists of the schema's own values, which must not be truncated
        if key in context:
            context[key] = LocalizedMessage(context[key].replace("'", "").replace(" or ", ", "), {})
    message = _ERROR_MESSAGES.get(error["type"], create_message("{field} is not valid."))
    return message.with_values(field=field, actual=_format_input(actual), **context)


def _format_input(value: object) -> LocalizedMessage | str:
    if isinstance(value, InvalidScalar):
        return value.description
    if isinstance(value, str | int | float | complex | np.generic):
        return repr(value)
    return create_message("empty") if value is None else "[…]"


def _resolve_error_path(error_location: FieldPath, data: object, is_last_key_missing: bool) -> tuple[FieldPath, object]:
    """Return the path without the names of pydantic's union members, and the name of the innermost layer on it."""
    path: list[str | int] = []
    layer = None
    for depth, key in enumerate(error_location):
        tag = isinstance(data, dict) and key in (data.get("type"), data.get("task")) and depth + 1 < len(error_location)
        if isinstance(data, dict) and key in data and not tag:
            data = data[key]
        elif isinstance(data, list) and isinstance(key, int):
            data = data[key]
            if isinstance(data, dict) and "layers" in path:
                layer = next((data[name] for name in ("name", "type") if isinstance(data.get(name), str)), None)
        elif not (is_last_key_missing and depth + 1 == len(error_location)):
            continue
        path.append(key)
    return tuple(path), layer
