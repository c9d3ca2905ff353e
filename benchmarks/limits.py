"""Time and memory at each limit, and just past it, with the server's address space capped (on Linux)."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import orjson
import psutil

from nablascope.app.server.limits import ServerLimits

from .support.monitor import monitor_server
from .support.networks import Request, create_dense_request, create_lenet_request, create_recurrent_request
from .support.server import start_server
from .support.table import Table, format_milliseconds

MAX_ADDRESS_SPACE_BYTES = 1_500_000_000
BURST_SIZE = 40
LIMITS = ServerLimits()


def create_random_request(layers: list[Request], x: tuple[int, ...], y: tuple[int, ...]) -> Request:
    return {"layers": layers, "input": np.random.default_rng(0).normal(size=x).round(3), "target": np.ones(y, int)}


def create_convolution_request(filters: int, kernel: int, side: int) -> Request:
    layers = [{"type": "conv2d", "filters": filters, "kernel": kernel}, {"type": "global_avg_pool"}]
    return create_random_request(layers, (1, 1, side, side), (1, filters))


def generate_requests() -> Iterator[tuple[str, Request | bytes]]:
    yield "LSTM, 500 steps, 128 units", create_recurrent_request("lstm", 500, 128)
    yield "LeNet, batch 32", create_lenet_request(32)
    yield "100 dense layers of 32", create_dense_request([32] * 101, 8)
    yield "most parameters, all sent", create_dense_request([999, LIMITS.parameters // 1000], 1)
    yield "most elements", create_wide_request()
    yield "most layers", create_dense_request([16] * (LIMITS.layers + 1), 8)
    steps = (1, LIMITS.time_steps, 4)
    yield "most steps, 10 LSTM layers", create_random_request([{"type": "lstm", "units": 4}] * 10, steps, steps)
    yield "most working memory", create_convolution_request(filters=1, kernel=41, side=136)
    yield "most arithmetic", create_convolution_request(filters=200, kernel=55, side=110)
    yield "longest attention", create_random_request([{"type": "attention", "units": 4}], (1, 1200, 4), (1, 1200, 4))
    yield "most values", create_repeated_body(b"0.5", LIMITS.body_values - 9)
    yield "most lists, empty", create_repeated_body(b"[]", LIMITS.body_lists - 9)
    yield "most lists, nested", create_repeated_body(b"[" * 500 + b"]" * 500, LIMITS.body_lists // 500 - 1)
    yield "most fields, unknown", {f"key{number}": 0 for number in range(LIMITS.body_fields)}
    yield "most values, all text", create_repeated_body(b'"ab"', LIMITS.body_values - 9)
    unknown = b",".join(b'"%d":0' % number for number in range(LIMITS.body_fields - 999))
    opening, closing = b'{"type":"residual","layers":[' * 200, b"]}" * 200
    yield "most fields, 200 layers deep", b'{"layers":[%b{"type":"flatten",%b}%b]}' % (opening, unknown, closing)
    yield "10 million empty lists", create_repeated_body(b"[]", 10_000_000)
    yield "2 million unknown fields", b"{%b}" % b",".join(b'"%d":0' % number for number in range(2_000_000))
    yield "a million units, twice", create_random_request([{"type": "dense", "units": 1_000_000}] * 2, (1, 2), (1, 1))


def create_wide_request() -> Request:
    """Return a small request with the largest response."""
    batch = LIMITS.trace_cells // 2010
    layers = [{"type": "dense", "units": 1000, "activation": "tanh"}, {"type": "dense", "units": 1}]
    return create_random_request(layers, (batch, 1), (batch, 1))


def create_repeated_body(item: bytes, count: int) -> bytes:
    return b'{"layers":[{"type":"dense","units":1}],"input":[%b]}' % ((item + b",") * count)[:-1]


def encode_request(request: Request | bytes) -> bytes:
    return request if isinstance(request, bytes) else orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def post_step(client: httpx.Client, body: bytes) -> tuple[int, int]:
    """Return the status and the size of the response."""
    with client.stream(
        "POST", "/api/step?remedies=false", content=body, headers={"Content-Type": "application/json"}
    ) as response:
        return response.status_code, sum(map(len, response.iter_raw()))


def measure_request(name: str, body: bytes, request_count: int = 1) -> list[str]:
    """Return a table row for `body`, sent `request_count` times at once to a new server."""
    with start_server() as url, httpx.Client(base_url=url, timeout=200, trust_env=False) as client:
        if psutil.LINUX:
            for process in psutil.Process().children(recursive=True):
                process.rlimit(psutil.RLIMIT_AS, (MAX_ADDRESS_SPACE_BYTES, MAX_ADDRESS_SPACE_BYTES))
        with monitor_server(url) as peak, ThreadPoolExecutor(request_count) as pool:
            start = time.perf_counter()
            statuses, sizes = zip(*pool.map(post_step, [client] * request_count, [body] * request_count), strict=True)
            seconds = time.perf_counter() - start
    status_summary = ", ".join(f"{count} × {status}" for status, count in Counter(statuses).items()).removeprefix(
        "1 × "
    )
    megabytes = f"{len(body) / 1e6:.1f} → {max(sizes) / 1e6:.1f} MB"
    return [
        name,
        status_summary,
        megabytes,
        format_milliseconds(seconds),
        f"{peak.megabytes:.0f} MB",
        format_milliseconds(peak.health_seconds),
    ]


def run() -> Iterator[Table]:
    rows = [measure_request(name, encode_request(request)) for name, request in generate_requests()]
    rows.append(
        measure_request(f"most elements, {BURST_SIZE} at once", encode_request(create_wide_request()), BURST_SIZE)
    )
    columns = ["request", "status", "body → response", "time", "peak memory", "slowest /healthz"]
    yield Table(
        "At the limits",
        columns,
        rows,
        f"Each process is capped at {MAX_ADDRESS_SPACE_BYTES / 1e9} GB of address space.",
    )
