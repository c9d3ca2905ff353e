"""The HTTP API: encodings, `include`, errors, languages, and the examples in /docs."""

import asyncio
import json
import re
from base64 import b64decode

import httpx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nablascope.app.main import ServerLimits, Settings, app, create_app

LIMITS = ServerLimits()

# z = 1·3 + 2·4 + 0.5 = 11.5, so δ = z − y = 10.
STEP = {
    "layers": [{"type": "dense", "name": "out", "units": 1}],
    "params": {"out.W": [[1, 2]], "out.b": [0.5]},
    "input": [[3, 4]],
    "target": [[1.5]],
}
OVERFLOWING_STEP = STEP | {"input": [[1e308, 1e308]]}
JSON_HEADERS = {"Content-Type": "application/json"}


def decode_array(array):
    return np.frombuffer(b64decode(array["bdata"]), "<f8").reshape([int(size) for size in array["shape"].split(",")])


def test_a_step_matches_a_hand_calculation(client):
    response = client.post("/api/step", json=STEP).json()
    assert response["loss"] == 50
    assert response["activations"]["input.a"]["delta"] == [[10, 20]]
    assert response["parameters"]["out.W"]["grad"] == [[30, 40]]
    assert_allclose(response["parameters"]["out.W"]["updated"], [[-2, -2]])


def test_base64_holds_the_same_arrays(client):
    step = {"layers": [{"type": "lstm", "units": 3}], "input": [[[1], [2]]], "target": [[[0, 1, 0], [1, 0, 0]]]}
    plain, encoded = (client.post(f"/api/step?encoding={name}", json=step).json() for name in ("json", "base64"))
    for group, kind in (("activations", "value"), ("parameters", "grad")):
        for name, tensor in plain[group].items():
            assert_array_equal(decode_array(encoded[group][name][kind]), tensor[kind], strict=True)


def test_overflow_is_null_in_json_and_infinite_in_base64(client):
    plain = client.post("/api/step", json=OVERFLOWING_STEP).json()
    encoded = client.post("/api/step?encoding=base64", json=OVERFLOWING_STEP).json()
    assert plain["activations"]["out.z"]["value"] == [[None]]
    assert decode_array(encoded["activations"]["out.z"]["value"]) == np.inf
    assert plain["findings"][0]["kind"] == "overflow"


def test_include_sends_only_what_matches(client):
    response = client.post("/api/step?include=*.a,out.W", json=STEP).json()
    assert (list(response["activations"]), list(response["parameters"])) == (["input.a", "out.a"], ["out.W"])


@pytest.mark.parametrize(
    ("query", "content", "pattern"),
    [
        ("?include=nothing", None, "matches no tensor"),
        ("?encoding=hex", None, "json, base64"),
        ("?incldue=out.W", None, "incldue"),
        ("", b"", "Send a JSON object"),
        ("", b"[1]", "Send a JSON object"),
        ("", b'{"layers": [', "not valid JSON"),
        ("", b'{"input": [NaN]}', "finite"),
        ("", b'{"input": "\xff"}', "not valid JSON"),
        ("", b'{"layers": [{"type": "dense", "name": "top", "units": 0}]}', "top.*units"),
        ("", b'{"layers": [{"type": "dense", "units": 1}], "%b": 1}' % (b"x" * 9999), "no field"),
        ("", b"[" * 5000 + b"]" * 5000, "not valid JSON"),
        ("", b'{"layers": [' + b'{"type": "residual", "layers": [' * 400 + b"]}" * 401, "nested"),
        ("", b"[" * (LIMITS.body_lists + 1), "lists in the body"),
        ("", b"," * (LIMITS.body_values + 1), "values in the body"),
        ("", b":" * (LIMITS.body_fields + 1), "fields in the body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_one_short_error(client, query, content, pattern):
    body = {"json": STEP} if content is None else {"content": content, "headers": JSON_HEADERS}
    response = client.post(f"/api/step{query}", **body)
    assert response.status_code == 422
    (error,) = response.json()["detail"]
    assert re.search(pattern, error["msg"])
    assert len(response.content) < 500


@pytest.mark.parametrize(
    ("method", "path", "content", "code"),
    [
        ("POST", "/api/step", b"{", "invalid_json"),
        ("POST", "/api/step", b"{}", "missing_field"),
        ("POST", "/api/step?incldue=out.W", b"{}", "unknown_field"),
        ("GET", "/api/catalogue/fr", None, "invalid_value"),
        ("GET", "/api/nothing", None, "not_found"),
        ("GET", "/api/step", None, "method_not_allowed"),
    ],
)
def test_an_error_has_a_stable_code(client, method, path, content, code):
    assert client.request(method, path, content=content, headers=JSON_HEADERS).json()["detail"][0]["code"] == code


def test_each_application_has_its_own_settings():
    async def get_layer_limit(application):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://test") as client:
            return (await client.get("/api/limits")).json()["layers"]

    configured_app = create_app(Settings(limits=ServerLimits(layers=7)))
    assert [asyncio.run(get_layer_limit(application)) for application in (configured_app, app)] == [7, 400]


def test_json_needs_its_content_type(client):
    response = client.post("/api/step", content=json.dumps(STEP), headers={"Content-Type": "text/plain"})
    assert "Content-Type: application/json" in response.json()["detail"][0]["msg"]


def test_deeply_nested_parameters_do_not_crash_match(client):
    step = STEP | {"params": {"out.b": json.loads("[" * 300 + "1" + "]" * 300)}}
    assert client.post("/api/match", json={"step": step, "arrays": {"bias": [0]}}).status_code in (200, 422)


def test_an_error_has_the_path_of_the_field(client):
    step = STEP | {"layers": [{"type": "dense", "units": "two"}]}
    response = client.post("/api/explain", json={"step": step, "cell": "out.z.value[0,0]"})
    assert response.json()["detail"][0]["loc"] == ["body", "step", "layers", 0, "units"]


@pytest.mark.parametrize(("path", "status"), [("/api/nothing", 404), ("/static/%00", 404), ("/api/step", 405)])
def test_an_unknown_path_points_to_the_docs(client, path, status):
    response = client.get(path)
    assert response.status_code == status
    assert "/docs" in response.json()["detail"][0]["msg"]


@pytest.mark.parametrize(
    ("accept_language", "is_chinese"), [("zh-CN,zh;q=0.9", True), ("en-GB,zh;q=0.5", False), ("fr", False)]
)
def test_messages_follow_accept_language(client, accept_language, is_chinese):
    response = client.get("/api/nothing", headers={"Accept-Language": accept_language})
    assert response.json()["detail"][0]["msg"].isascii() != is_chinese
    assert "Accept-Language" in response.headers["vary"]


@pytest.mark.parametrize("path", [path for path, methods in app.openapi()["paths"].items() if "post" in methods])
def test_the_example_in_docs_runs(client, path):
    ((media_type, body),) = app.openapi()["paths"][path]["post"]["requestBody"]["content"].items()
    if media_type == "application/json":
        responses = [client.post(path, json=example["value"]) for example in body["examples"].values()]
    else:
        responses = [client.post(path, content=body["example"])]
    assert {response.status_code for response in responses} == {200}
