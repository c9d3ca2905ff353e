"""`/api/step` against the PyTorch step behind a plain FastAPI route, and `/api/explain` on large networks."""

from collections.abc import Iterator
from functools import partial

import httpx
import numpy as np
import orjson
from numpy.testing import assert_allclose

from .support.networks import create_dense_request, create_lenet_request, create_recurrent_request
from .support.server import post_json, serialize_json, start_server
from .support.table import Table, format_milliseconds, format_ratio
from .support.timing import measure_minimum_times

BASELINE_ARGUMENTS = ("benchmarks.support.eager_app",)


def count_matching_elements(response_body: bytes, baseline_body: bytes) -> int:
    response, baseline = orjson.loads(response_body), orjson.loads(baseline_body)
    tensors = response["activations"] | response["parameters"]
    for address, expected in baseline.items():
        name, _, kind = address.rpartition(".")
        assert_allclose((tensors[name] if name else response)[kind], expected, rtol=1e-8, atol=1e-11, err_msg=address)
    return sum(map(np.size, baseline.values()))


def measure_step(client: httpx.Client, baseline_client: httpx.Client) -> Table:
    rows = []
    for name, request in {
        "dense, 20 layers of 32, batch 8": create_dense_request([32] * 21, 8),
        "LeNet, batch 1": create_lenet_request(1),
        "LeNet, batch 16": create_lenet_request(16),
        "LSTM, 50 steps, 32 units": create_recurrent_request("lstm", 50, 32),
        "LSTM, 200 steps, 64 units": create_recurrent_request("lstm", 200, 64),
    }.items():
        body = serialize_json(request)
        jobs = [
            partial(post_json, client, path, body)
            for path in ("/api/step?remedies=false", "/api/step?remedies=false&encoding=base64")
        ]
        jobs += [partial(post_json, baseline_client, path, body) for path in ("/plain", "/typed")]
        numbers = count_matching_elements(jobs[0](), jobs[3]())
        text, binary, *baseline_times = measure_minimum_times(*jobs)
        rows.append(
            [
                name,
                f"{numbers:,}",
                format_milliseconds(text),
                format_milliseconds(binary),
                *(f"{format_milliseconds(t)} ({format_ratio(t / text)})" for t in baseline_times),
            ]
        )
    columns = ["network", "numbers", "/api/step", "with base64", "PyTorch, plain route", "PyTorch, typed route"]
    return Table("One step over HTTP", columns, rows)


def measure_explain(client: httpx.Client) -> Table:
    rows = []
    for name, request, cell in [
        ("dense 4-8-3, batch 4", create_dense_request([4, 8, 3], 4), "dense1.z.delta[0,0]"),
        ("dense, 100 layers of 32, batch 8", create_dense_request([32] * 101, 8), "dense1.z.delta[0,0]"),
        ("LeNet, batch 1", create_lenet_request(1), "conv2d1.W.grad[0,0,2,2]"),
        ("LeNet, batch 32", create_lenet_request(32), "conv2d1.W.grad[0,0,2,2]"),
        ("LSTM, 50 steps, 32 units", create_recurrent_request("lstm", 50, 32), "lstm1.h.delta[0,25,0]"),
        ("LSTM, 500 steps, 128 units", create_recurrent_request("lstm", 500, 128), "lstm1.W_hf.grad[0,0]"),
    ]:
        body = serialize_json({"step": request | {"params": {}}, "cell": cell})
        rows.append(
            [
                name,
                f"`{cell}`",
                format_milliseconds(
                    *measure_minimum_times(partial(post_json, client, "/api/explain", body), seconds=1)
                ),
            ]
        )
    return Table("One explanation over HTTP, with its finite difference", ["network", "cell", "time"], rows)


def run() -> Iterator[Table]:
    # Uncompressed, like the baseline's responses.
    create_client = partial(httpx.Client, timeout=120, trust_env=False, headers={"Accept-Encoding": "identity"})
    with start_server() as url, create_client(base_url=url) as server_client:
        with start_server(BASELINE_ARGUMENTS) as baseline_url, create_client(base_url=baseline_url) as baseline_client:
            yield measure_step(server_client, baseline_client)
        yield measure_explain(server_client)
