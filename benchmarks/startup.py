"""From the start of the `nablascope` command to the first response from a worker."""

import statistics
import time
from collections.abc import Iterator

from .support.server import start_server
from .support.table import Table, format_milliseconds


def measure_startup_seconds() -> float:
    start = time.perf_counter()
    with start_server():
        return time.perf_counter() - start


def run() -> Iterator[Table]:
    times = [measure_startup_seconds() for _ in range(7)]
    yield Table(
        "Start to the first computed response",
        ["median", "fastest"],
        [[format_milliseconds(statistics.median(times)), format_milliseconds(min(times))]],
    )
