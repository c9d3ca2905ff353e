"""`/api/flow` on a 200-step, 32-unit LSTM with a loss at every step, against one PyTorch backward pass a step."""

from collections.abc import Iterator

import httpx
import numpy as np
import orjson
import torch
from numpy.testing import assert_allclose

from nablascope.engine.common.shapes import Array

from .support.monitor import monitor_server
from .support.networks import Request, create_recurrent_request
from .support.server import post_json, serialize_json, start_server
from .support.table import Table, format_milliseconds, format_ratio
from .support.timing import measure_minimum_times

TIME_STEP_COUNT, UNIT_COUNT = 200, 32


def compute_pytorch_flow(request: Request) -> Array:
    """Use `nn.LSTM`, the fastest form. It exposes only the input's δ, so both implementations compute that."""
    params = {name: torch.as_tensor(value) for name, value in request["params"].items()}
    x, y = torch.as_tensor(request["input"][0]).requires_grad_(), torch.as_tensor(request["target"][0])
    lstm = torch.nn.LSTM(x.shape[1], UNIT_COUNT, dtype=torch.float64).requires_grad_(False)
    for pytorch_name, engine_name in (("weight_ih_l0", "W_x"), ("weight_hh_l0", "W_h"), ("bias_ih_l0", "b_")):
        getattr(lstm, pytorch_name).copy_(torch.cat([params[f"lstm1.{engine_name}{gate}"] for gate in "ifgo"]))
    lstm.bias_hh_l0.zero_()
    output = torch.nn.functional.linear(lstm(x)[0], params["dense1.W"], params["dense1.b"])
    terms = 0.5 * (output - y).square().sum(1) / TIME_STEP_COUNT
    return np.array([torch.autograd.grad(term, x, retain_graph=True)[0].norm(dim=1).numpy() for term in terms])


def run() -> Iterator[Table]:
    torch.set_num_threads(1)
    request = create_recurrent_request("lstm", TIME_STEP_COUNT, UNIT_COUNT)
    with (
        start_server() as url,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
        monitor_server(url) as peak,
    ):

        def call_api(path: str, **fields: object) -> bytes:
            return post_json(client, path, serialize_json({"step": request, **fields}))

        assert_allclose(
            orjson.loads(call_api("/api/flow", tensor="input.a"))["norms"], compute_pytorch_flow(request), rtol=1e-8
        )
        flow_seconds, pytorch_seconds, jacobian_seconds = measure_minimum_times(
            lambda: call_api("/api/flow", tensor="input.a"),
            lambda: compute_pytorch_flow(request),
            lambda: call_api("/api/jacobian", layer="lstm1", matrices=False),
        )
    columns = ["/api/flow, over HTTP", "PyTorch", "speed-up", "server's peak memory", "/api/jacobian"]
    row = [
        format_milliseconds(flow_seconds),
        format_milliseconds(pytorch_seconds),
        format_ratio(pytorch_seconds / flow_seconds),
        f"{peak.megabytes:.0f} MB",
        format_milliseconds(jacobian_seconds),
    ]
    yield Table(f"Gradient flow in an LSTM of {UNIT_COUNT} units and {TIME_STEP_COUNT} steps", columns, [row])
