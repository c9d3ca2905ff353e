"""The limits of the HTTP server."""

from collections import Counter
from dataclasses import dataclass, fields

from ...engine import Limits
from ...engine.common.limits import check_limit
from ...engine.common.messages import create_message

REDUCE_BODY_MESSAGE = create_message("Send a smaller batch, or fewer parameters.")


@dataclass(frozen=True)
class ServerLimits(Limits):
    """The engine's limits, and those of an HTTP request."""

    body_bytes: int = 32_000_000
    body_values: int = 4_000_000
    body_lists: int = 600_000
    body_fields: int = 50_000
    request_seconds: int = 180

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) < 1:
                raise ValueError(f"{field.name} is {value}, expected at least 1")


def count_punctuation(chunk: bytes) -> Counter[str]:
    """Count the characters that introduce a value, a container or a field in `chunk`, a part of a JSON document."""
    return Counter({character: chunk.count(character.encode()) for character in ",[{:"})


def check_json_size(counts: Counter[str], limits: ServerLimits) -> None:
    """Bound a document by its `count_punctuation` before it is parsed, when two bytes of JSON can take a hundred."""
    for count, limit, quantity in (
        (counts[","], limits.body_values, create_message("values in the body")),
        (counts["["] + counts["{"], limits.body_lists, create_message("lists in the body")),
        (counts[":"], limits.body_fields, create_message("fields in the body")),
    ):
        check_limit(count, limit, quantity, REDUCE_BODY_MESSAGE)
