"""The baseline: the same step in PyTorch eager, returning the same arrays by the same addresses.

It is written to be fast: functional calls with no modules, one product for all gates and for all steps' inputs,
one call to autograd for every derivative, a fused update, and a second pass in inference mode.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .networks import Request

Tensors = dict[str, Tensor]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda z: z,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "softmax": lambda z: z.softmax(-1),
}

torch.set_num_threads(1)


class TensorRecorder:
    def __init__(self) -> None:
        self.tensors: Tensors = {}
        self.tensors_by_time_step: dict[tuple[str, ...], list[Tensor]] = {}
        """Each step's tensor, under the names of the parts concatenated in it."""


def run_step(request: Request) -> dict[str, Any]:
    def to_tensor(data: object) -> Tensor:
        return torch.as_tensor(data, dtype=torch.float64)

    x, y = to_tensor(request["input"]).requires_grad_(), to_tensor(request["target"])
    params = {name: to_tensor(value).requires_grad_() for name, value in request["params"].items()}
    recorder = TensorRecorder()
    loss = _run_forward(request, params, x, y, recorder)
    steps = [each for tensors in recorder.tensors_by_time_step.values() for each in tensors]
    # A fused cross entropy never reads the softmax, so its δ is left out.
    derivatives = iter(
        torch.autograd.grad(loss, [*params.values(), *recorder.tensors.values(), *steps], allow_unused=True)
    )
    with torch.inference_mode():
        grads = [next(derivatives) for _ in params]
        updated_values = torch._foreach_add(list(params.values()), grads, alpha=-request["optimizer"]["lr"])
        updated = dict(zip(params, updated_values, strict=True))
        results = {"loss": loss, "loss_after": _run_forward(request, updated, x, y, TensorRecorder())}
        for name, grad in zip(params, grads, strict=True):
            results |= {f"{name}.value": params[name], f"{name}.grad": grad, f"{name}.updated": updated[name]}
        for name, value in recorder.tensors.items():
            results |= {f"{name}.value": value, f"{name}.delta": next(derivatives)}
        for names, values in recorder.tensors_by_time_step.items():
            for kind, tensors in (("value", values), ("delta", [next(derivatives) for _ in values])):
                parts = torch.stack(tensors, 1).chunk(len(names), -1)
                results |= {f"{name}.{kind}": part for name, part in zip(names, parts, strict=True)}
    return {address: each.numpy(force=True) for address, each in results.items() if each is not None}


def _run_forward(request: Request, params: Tensors, x: Tensor, y: Tensor, recorder: TensorRecorder) -> Tensor:
    recorder.tensors["input.a"] = z = x
    counts: Counter[str] = Counter()
    for layer in request["layers"]:
        kind = layer["type"]
        counts[kind] += 1
        name = f"{kind}{counts[kind]}"
        if kind in ("dense", "conv2d"):
            W, b = params[f"{name}.W"], params[f"{name}.b"]
            z = (
                functional.linear(x, W, b)
                if kind == "dense"
                else functional.conv2d(x, W, b, 1, layer.get("padding", 0))
            )
            recorder.tensors[f"{name}.z"] = z
            x = ACTIVATIONS[layer.get("activation", "linear")](z)
        elif kind == "max_pool":
            x = functional.max_pool2d(x, layer["size"])
        elif kind == "flatten":
            x = x.flatten(1)
        else:
            x = _run_recurrent_layer(kind, name, params, x, recorder)
        recorder.tensors[f"{name}.a"] = x
    if request["loss"]["type"] == "cross_entropy":
        return functional.cross_entropy(z, y.long())
    return functional.mse_loss(x, y, reduction="sum") * (0.5 * y.shape[-1] / y.numel())


def _run_recurrent_layer(kind: str, name: str, params: Tensors, x: Tensor, recorder: TensorRecorder) -> Tensor:
    """A loop, since nn.RNN, nn.GRU and nn.LSTM expose neither their gates nor each time step's δ."""
    gates, cell, tensor_names = _CELLS[kind]
    W_x, W_h = (torch.cat([params[f"{name}.{family}{gate}"] for gate in gates]) for family in ("W_x", "W_h"))
    b = torch.cat([params[f"{name}.b_{gate}".rstrip("_")] for gate in gates])
    units = W_h.shape[1]
    states = [x.new_zeros(len(x), units).requires_grad_(x.requires_grad) for _ in range(1 + (kind == "lstm"))]
    recorder.tensors |= zip((f"{name}.h0", f"{name}.c0"), states, strict=False)
    W = W_h.T.split(2 * units, 1) if kind == "gru" else (W_h.T,)
    steps = []
    for input_projection in functional.linear(x, W_x, b).unbind(1):
        steps.append(cell(input_projection, *W, *states))
        states = list(steps[-1][: len(states)])
    for parts, tensors in zip(tensor_names, zip(*steps, strict=True), strict=True):
        recorder.tensors_by_time_step[tuple(f"{name}.{part}" for part in parts.split())] = list(tensors)
    return torch.stack([tensors[0] for tensors in steps], 1)


def _run_rnn_cell(input_projection: Tensor, W_h: Tensor, h: Tensor) -> tuple[Tensor, ...]:
    z = torch.addmm(input_projection, h, W_h)
    return z.tanh(), z


def _run_gru_cell(input_projection: Tensor, W_gates: Tensor, W_hg: Tensor, h: Tensor) -> tuple[Tensor, ...]:
    gate_projection, candidate_projection = input_projection.split(W_gates.shape[1], 1)
    z_gates = torch.addmm(gate_projection, h, W_gates)
    gates = z_gates.sigmoid()
    r, u = gates.chunk(2, 1)
    z_g = torch.addmm(candidate_projection, r * h, W_hg)
    g = z_g.tanh()
    return torch.lerp(g, h, u), z_gates, gates, z_g, g


def _run_lstm_cell(input_projection: Tensor, W_h: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    z = torch.addmm(input_projection, h, W_h)
    z_gates, z_g = z.split(3 * h.shape[1], 1)
    gates, g = z_gates.sigmoid(), z_g.tanh()
    i, f, o = gates.chunk(3, 1)
    c = torch.addcmul(f * c, i, g)
    return o * c.tanh(), c, z, gates, g


_CELLS: dict[str, tuple[list[str], Callable[..., tuple[Tensor, ...]], list[str]]] = {
    "rnn": ([""], _run_rnn_cell, ["h", "z"]),
    "gru": (list("rug"), _run_gru_cell, ["h", "z_r z_u", "r u", "z_g", "g"]),
    "lstm": (list("ifog"), _run_lstm_cell, ["h", "c", "z_i z_f z_o z_g", "i f o", "g"]),
}
