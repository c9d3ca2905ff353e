"""Clients that stall while sending or reading, timeouts, and the settings that control them."""

import json
import socket
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, IncompleteRead

import pytest

from support.server import start_configured_server, wait_until
from support.workloads import LARGE_RESPONSE_STEP, LONG_TRAINING, MANY_TENSOR_STEP, SMALL_STEP

LARGE_RESPONSE_PATH = "/api/step?remedies=false"


@pytest.fixture(scope="module")
def small_buffer_client():
    """A client of a server whose buffer holds two responses to LARGE_RESPONSE_STEP, and not three."""
    with start_configured_server(buffer_bytes=70_000_000, stall_seconds=600, batch_workers=1) as (client, _):
        yield client


@pytest.fixture(scope="module")
def short_timeout_client():
    settings = {"stall_seconds": 0.3, "limits_request_seconds": 2, "limits_time_steps": 300, "interactive_workers": 1}
    with start_configured_server(**settings) as (client, _):
        assert wait_until(lambda: client.post("/api/train", json={"step": SMALL_STEP, "steps": 1}).is_success)
        yield client


def start_upload(client, length, sent_bytes=0):
    """Return a connection that has announced `length` bytes and sent `sent_bytes` of them."""
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    headers = {"Content-Type": "application/json", "Content-Length": str(length)}
    connection.request("POST", "/api/step", b" " * sent_bytes, headers)
    return closing(connection)


def start_download(client):
    """Return a large response of which only the headers have been read."""
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    headers = {"Content-Type": "application/json", "Connection": "close"}
    connection.request("POST", LARGE_RESPONSE_PATH, json.dumps(LARGE_RESPONSE_STEP), headers)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 200_000)
    response = connection.getresponse()
    assert response.status == 200
    return response


def test_clients_that_stop_reading_hold_no_worker_and_are_evicted_for_memory(small_buffer_client):
    client = small_buffer_client
    with start_download(client) as first, start_download(client) as second:
        assert client.post("/api/step", json=SMALL_STEP).status_code == 200
        assert client.post(f"{LARGE_RESPONSE_PATH}&include=dense1.b", json=LARGE_RESPONSE_STEP).status_code == 200
        assert wait_until(lambda: client.post(LARGE_RESPONSE_PATH, json=LARGE_RESPONSE_STEP).status_code == 200)
        with pytest.raises(IncompleteRead):
            first.read()
        assert second.read().endswith(b"}")


@pytest.mark.parametrize("length", [100, 4_000_000, 32_000_000])
def test_clients_that_send_only_headers_reserve_nothing(small_buffer_client, length):
    client = small_buffer_client
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(start_upload(client, length))
        assert client.post("/api/step", json=SMALL_STEP).status_code == 200
        assert client.post("/api/read", content=b"[1, 2]".ljust(3_000_000)).status_code == 200


def test_clients_that_stop_sending_are_evicted_for_memory(small_buffer_client):
    client = small_buffer_client
    with start_upload(client, 32_000_000, 31_000_000) as first, start_upload(client, 32_000_000, 31_000_000):
        assert wait_until(lambda: client.post(LARGE_RESPONSE_PATH, json=LARGE_RESPONSE_STEP).status_code == 200)
        assert first.getresponse().status == 408


def test_a_stalled_upload_times_out(short_timeout_client):
    with start_upload(short_timeout_client, 100, 50) as connection:
        response = connection.getresponse()
        assert (response.status, json.load(response)["detail"][0]["code"]) == (408, "request_timeout")


def test_a_training_stream_outlasts_request_seconds(short_timeout_client):
    client = short_timeout_client
    with client.stream("POST", "/api/train", json=LONG_TRAINING) as response:
        lines, deadline = response.iter_lines(), time.monotonic() + 2.5
        while time.monotonic() < deadline:
            assert "findings" not in json.loads(next(lines))


def test_an_operation_is_terminated_after_request_seconds(short_timeout_client):
    assert short_timeout_client.post("/api/order", json={"step": MANY_TENSOR_STEP}).status_code == 503


def test_the_environment_sets_the_limits(short_timeout_client):
    limits = short_timeout_client.get("/api/limits").json()
    assert (limits["time_steps"], limits["request_seconds"], limits["body_bytes"]) == (300, 2, 32_000_000)
    response = short_timeout_client.post(
        "/api/step", json=SMALL_STEP | {"input": [[[1]] * 301], "target": [[[0]] * 301]}
    )
    assert response.json()["detail"][0]["code"] == "limit_exceeded"
