"""A class on one server: clients edit lessons once a second while others train."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import httpx
import orjson

from .support.monitor import monitor_server
from .support.networks import Request
from .support.server import start_server
from .support.table import Table, format_milliseconds

DURATION_SECONDS = 30
EDIT_PATH = "/api/step?encoding=base64&remedies=false"
HIDDEN_LAYER = {"type": "dense", "units": 16, "activation": "tanh"}
TRAINING_REQUEST = {
    "step": {
        "layers": [HIDDEN_LAYER, HIDDEN_LAYER, {"type": "dense", "units": 2, "activation": "softmax"}],
        "data": {"task": "spirals"},
        "loss": {"type": "cross_entropy"},
        "optimizer": {"type": "adam"},
    },
    "steps": 10_000,
}


class RunResult(NamedTuple):
    first_line_seconds: float
    line_count: int
    is_success: bool


def open_connection(url: str) -> closing[HTTPConnection]:
    """Use the standard client, since httpx would take more of the shared cores than the server does."""
    return closing(HTTPConnection(url.removeprefix("http://"), timeout=180))


def send_request(connection: HTTPConnection, path: str, request: Request) -> None:
    connection.request("POST", path, orjson.dumps(request), {"Content-Type": "application/json"})


def run_editor(url: str, step: Request, start: float) -> list[float | None]:
    """Edit once a second from time `start`. Return each latency, or None for an error.

    A latency counts from when the edit was due, so that a late response cannot hide the next edit's wait.
    """
    latencies: list[float | None] = []
    with open_connection(url) as connection:
        for second in range(DURATION_SECONDS):
            due_time = start + second
            time.sleep(max(0, due_time - time.perf_counter()))
            try:
                send_request(connection, EDIT_PATH, step | {"seed": second})
                response = connection.getresponse()
                response.read()
                latencies.append(time.perf_counter() - due_time if response.status == HTTPStatus.OK else None)
            except OSError, HTTPException:
                connection.close()
                latencies.append(None)
    return latencies


def run_training(url: str, start: float) -> RunResult:
    """Request TRAINING_REQUEST at time `start`, and read its stream for at most DURATION_SECONDS."""
    with open_connection(url) as connection:
        time.sleep(max(0, start - time.perf_counter()))
        send_request(connection, "/api/train", TRAINING_REQUEST)
        response = connection.getresponse()
        response.readline()
        first_line_seconds = time.perf_counter() - start
        line_count = 1
        while time.perf_counter() < start + DURATION_SECONDS and (chunk := response.read1()):
            line_count += chunk.count(b"\n")
    return RunResult(first_line_seconds, line_count, response.status == HTTPStatus.OK)


def measure_class(editor_count: int, run_count: int) -> list[object]:
    """Return a table row for `run_count` simultaneous runs on a new server, with `editor_count` clients editing."""
    with start_server() as url, monitor_server(url) as peak, ThreadPoolExecutor(editor_count + run_count) as executor:
        steps = [lesson["step"] for lesson in httpx.get(f"{url}/api/examples", trust_env=False).json()]
        start = time.perf_counter() + 0.5
        runs = [executor.submit(run_training, url, start) for _ in range(run_count)]
        editors = [
            executor.submit(run_editor, url, steps[index % len(steps)], start + index / editor_count)
            for index in range(editor_count)
        ]
        edits = [latency for editor in editors for latency in editor.result()]
    results, latencies = [run.result() for run in runs], [latency for latency in edits if latency is not None]
    times = (
        max(result.first_line_seconds for result in results),
        statistics.median(latencies),
        statistics.quantiles(latencies, n=20)[-1],
    )
    error_count = edits.count(None) + sum(not result.is_success for result in results)
    line_counts = [result.line_count for result in results]
    line_range = f"{min(line_counts):,}–{max(line_counts):,}"
    name = f"{run_count} runs, {editor_count} editors"
    return [name, len(edits), error_count, line_range, *map(format_milliseconds, times), f"{peak.megabytes:.0f} MB"]


def run() -> Iterator[Table]:
    columns = ["clients", "edits", "errors", "lines per run", "slowest first line", "median edit", "95th percentile"]
    rows = [measure_class(editor_count=30, run_count=30), measure_class(editor_count=100, run_count=8)]
    note = f"The runs have {TRAINING_REQUEST['steps']:,} steps, start together, and are read for {DURATION_SECONDS} s."
    yield Table("A class on one server", [*columns, "peak memory"], rows, note)
