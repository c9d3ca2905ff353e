"""The operations that return constant data."""

from functools import cache
from typing import Any

from ...engine import ExecutionContext, Limits, Step
from ...engine.common.schema_types import StrictModel
from ..language import Language, load_catalog
from .lessons import Lesson, load_lessons


class EmptyRequest(StrictModel):
    pass


class LanguageRequest(StrictModel):
    language: Language = "en"


def get_limits(request: EmptyRequest, context: ExecutionContext) -> Limits:
    """Return the limits in force."""
    return context.limits


def get_schema(request: EmptyRequest, context: ExecutionContext) -> dict[str, Any]:
    """Return the JSON Schema of a step request, from which the page builds its editor."""
    return _create_step_schema()


def get_catalog(request: LanguageRequest, context: ExecutionContext) -> dict[str, str]:
    """Return the translation of every English message template into `language`."""
    return load_catalog(request.language)


def get_lessons(request: LanguageRequest, context: ExecutionContext) -> list[Lesson]:
    """Return the lessons in course order. Each `step` is a request for `/api/step`."""
    return load_lessons(request.language)


@cache
def _create_step_schema() -> dict[str, Any]:
    return Step.model_json_schema()
