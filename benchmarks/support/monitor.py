"""A server's memory and /healthz latency, sampled in the background."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import psutil


@dataclass
class PeakUsage:
    megabytes: float = 0
    """Of the server and its workers together. On Linux, pages that they share count once."""
    health_seconds: float = 0


def measure_memory(process: psutil.Process) -> int:
    """Return the proportional or resident set size of `process` in bytes, or 0 if it has exited."""
    with suppress(psutil.NoSuchProcess):
        return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return 0


@contextmanager
def monitor_server(url: str) -> Iterator[PeakUsage]:
    """Yield the peak usage of the server at `url`, which must be the only child of this process."""
    peak, done = PeakUsage(), threading.Event()
    (server,) = psutil.Process().children()

    def sample_usage() -> None:
        with httpx.Client(trust_env=False, timeout=60) as client:
            while True:
                start = time.perf_counter()
                client.get(f"{url}/healthz").raise_for_status()
                peak.health_seconds = max(peak.health_seconds, time.perf_counter() - start)
                memory_bytes = sum(map(measure_memory, (server, *server.children(recursive=True))))
                peak.megabytes = max(peak.megabytes, memory_bytes / 1e6)
                if done.wait(0.2):
                    return

    sampler = threading.Thread(target=sample_usage)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()
