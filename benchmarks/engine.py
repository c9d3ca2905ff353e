"""`engine.run` against PyTorch eager, in float64 on one thread each."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from time import process_time

from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from nablascope import engine

from .support import eager
from .support.networks import Request, create_dense_request, create_lenet_request, create_recurrent_request
from .support.table import Table, format_milliseconds, format_ratio
from .support.timing import measure_minimum_times


def create_networks() -> dict[str, Request]:
    return {
        "dense 4-8-3, batch 4": create_dense_request([4, 8, 3], 4),
        "dense, 20 layers of 32, batch 8": create_dense_request([32] * 21, 8),
        "LeNet, batch 1": create_lenet_request(1),
        "LeNet, batch 16": create_lenet_request(16),
        **{
            f"{kind.upper()}, 50 steps, 32 units": create_recurrent_request(kind, 50, 32)
            for kind in ("rnn", "gru", "lstm")
        },
        "LSTM, 50 steps, 32 units, batch 16": create_recurrent_request("lstm", 50, 32, batch=16),
    }


def check_agreement(request: Request) -> None:
    trace, expected = engine.run(request), eager.run_step(request)
    actual = {address: trace[address] for address in trace} | {"loss": trace.loss, "loss_after": trace.loss_after}
    omitted_addresses = {"loss.target.value", "loss.terms.value", trace.plan.output.delta.address}
    assert actual.keys() - expected.keys() <= omitted_addresses
    for address, array in expected.items():
        assert_allclose(actual[address], array, rtol=1e-8, atol=1e-11, err_msg=address)


def run_uncached(request: Request) -> None:
    engine.run(request, engine.ExecutionContext())


def run() -> Iterator[Table]:
    rows, speedups = [], []
    with threadpool_limits(1):
        for name, request in create_networks().items():
            check_agreement(request)
            jobs = (partial(job, request) for job in (engine.run, run_uncached, eager.run_step))
            engine_seconds, uncached_seconds, pytorch_seconds = measure_minimum_times(
                *jobs, clock=process_time, seconds=3
            )
            speedups.append((pytorch_seconds / engine_seconds, pytorch_seconds / uncached_seconds))
            rows.append(
                [
                    name,
                    format_milliseconds(engine_seconds),
                    format_milliseconds(pytorch_seconds),
                    *map(format_ratio, speedups[-1]),
                ]
            )
    rows.append(
        ["geometric mean", "", "", *(format_ratio(geometric_mean(each)) for each in zip(*speedups, strict=True))]
    )
    yield Table("One step in Python", ["network", "engine.run", "PyTorch", "speed-up", "on a first run"], rows)
