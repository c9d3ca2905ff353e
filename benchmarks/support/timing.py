"""Timing that is robust to other load on the machine."""

import math
import time
from collections.abc import Callable

ROUND_SECONDS = 0.02


def measure_minimum_times(
    *jobs: Callable[[], object], seconds: float = 2.0, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Return each job's minimum time. The jobs alternate in short rounds, so that all see the same noise."""
    minimum_times, round_count = [math.inf] * len(jobs), 0
    end = time.perf_counter() + seconds
    while round_count < 3 or time.perf_counter() < end:
        round_count += 1
        for index, job in enumerate(jobs):
            round_end, call_count = time.perf_counter() + ROUND_SECONDS, 0
            while time.perf_counter() < round_end or call_count < 2:
                start = clock()
                job()
                minimum_times[index], call_count = min(minimum_times[index], clock() - start), call_count + 1
    return minimum_times
