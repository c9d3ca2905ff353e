import base64
import io

import numpy as np
import pytest
import safetensors.numpy

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.engine.common.errors import RefusalError

VALUES = np.array([np.nan, 1, np.inf, -np.inf])


def save_to_bytes(save):
    stream = io.BytesIO()
    save(stream, VALUES)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(save_to_bytes(np.save), VALUES, id="npy"),
        pytest.param(save_to_bytes(np.savez), VALUES, id="npz"),
        pytest.param(safetensors.numpy.save({"W": VALUES}), VALUES, id="safetensors"),
        (b"[nan 1. inf -inf]", VALUES),
        (b"tensor([nan, 1., inf, -inf])", VALUES),
        (b'{"W": [NaN, 1, Infinity, -Infinity]}', VALUES),
        (b"[Infinity, 1]", [np.inf, 1]),
        (b"W =\n\n NaN 1 Inf -Inf", VALUES),
        (b"nan 1 inf -inf", VALUES),
        (b"nan, nan\n1, inf", [[np.nan, np.nan], [1, np.inf]]),
        (b"inf", np.inf),
        (b"loss = nan", np.nan),
        (b"db = nan\ndW = [1 2]", np.nan),
    ],
)
def test_non_finite_values_are_kept_only_on_request(body, expected):
    first_array, *_ = parse_arrays(body, None, allow_non_finite=True).arrays.values()
    np.testing.assert_array_equal(first_array, np.array(expected), strict=True)
    with pytest.raises(RefusalError, match="finite"):
        parse_arrays(body, None)


def test_base64_response_keeps_non_finite_values(client):
    response = client.post("/api/read?allow_non_finite=true&encoding=base64", content="[nan 1. inf -inf]")
    np.testing.assert_array_equal(np.frombuffer(base64.b64decode(response.json()["arrays"]["data"]["bdata"])), VALUES)
