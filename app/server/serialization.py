"""Responses as bytes."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import orjson

from ...engine.common.messages import LocalizedMessage
from ..language import Language, load_catalog

Encoding = Literal["json", "base64"]

JSON_HEADERS = {"Content-Type": "application/json", "Vary": "Accept-Language"}
STREAM_HEADERS = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}


@dataclass(frozen=True)
class EncodedResponse:
    """An HTTP response, or one chunk of a streamed response."""

    body: bytes
    headers: Mapping[str, str]
    status: int = 200
    state: bytes = b""
    """If the stream continues, the pickled state from which a worker computes the next chunk."""


def serialize_json(content: object, language: Language = "en", encoding: Encoding = "json") -> bytes:
    """Return `content` as JSON, with its messages in `language` and its NumPy arrays in `encoding`."""

    def convert_value(value: object) -> object:
        if isinstance(value, LocalizedMessage):
            return value.render(load_catalog(language))
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(type(value))
        if encoding == "json":
            return np.ascontiguousarray(value)
        data = b64encode(np.ascontiguousarray(value, dtype="<f8").data)
        shape = ",".join(map(str, value.shape))
        return {"dtype": "f8", "bdata": orjson.Fragment(b'"%b"' % data), "shape": shape}

    return orjson.dumps(content, convert_value, orjson.OPT_SERIALIZE_NUMPY if encoding == "json" else None)
