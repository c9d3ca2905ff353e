"""Generates a standalone PyTorch script with the same loss, gradients and update as a trace."""

from collections.abc import Iterator

import numpy as np

from ....engine.common.shapes import TOKENS
from ....engine.execution.prepared_step import ignore_float_errors
from ....engine.execution.trace import Trace
from ....engine.layers.normalization import Normalization
from .builder import ScriptBuilder, Variables, format_array, is_ragged, trim_padding
from .helpers import HELPER_SOURCES
from .layers import write_chain
from .update import format_dict, write_update

SCRIPT_HEADER = '''"""One training step, exported from Nablascope. It needs only PyTorch."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_dtype(torch.float64)'''

LOAD_FUNCTION = """def load_weights(values):
    with torch.no_grad():
        for name, value in values.items():
            parameter, rows = parameter_slices[name]
            parameter[rows] = torch.tensor(value)"""

# Each loss, summed over all elements of the output a (for a cross-entropy, the logits) and the target y.
_LOSS_SUMS = {
    "half_squared_error": '0.5 * F.mse_loss(a, y, reduction="sum")',
    "mse": 'F.mse_loss(a, y, reduction="sum")',
    "upstream": "(y * a).sum()",
    "cross_entropy": 'F.cross_entropy(a, y, reduction="sum")',
    "binary_cross_entropy": 'F.binary_cross_entropy_with_logits(a, y, reduction="sum")',
}

_MAX_NORM_INPUT = 1e9
"""Above this magnitude, PyTorch's normalization modules can lose precision, and eventually overflow."""


def generate_script(trace: Trace) -> str:
    """Return Python source that rebuilds the network of `trace` in PyTorch, and prints its loss and gradients."""
    plan, last = trace.plan, trace.plan.layers[-1]
    builder = ScriptBuilder(trace, last if last.entropy else None)
    if _has_large_norm_input(trace):
        builder.add_helpers("RescaledNorm")
    data = dict(_format_data(trace))
    for name in data:
        builder.reserve_identifier(name)
    write_chain(builder, plan.layers, Variables("x", "lengths" if "lengths" in data else None))
    arguments = ", ".join(name for name in data if not name.startswith("target"))
    loss, step = _format_loss(builder), "\n".join(_format_step(builder, f"model({arguments})"))  # Both may add helpers.
    sections = [
        SCRIPT_HEADER,
        *(code.strip() for name, code in HELPER_SOURCES.items() if name in builder.helper_names),
        _format_network(builder, arguments),
        loss,
        "\n".join([*(f"{name} = {code}" for name, code in data.items()), *builder.constant_lines]),
        *(_format_weights(builder) if plan.parameters else ["model = Network()"]),
        step,
    ]
    return "\n\n\n".join(sections) + "\n"


def _has_large_norm_input(trace: Trace) -> bool:
    """Return whether a normalization layer's input exceeds `_MAX_NORM_INPUT`, before or after the update."""
    names = [node.x.name for node in trace.plan.nodes.values() if isinstance(node.layer, Normalization)]
    if not names:
        return False
    with ignore_float_errors():
        tapes = trace.tape, trace.prepared_step.forward(trace.update.params).tape
    return any(np.abs(tape.values[name]).max() > _MAX_NORM_INPUT for tape in tapes for name in names)


def _format_data(trace: Trace) -> Iterator[tuple[str, str]]:
    prepared_step, plan = trace.prepared_step, trace.plan
    for name, lengths, array, shape in (
        ("x", "lengths", prepared_step.x, plan.input.shape),
        ("decoder_input", "decoder_lengths", prepared_step.decoder_input, plan.decoder_shape),
        ("target", "target_lengths", prepared_step.y, plan.output.shape),
    ):
        if array is None or shape is None:
            continue
        array, has_token_ids = trim_padding(array, shape), shape.axes == TOKENS
        grad_argument = "" if has_token_ids or name == "target" else ", requires_grad=True"
        numbers = format_array(array.astype(np.int64) if has_token_ids else array)
        yield name, f"torch.tensor({numbers}{grad_argument})  # ({', '.join(shape.axes)})"
        if is_ragged(shape):
            yield lengths, f"torch.tensor({list(shape.lengths)})"


def _format_network(builder: ScriptBuilder, arguments: str) -> str:
    result = "return x  # logits: the loss applies the last activation" if builder.logits_node else "return x"
    lines = ["class Network(nn.Module):", "    def __init__(self):"]
    lines += [f"        {line}" for line in ["super().__init__()", *builder.module_lines]]
    lines += ["", f"    def forward(self, {arguments}):"]
    lines += [f"        {line}" for line in [*builder.forward_lines, result]]
    return "\n".join(lines)


def _format_loss(builder: ScriptBuilder) -> str:
    objective, loss = builder.trace.prepared_step.objective, builder.trace.prepared_step.request.loss
    shape, lines = objective.output.shape, ["def compute_loss(a, y):"]
    if loss.only_step is not None:
        sample_index = f"target_lengths > {loss.only_step}" if is_ragged(shape) else ":"
        index = f"[{sample_index}, {loss.only_step}]"
        lines.append(f"a, y = a{index}, y{index}  # only_step")
    elif is_ragged(shape):
        lines += [
            f"valid_mask = {builder.add_helpers('get_valid_mask')}(a, target_lengths)",
            "a, y = a[valid_mask], y[valid_mask]",
        ]
    elif shape.lengths and loss.type == "cross_entropy":
        lines.append("a, y = a.flatten(0, 1), y.flatten(0, 1)")
    counts = {"time steps" if shape.lengths else "samples": objective.reduction_count, "outputs": objective.unit_count}
    counts = {name: count for name, count in counts.items() if count > 1}
    total = _LOSS_SUMS[loss.type]
    divisions = "".join(f" / {count}" for count in counts.values())
    lines.append(f"return {total}{divisions}" + (f"  # the mean over {' and '.join(counts)}" if counts else ""))
    return "\n    ".join(lines)


def _format_weights(builder: ScriptBuilder) -> Iterator[str]:
    parameters = builder.trace.plan.parameters
    yield format_dict("weights", {name: builder.trace[tensor.value.address] for name, tensor in parameters.items()})
    lines = ["model = Network()", "# For each key of weights, the PyTorch parameter and the rows that store it."]
    lines.append("parameter_slices = {")
    for name in parameters:
        torch_name, rows = builder.parameter_slices[name]
        lines.append(f"    {name!r}: (model.{torch_name}, {f'slice({rows.start}, {rows.stop})' if rows else '...'}),")
    yield "\n".join([*lines, "}"])
    yield LOAD_FUNCTION


def _format_step(builder: ScriptBuilder, output: str) -> Iterator[str]:
    trace = builder.trace
    if builder.redundant_biases:
        yield "# PyTorch's recurrent modules add bias_ih and bias_hh. The redundant bias_hh is set to 0."
        yield from (f"nn.init.zeros_(model.{name})" for name, _ in builder.redundant_biases)
    if trace.plan.parameters:
        yield "load_weights(weights)\n"
    yield f"loss = compute_loss({output}, target)\nloss.backward()"
    yield f'print("loss", loss.item(), "(Nablascope: {trace.loss})")'
    if not trace.plan.parameters:
        yield 'print("input.a.delta", x.grad, sep="\\n")'
        return
    yield "gradients = {name: parameter.grad[rows].clone() for name, (parameter, rows) in parameter_slices.items()}"
    yield 'for name, gradient in gradients.items():\n    print(name + ".grad", gradient, sep="\\n")\n'
    yield from write_update(builder)
    yield f"loss_after = compute_loss({output}, target)"
    yield f'print("loss after the step", loss_after.item(), "(Nablascope: {trace.loss_after})")'
