"""PyTorch code for recurrent layers: nn.RNN, nn.GRU or nn.LSTM if equivalent, and otherwise a loop over a cell."""

import numpy as np

from ....engine.graph.plan import Layer, Node
from ....engine.layers.recurrent.base import RecurrentLayer
from ....engine.layers.recurrent.gru import Gru
from ....engine.layers.recurrent.rnn import Rnn
from ....engine.layers.recurrent.unrolled import UnrollableLayer, UnrolledRnn, get_unrolled_rnns
from .builder import ScriptBuilder, Variables, format_activation, format_call, is_ragged
from .gates import get_candidate_rows, iterate_gate_rows


def write_recurrent(builder: ScriptBuilder, node: Node, layer: RecurrentLayer, variables: Variables) -> Variables:
    """Append an rnn, gru or lstm layer on `variables` to `builder`, and return the output variables."""
    state = _write_initial_state(builder, node, layer)
    if _has_torch_module(layer):
        _write_module_call(builder, get_unrolled_rnns(node), variables, state)
        final_state = "state[0]" if layer.type == "lstm" else "state"
        last_output = f"torch.cat(list({final_state}), dim=1)" if layer.bidirectional else f"{final_state}[0]"
    elif not layer.bidirectional:
        _write_cell_loop(builder, get_unrolled_rnns(node)[0], variables, state, f"{variables.x}, state")
        last_output = "state[0]"
    else:
        for unrolled_rnn, name in zip(get_unrolled_rnns(node), ("forward", "reverse"), strict=True):
            _write_cell_loop(builder, unrolled_rnn, variables, state, f"{name}_output, {name}_state")
        last_output = "torch.cat([forward_state[0], reverse_state[0]], dim=1)"
        if layer.output == "sequence":
            builder.add_assignment(variables, "torch.cat([forward_output, reverse_output], dim=2)")
    output_name = "z" if node is builder.logits_node else "h"
    return (
        builder.add_assignment(variables, f"{last_output}  # the last {output_name}")
        if layer.output == "last"
        else variables
    )


def write_encoder_decoder(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    """Append an encoder_decoder layer on `variables` to `builder`, and return the decoder's output variables."""
    encoder, decoder = get_unrolled_rnns(node)
    decoder_variables = Variables(variables.x, "decoder_lengths" if is_ragged(decoder.shape) else None)

    def write_unrolled_rnn(unrolled_rnn: UnrolledRnn, variables: Variables, state: str | None) -> None:
        if _has_torch_module(unrolled_rnn.layer):
            _write_module_call(builder, [unrolled_rnn], variables, state)
        else:
            _write_cell_loop(builder, unrolled_rnn, variables, state, f"{variables.x}, state")

    write_unrolled_rnn(encoder, variables, None)
    write_unrolled_rnn(decoder, builder.add_assignment(decoder_variables, "decoder_input"), "state")
    return decoder_variables


def _has_torch_cell(layer: UnrollableLayer) -> bool:
    if isinstance(layer, Rnn):
        return layer.activation in ("tanh", "relu")
    return not isinstance(layer, Gru) or layer.reset == "after"


def _has_torch_module(layer: UnrollableLayer) -> bool:
    return _has_torch_cell(layer) and not layer.truncate


def _write_initial_state(builder: ScriptBuilder, node: Node, layer: RecurrentLayer) -> str | None:
    if layer.initial_state is None:
        return None
    states = {name: builder.trace[get_unrolled_rnns(node)[0][f"{name}0"].value.address] for name in layer.state_names}
    if node is builder.logits_node:
        states = {"z": np.zeros_like(states["h"])} | states
    if not _has_torch_module(layer):
        return builder.add_constant(node, "state0", np.stack(list(states.values())))
    names = [
        builder.add_constant(node, f"{name}0", np.stack([state] * len(get_unrolled_rnns(node))))
        for name, state in states.items()
    ]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _format_constructor(unrolled_rnn: UnrolledRnn, name: str, *arguments: str, bidirectional: bool = False) -> str:
    layer = unrolled_rnn.layer
    return format_call(
        name,
        unrolled_rnn.x.shape.feature_count,
        layer.units,
        *arguments,
        *(['nonlinearity="relu"'] if layer.output_activation == "relu" else []),
        bias=(layer.bias, True),
        bidirectional=(bidirectional, False),
    )


def _write_module_call(
    builder: ScriptBuilder, unrolled_rnns: list[UnrolledRnn], variables: Variables, state: str | None
) -> None:
    first, is_bidirectional = unrolled_rnns[0], len(unrolled_rnns) == 2
    code = _format_constructor(
        first, f"nn.{first.layer.type.upper()}", "batch_first=True", bidirectional=is_bidirectional
    )
    module = builder.add_module(first.node, code, "" if is_bidirectional else first.prefix[:-1])
    for unrolled_rnn in unrolled_rnns:
        _register_parameters(builder, unrolled_rnn, module, "_l0_reverse" if unrolled_rnn.reverse else "_l0")
    state_arguments = [state] if state else []
    call = (
        format_call(builder.add_helpers("run_packed"), module, *variables, *state_arguments)
        if variables.lengths
        else format_call(module, variables.x, *state_arguments)
    )
    builder.forward_lines.append(f"{variables.x}, state = {call}")


def _write_cell_loop(
    builder: ScriptBuilder, unrolled_rnn: UnrolledRnn, variables: Variables, state: str | None, results: str
) -> None:
    layer = unrolled_rnn.layer
    if _has_torch_cell(layer):
        code = _format_constructor(unrolled_rnn, f"nn.{layer.type.upper()}Cell")
    elif isinstance(layer, Rnn):
        cell = builder.add_helpers(
            "LogitRNNCell" if unrolled_rnn.node is builder.logits_node else "CustomActivationRNNCell"
        )
        code = _format_constructor(
            unrolled_rnn, cell, "lambda z: " + format_activation(layer.activation, "z", unrolled_rnn.shape)
        )
    else:
        code = _format_constructor(unrolled_rnn, builder.add_helpers("ResetBeforeGRUCell"))
    module = builder.add_module(unrolled_rnn.node, code, unrolled_rnn.prefix[:-1])
    _register_parameters(builder, unrolled_rnn, module, "")
    options = {"state": (state, None), "lengths": (variables.lengths, None), "truncate": (layer.truncate, None)}
    call = format_call(
        builder.add_helpers("unroll_cell"), module, variables.x, **options, reverse=(unrolled_rnn.reverse, False)
    )
    builder.forward_lines.append(f"{results} = {call}")


def _register_parameters(builder: ScriptBuilder, unrolled_rnn: UnrolledRnn, module: str, suffix: str) -> None:
    layer, module = unrolled_rnn.layer, module.removeprefix("self.")
    is_reset_before = isinstance(layer, Gru) and not _has_torch_cell(layer)
    names = (
        ("input_projection.weight", "hidden_projection.weight", "input_projection.bias")
        if is_reset_before
        else ("weight_ih", "weight_hh", "bias_ih")
    )
    for family, torch_name in zip(("W_x", "W_h", "b"), names, strict=True):
        for name, rows in iterate_gate_rows(unrolled_rnn, family) if family != "b" or layer.bias else ():
            builder.parameter_slices[name] = (
                f"{module}.{torch_name}{suffix}",
                None if isinstance(layer, Rnn) else rows,
            )
    if not layer.bias or is_reset_before:
        return
    hidden_bias, redundant_rows = f"{module}.bias_hh{suffix}", None
    if isinstance(layer, Gru):
        builder.parameter_slices[unrolled_rnn["b_hg"].name] = (hidden_bias, get_candidate_rows(unrolled_rnn))
        redundant_rows = slice(0, get_candidate_rows(unrolled_rnn).start)
    builder.redundant_biases.append((hidden_bias, redundant_rows))
