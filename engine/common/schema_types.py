"""The pydantic types from which requests and responses are built."""

from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core.core_schema import custom_error_schema

from .elements import REAL_KINDS, InvalidScalar, copy_numbers, find_non_number
from .messages import LocalizedMessage
from .shapes import Array

MAX_COUNT = 1_000_000

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]

CALLER_OWNS_DATA = "caller_owns_data"
"""The validation context of a request from Python, whose lists the caller may modify later."""


def _copy_field(data: object, info: ValidationInfo) -> object:
    return copy_numbers(data, copy_lists=info.context == CALLER_OWNS_DATA)


# Elements are validated by `arrays.py`, which reads nested lists many times faster than pydantic would.
NumericData = Annotated[
    Any,
    AfterValidator(_copy_field),
    WithJsonSchema({"type": ["array", "number"], "items": {}, "description": "Nested lists of finite numbers."}),
]

# Types for responses. In JSON, a number that overflowed is null.
NullableFloat = Annotated[float, WithJsonSchema({"type": ["number", "null"]})]
FloatArray = Annotated[
    Array,
    GetPydanticSchema(lambda _, handler: handler(Any)),
    WithJsonSchema(
        {
            "type": ["array", "object"],
            "items": {},
            "description": "Nested lists, with null for overflow; or, with `?encoding=base64`, {dtype, bdata, shape}.",
        }
    ),
]


UNION_ERROR_TYPE = "union_mismatch"


def override_union_error(message: LocalizedMessage) -> GetPydanticSchema:
    """Return an annotation that reports `message` for a union field, in place of the first member's error."""
    return GetPydanticSchema(
        lambda kind, handler: custom_error_schema(
            handler(kind), UNION_ERROR_TYPE, custom_error_message=message.template
        )
    )


_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})


def _unwrap_scalar(value: Any) -> object:
    if not hasattr(value, "__array__") or getattr(value, "ndim", None) != 0:
        return value
    if isinstance(value, np.generic) and value.dtype.kind in REAL_KINDS + "bU":
        return value.item()
    found = find_non_number(value)
    return InvalidScalar(found.description) if found else value.item()


class StrictModel(BaseModel):
    """An immutable model that rejects unknown fields, type coercion and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _unwrap_scalars(cls, data: object) -> object:
        """A strict float field accepts anything with `__float__`, including np.True_ and np.complex128."""
        if not isinstance(data, dict) or _JSON_TYPES.issuperset(map(type, data.values())):
            return data
        return {key: _unwrap_scalar(value) for key, value in data.items()}
