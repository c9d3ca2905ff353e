"""The networks that are timed, as requests with NumPy arrays for data and parameters."""

from typing import Any

import numpy as np

from nablascope.engine import run

Request = dict[str, Any]


def create_dense_request(widths: list[int], batch: int) -> Request:
    layers = [{"type": "dense", "units": width, "activation": "tanh"} for width in widths[1:-1]]
    return _create_request([*layers, {"type": "dense", "units": widths[-1]}], (batch, widths[0]), (batch, widths[-1]))


def create_lenet_request(batch: int) -> Request:
    pool = {"type": "max_pool", "size": 2}
    layers: list[Request] = [
        {"type": "conv2d", "filters": 6, "kernel": 5, "padding": 2, "activation": "relu"},
        pool,
        {"type": "conv2d", "filters": 16, "kernel": 5, "activation": "relu"},
        pool,
        {"type": "flatten"},
        {"type": "dense", "units": 120, "activation": "relu"},
        {"type": "dense", "units": 84, "activation": "relu"},
        {"type": "dense", "units": 10, "activation": "softmax"},
    ]
    return _create_request(layers, (batch, 1, 28, 28), None)


def create_recurrent_request(kind: str, steps: int, units: int, batch: int = 1) -> Request:
    layers = [{"type": kind, "units": units}, {"type": "dense", "units": 4}]
    return _create_request(layers, (batch, steps, 8), (batch, steps, 4))


def _create_request(
    layers: list[Request], input_shape: tuple[int, ...], target_shape: tuple[int, ...] | None
) -> Request:
    """Without `y`, the target is one of ten classes."""
    generator = np.random.default_rng(0)
    request = {
        "layers": layers,
        "input": generator.normal(size=input_shape),
        "target": generator.normal(size=target_shape) if target_shape else generator.integers(10, size=input_shape[0]),
        "loss": {"type": "half_squared_error" if target_shape else "cross_entropy"},
        "optimizer": {"lr": 0.01},
    }
    trace = run(request)
    return request | {"params": {name: trace[f"{name}.value"].copy() for name in trace.plan.parameters}}
