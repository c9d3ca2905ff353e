"""Messages for users: an English template and its values, kept separate until the language is known."""

import decimal
import math
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

type Catalog = Mapping[str, str]

MAX_VALUE_LENGTH = 80


class LocalizedMessage(NamedTuple):
    """A `str.format` template in English, and the values of its placeholders, which may be messages too."""

    template: str
    values: Mapping[str, object]
    plural_template: str | None = None
    """The English form to use in place of `template`, which remains the catalog's key."""

    def render(self, catalog: Catalog | None = None) -> str:
        """Return the formatted text, translated if `catalog` has the template."""
        template = (catalog or {}).get(self.template, self.plural_template or self.template)
        return template.format_map({key: _format_value(value, catalog) for key, value in self.values.items()})

    def with_values(self, **values: object) -> LocalizedMessage:
        """Return a copy with the additional placeholder `values`."""
        return self._replace(values={**self.values, **values})

    def __str__(self) -> str:
        return self.render()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        """In a response, a message is a string."""
        return handler(str)


def create_message(template: str, /, **values: object) -> LocalizedMessage:
    """Return the message with `values`. `template` is extracted for translation, so it must be a literal."""
    return LocalizedMessage(template, values)


def create_plural_message(singular: str, plural: str, /, count: int, **values: object) -> LocalizedMessage:
    """Return the message whose form agrees with `count`. Both templates must be literals, and may use `{count}`."""
    return LocalizedMessage(singular, {"count": f"{count:,}", **values}, None if count == 1 else plural)


def format_number(value: float) -> str:
    """Return `value` with 3 significant digits, by the rule of the page's `formatNumber`: 12300, 0.00123, 1.7e−5."""
    if math.isnan(value):
        return "NaN"
    magnitude = abs(value)
    rounded = decimal.Context(prec=3, rounding=decimal.ROUND_HALF_UP).normalize(decimal.Decimal(magnitude))
    is_positional = magnitude == 0 or 1e-3 <= magnitude < 1e5
    text = "∞" if math.isinf(value) else format(rounded, "f" if is_positional else "e").replace("+", "")
    return ("-" * int(value < 0) + text).replace("-", "−")


def _format_value(value: object, catalog: Catalog | None) -> str:
    if isinstance(value, LocalizedMessage):
        return value.render(catalog)
    if isinstance(value, float):
        return format_number(value)
    # A value may be user input of any length, and may contain an unpaired surrogate.
    text = str(value).encode(errors="replace").decode()
    return text if len(text) <= MAX_VALUE_LENGTH else text[:MAX_VALUE_LENGTH] + "…"
