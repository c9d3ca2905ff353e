"""Converts a PyTorch module's arrays to a layer's parameters and settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import LocalizedMessage, create_message
from ....engine.common.shapes import Array
from ....engine.execution.prepared_step import ignore_float_errors
from ....engine.layers.recurrent.gru import Gru
from ....engine.layers.recurrent.unrolled import UnrolledRnn
from .gates import get_candidate_rows, iterate_gate_rows
from .modules import Module
from .slots import Slot


class ConvertedParameter(NamedTuple):
    """A parameter's value, the keys of the arrays that it was computed from, and a description of the conversion."""

    value: Array
    sources: list[str]
    description: LocalizedMessage | None = None


def update_layer(
    fields: dict[str, Any], slots: Sequence[Slot], modules: Mapping[Slot, Module]
) -> Iterator[LocalizedMessage]:
    """Edit a layer's request `fields` to agree with the `modules` that fill its `slots`, and describe each edit."""
    layer, name = slots[0].node.layer, slots[0].node.name
    if isinstance(layer, Gru) and layer.reset != "after":
        fields["reset"] = "after"
        yield create_message("In “{layer}”, the reset gate is now applied after the matrix, as in PyTorch.", layer=name)
    had_bias = getattr(layer, "bias", None)
    has_bias = any(modules[slot].signature.has_bias if slot in modules else had_bias for slot in slots)
    if had_bias in (None, has_bias):
        return
    fields["bias"] = has_bias
    if has_bias:
        yield create_message("Added a bias to “{layer}”, because the file has one.", layer=name)
        return
    if getattr(layer, "forget_bias", 0):
        fields["forget_bias"] = 0.0
    yield create_message("Removed the bias of “{layer}”, because the file has none.", layer=name)


def convert_module(slot: Slot, module: Module, arrays: Mapping[str, Array]) -> Iterator[tuple[str, ConvertedParameter]]:
    """Yield the name and value of each parameter of `slot`, with zero biases if `module` has none."""
    if slot.unrolled_rnn:
        yield from _convert_recurrent_module(slot.unrolled_rnn, module, arrays)
        return
    keys, weight = module.keys, slot.parameters[0]
    if "weight" in keys:
        yield weight.name, ConvertedParameter(arrays[keys["weight"]], [keys["weight"]])
    else:
        yield (
            weight.name,
            ConvertedParameter(np.ones(weight.shape.sizes), [], create_message("1, since the module has no weight")),
        )
    name = f"{slot.node.name}.{'beta' if 'beta' in slot.node.tensors else 'b'}"
    if "bias" in keys:
        yield name, ConvertedParameter(arrays[keys["bias"]], [keys["bias"]])
    else:
        yield name, _create_zero_bias(weight.shape.sizes[0])


def _convert_recurrent_module(
    unrolled_rnn: UnrolledRnn, module: Module, arrays: Mapping[str, Array]
) -> Iterator[tuple[str, ConvertedParameter]]:
    def sum_rows(rows: slice, *roles: str) -> ConvertedParameter:
        if roles[0] not in module.keys:
            return _create_zero_bias(unrolled_rnn.layer.units)
        keys = [module.keys[role] for role in roles]
        with ignore_float_errors():
            value = np.sum([arrays[key][rows] for key in keys], axis=0)
        if not np.isfinite(value).all():
            message = create_message("{name} overflows float64.", name=" + ".join(keys))
            raise RefusalError(message, ("arrays",), ErrorCode.INVALID_VALUE)
        description = create_message("rows {first}–{last}", first=rows.start + 1, last=rows.stop)
        return ConvertedParameter(
            value, keys, create_message("{rows}, summed", rows=description) if len(keys) > 1 else description
        )

    for family, role in (("W_x", "weight_ih"), ("W_h", "weight_hh")):
        for name, rows in iterate_gate_rows(unrolled_rnn, family):
            yield name, sum_rows(rows, role)
    for name, rows in iterate_gate_rows(unrolled_rnn, "b"):
        if isinstance(unrolled_rnn.layer, Gru) and rows == get_candidate_rows(unrolled_rnn):
            yield name, sum_rows(rows, "bias_ih")
            yield f"{unrolled_rnn.name}.b_hg", sum_rows(rows, "bias_hh")
        else:
            yield name, sum_rows(rows, "bias_ih", "bias_hh")


def _create_zero_bias(size: int) -> ConvertedParameter:
    return ConvertedParameter(np.zeros(size), [], create_message("0, since the module has no bias"))
