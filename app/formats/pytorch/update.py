"""PyTorch code for the optimizer step."""

import math
from collections.abc import Iterator, Mapping

from ....engine.common.norms import compute_norm
from ....engine.common.shapes import Array
from .builder import ScriptBuilder, format_array, format_call


def format_dict(name: str, arrays: Mapping[str, Array]) -> str:
    """Return the code that assigns `arrays`, as a dict of list literals, to the variable `name`."""
    entries = "".join(f"    {key!r}: {format_array(array, '    ')},\n" for key, array in arrays.items())
    return f"{name} = {{\n{entries}}}" if entries else f"{name} = {{}}"


def write_update(builder: ScriptBuilder) -> Iterator[str]:
    """Yield the lines that clip the gradients, restore the optimizer state and update the parameters."""
    updater = builder.trace.prepared_step.updater
    optimizer = updater.optimizer
    if builder.redundant_biases:
        yield "# Updating bias_hh too would double the update of bias_ih + bias_hh, so it stays 0."
        for name, rows in builder.redundant_biases:
            yield f"model.{name}.grad[{f'{rows.start}:{rows.stop}' if rows else ':'}] = 0"
    if updater.frozen:
        yield f"frozen = {sorted(updater.frozen)!r}"
        yield "for name in frozen:\n    parameter, rows = parameter_slices[name]\n    parameter.grad[rows] = 0"
    if optimizer.clip_norm and not _is_squared_norm_representable(builder):
        grads = "[parameter.grad for parameter in model.parameters()]"
        yield format_call(builder.add_helpers("clip_rescaled_norm"), grads, optimizer.clip_norm)
    elif optimizer.clip_norm:
        yield "# Like nn.utils.clip_grad_norm_, which would add 1e-6 to the norm."
        yield "norm = torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm()"
        yield f"for parameter in model.parameters():\n    parameter.grad *= ({optimizer.clip_norm} / norm).clamp(max=1)"
    if optimizer.clip_value:
        yield f"nn.utils.clip_grad_value_(model.parameters(), {optimizer.clip_value})"
    options = {"momentum": (optimizer.momentum, 0), "weight_decay": (optimizer.weight_decay, 0)}
    optimizer_class = "torch.optim.Adam" if updater.is_adam else "torch.optim.SGD"
    states = builder.trace.optimizer_state, builder.trace.update.state
    if any(v.min() < 0 for state in states for v in state.v.values()):  # An overflowed v is stored as -sqrt(v).
        optimizer_class = builder.add_helpers("HypotAdam")
    yield "optimizer = " + format_call(
        optimizer_class, "model.parameters()", f"lr={optimizer.learning_rate}", **options
    )
    yield from _format_optimizer_state(builder)
    yield "optimizer.step()"
    if updater.frozen:
        yield "load_weights({name: weights[name] for name in frozen})  # Reverts weight decay and momentum."


def _is_squared_norm_representable(builder: ScriptBuilder) -> bool:
    """Return whether ‖g‖² of the trained parameters, and the clipping factor, are within the range of float64."""
    trace = builder.trace
    frozen = trace.prepared_step.updater.frozen
    total_norm = math.hypot(*(compute_norm(grad) for name, grad in trace.tape.grads.items() if name not in frozen))
    return (total_norm == 0 or 1e-150 < total_norm < 1e150) and not trace.update.clip_scale.exponent


def _format_optimizer_state(builder: ScriptBuilder) -> Iterator[str]:
    state, is_adam = builder.trace.optimizer_state, builder.trace.prepared_step.updater.is_adam
    if not (state.m or (is_adam and (state.v or state.steps))):
        return
    yield "\n# The optimizer state from earlier steps."
    moments = {"exp_avg": state.m, "exp_avg_sq": state.v} if is_adam else {"momentum_buffer": state.m}
    yield from (format_dict(key, arrays) for key, arrays in moments.items())
    yield "for parameter in model.parameters():"
    if is_adam:
        yield f'    optimizer.state[parameter]["step"] = torch.tensor({float(state.steps)})'
    yield from (f'    optimizer.state[parameter]["{key}"] = torch.zeros_like(parameter)' for key in moments)
    for key in moments:
        yield f"for name, value in {key}.items():\n    parameter, rows = parameter_slices[name]"
        yield f'    optimizer.state[parameter]["{key}"][rows] = torch.tensor(value)'
