"""What ten times the steps, layers or batch costs `engine.run`, in time and in memory."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from time import process_time

from threadpoolctl import threadpool_limits

from nablascope import engine

from .support.networks import Request, create_dense_request, create_lenet_request, create_recurrent_request
from .support.table import Table, format_milliseconds, format_ratio
from .support.timing import measure_minimum_times

SCALING_CASES: dict[str, tuple[int, Callable[[int], Request]]] = {
    "LSTM of 64 units, steps": (50, lambda steps: create_recurrent_request("lstm", steps, 64)),
    "LSTM of 32 units and 50 steps, batch": (10, lambda batch: create_recurrent_request("lstm", 50, 32, batch)),
    "dense of 32 units, layers": (30, lambda layers: create_dense_request([32] * (layers + 1), 8)),
    "dense 64-64-10, batch": (500, lambda batch: create_dense_request([64, 64, 10], batch)),
    "LeNet, batch": (6, create_lenet_request),
}


def measure_peak_bytes(request: Request) -> int:
    tracemalloc.start()
    try:
        engine.run(request)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run() -> Iterator[Table]:
    rows = []
    with threadpool_limits(1):
        for name, (size, network) in SCALING_CASES.items():
            requests = network(size), network(10 * size)
            small_seconds, large_seconds = measure_minimum_times(
                *(partial(engine.run, request) for request in requests), seconds=1, clock=process_time
            )
            small_bytes, large_bytes = map(measure_peak_bytes, requests)
            times, memory = (
                f"{format_milliseconds(small_seconds)} → {format_milliseconds(large_seconds)}",
                f"{small_bytes / 1e6:.1f} → {large_bytes / 1e6:.1f} MB",
            )
            rows.append(
                [
                    f"{name} {size} → {10 * size}",
                    times,
                    format_ratio(large_seconds / small_seconds),
                    memory,
                    format_ratio(large_bytes / small_bytes),
                ]
            )
    yield Table("Ten times the size", ["network", "time", "growth", "peak memory", "growth"], rows)
