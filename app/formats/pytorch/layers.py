"""PyTorch code for each layer type. Padded time steps have arbitrary values, so a layer that reads them masks them."""

from collections.abc import Callable, Sequence
from typing import Any

from ....engine.common.shapes import IMAGES, SEQUENCES
from ....engine.graph.plan import Layer, Node
from ....engine.layers.activation import Activation
from ....engine.layers.attention import Attention
from ....engine.layers.dense import Dense
from ....engine.layers.dropout import Dropout
from ....engine.layers.embedding import Embedding
from ....engine.layers.spatial.convolution import Convolution
from ....engine.layers.spatial.text_pooling import ChunkMaxPool, KMaxPool
from ....engine.layers.spatial.window import get_window
from .builder import ScriptBuilder, Variables, format_activation, format_call, is_ragged, trim_padding
from .recurrent import write_encoder_decoder, write_recurrent


def write_chain(builder: ScriptBuilder, nodes: Sequence[Node], variables: Variables) -> Variables:
    """Append the forward pass of `nodes` on `variables` to `builder`, and return the output variables."""
    for node in nodes:
        variables = LAYER_WRITERS[node.layer.type](builder, node, node.layer, variables)
        if not is_ragged(node.a.shape):
            variables = Variables(variables.x, None)
    return variables


def _write_output_activation(builder: ScriptBuilder, node: Node, variables: Variables, code: str) -> Variables:
    name = "linear" if node is builder.logits_node else str(node.layer.output_activation)
    code = format_activation(name, code, node.a.shape)
    return variables if code == variables.x else builder.add_assignment(variables, code)


def _format_valid_mask(builder: ScriptBuilder, variables: Variables) -> str:
    return format_call(builder.add_helpers("get_valid_mask"), *variables)


def _write_dense(builder: ScriptBuilder, node: Node, layer: Dense, variables: Variables) -> Variables:
    code = format_call("nn.Linear", node.x.shape.feature_count, layer.units, bias=(layer.bias, True))
    module = builder.add_module(node, code, W="weight", b="bias")
    return _write_output_activation(builder, node, variables, f"{module}({variables.x})")


def _write_activation(builder: ScriptBuilder, node: Node, layer: Activation, variables: Variables) -> Variables:
    return _write_output_activation(builder, node, variables, variables.x)


def _get_window_setting(node: Node, name: str) -> object:
    values = tuple(getattr(axis, name) for axis in get_window(node).axes)
    return values[0] if len(set(values)) == 1 else values


def _write_output_lengths(builder: ScriptBuilder, node: Node, variables: Variables) -> Variables:
    """Append the computation of the sequence lengths after a convolution or pooling window."""
    if not variables.lengths or node.a.shape.lengths == node.x.shape.lengths:
        return variables
    axis, lengths = get_window(node).axes[0], builder.create_identifier(node, "lengths")
    reduction = axis.span - axis.padding_before - axis.padding_after
    code = (
        f"({variables.lengths} - {reduction}) // {axis.stride} + 1"
        if axis.stride > 1
        else f"{variables.lengths} - {reduction - 1}"
    )
    builder.forward_lines.append(f"{lengths} = {code.replace('- -', '+ ')}")
    return Variables(variables.x, lengths)


def _write_convolution(builder: ScriptBuilder, node: Node, layer: Convolution, variables: Variables) -> Variables:
    window_axes, transpose = get_window(node).axes, ".mT" if node.x.shape.axes == SEQUENCES else ""
    is_symmetric = all(axis.padding_before == axis.padding_after for axis in window_axes)
    code = format_call(
        f"nn.Conv{len(window_axes)}d",
        node.x.shape.feature_count,
        layer.filters,
        f"kernel_size={_get_window_setting(node, 'kernel')}",
        stride=(_get_window_setting(node, "stride"), 1),
        padding=(_get_window_setting(node, "padding_before") if is_symmetric else 0, 0),
        dilation=(_get_window_setting(node, "dilation"), 1),
        bias=(layer.bias, True),
    )
    if variables.lengths and window_axes[0].padding_after:
        builder.add_assignment(variables, f"{variables.x} * {_format_valid_mask(builder, variables)}[..., None]")
    x = variables.x + transpose
    if not is_symmetric:
        padding = tuple(size for axis in reversed(window_axes) for size in (axis.padding_before, axis.padding_after))
        x = f"F.pad({x}, {padding})"
    module = builder.add_module(node, code, W="weight", b="bias")
    return _write_output_lengths(
        builder, node, _write_output_activation(builder, node, variables, f"{module}({x}){transpose}")
    )


def _write_pool(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    size, transpose = _get_window_setting(node, "kernel"), ".mT" if node.x.shape.axes == SEQUENCES else ""
    code = format_call(
        f"F.{layer.type}{len(get_window(node).axes)}d",
        variables.x + transpose,
        size,
        stride=(_get_window_setting(node, "stride"), size),
    )
    return _write_output_lengths(builder, node, builder.add_assignment(variables, code + transpose))


def _write_per_sample(builder: ScriptBuilder, variables: Variables, code: str) -> Variables:
    samples = (
        f"{builder.add_helpers('remove_padding')}({variables.x}, {variables.lengths})"
        if variables.lengths
        else variables.x
    )
    return builder.add_assignment(variables, f"torch.stack([{code} for sample in {samples}])")


def _write_global_pool(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    # max routes the gradient to the first of tied elements; amax would divide it among them.
    reduction = ".max(dim={}).values" if layer.type == "global_max_pool" else ".mean(dim={})"
    if variables.lengths:
        return _write_per_sample(builder, variables, "sample" + reduction.format(0))
    code = ".flatten(2)" + reduction.format(2) if node.x.shape.axes == IMAGES else reduction.format(1)
    return builder.add_assignment(variables, variables.x + code)


def _write_k_max_pool(builder: ScriptBuilder, node: Node, layer: KMaxPool, variables: Variables) -> Variables:
    return _write_per_sample(builder, variables, f"{builder.add_helpers('apply_k_max_pool')}(sample, {layer.k})")


def _write_chunk_max_pool(builder: ScriptBuilder, node: Node, layer: ChunkMaxPool, variables: Variables) -> Variables:
    return _write_per_sample(
        builder, variables, f"{builder.add_helpers('apply_chunk_max_pool')}(sample, {layer.chunks})"
    )


def _write_flatten(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    return builder.add_assignment(variables, f"{variables.x}.flatten(1)")


def _write_embedding(builder: ScriptBuilder, node: Node, layer: Embedding, variables: Variables) -> Variables:
    module = builder.add_module(node, format_call("nn.Embedding", layer.vocabulary, layer.units), W="weight")
    return builder.add_assignment(variables, f"{module}({variables.x})")


def _write_normalization(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    shape, over_batch = node.x.shape, layer.type == "batch_norm"
    permutation, inverse_permutation = (".movedim(1, -1)", ".movedim(-1, 1)") if shape.axes == IMAGES else ("", "")
    if "RescaledNorm" in builder.helper_names:
        code = f"RescaledNorm({shape.feature_count}, {over_batch=})"
    elif over_batch:
        code = f"nn.BatchNorm{2 if shape.axes == IMAGES else 1}d({shape.feature_count})"
        permutation = inverse_permutation = ".mT" if shape.lengths else ""
    else:
        code = f"nn.LayerNorm({shape.feature_count})"
    module = builder.add_module(node, code, gamma="weight", beta="bias")
    if over_batch and variables.lengths:
        return builder.add_assignment(
            variables, format_call(builder.add_helpers("apply_to_valid_steps", "get_valid_mask"), module, *variables)
        )
    return builder.add_assignment(variables, f"{module}({variables.x}{permutation}){inverse_permutation}")


def _write_dropout(builder: ScriptBuilder, node: Node, layer: Dropout, variables: Variables) -> Variables:
    mask = builder.add_constant(node, "mask", trim_padding(builder.trace[node["mask"].value.address], node.x.shape))
    return builder.add_assignment(
        variables, f"{variables.x} * {mask} / (1 - {layer.rate})  # nn.Dropout, with this step's mask"
    )


def _write_attention(builder: ScriptBuilder, node: Node, layer: Attention, variables: Variables) -> Variables:
    linear = format_call("nn.Linear", node.x.shape.feature_count, layer.units, "bias=False")
    arguments = [
        f"{builder.add_module(node, linear, part, **{f'W_{part}': 'weight'})}({variables.x})" for part in "qkv"
    ]
    if variables.lengths and not layer.causal:  # The causal mask already hides the padding, which is last.
        arguments.append(f"attn_mask={_format_valid_mask(builder, variables)}[:, None]")
    return builder.add_assignment(
        variables, format_call("F.scaled_dot_product_attention", *arguments, is_causal=(layer.causal, False))
    )


def _write_branches(builder: ScriptBuilder, node: Node, variables: Variables) -> list[Variables]:
    inputs = [
        builder.add_assignment(Variables(builder.reserve_identifier("branch"), variables.lengths), variables.x)
        for _ in node.branches
    ]
    return [write_chain(builder, *pair) for pair in zip(node.branches, inputs, strict=True)]


def _write_residual(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    return builder.add_assignment(variables, f"{variables.x} + {_write_branches(builder, node, variables)[0].x}")


def _write_parallel(builder: ScriptBuilder, node: Node, layer: Layer, variables: Variables) -> Variables:
    outputs = _write_branches(builder, node, variables)
    code = f"torch.cat([{', '.join(output.x for output in outputs)}], dim={node.a.shape.feature_axis})"
    return builder.add_assignment(Variables(variables.x, outputs[0].lengths), code)


LAYER_WRITERS: dict[str, Callable[[ScriptBuilder, Node, Any, Variables], Variables]] = {
    "dense": _write_dense,
    "conv2d": _write_convolution,
    "conv1d": _write_convolution,
    "max_pool": _write_pool,
    "avg_pool": _write_pool,
    "global_max_pool": _write_global_pool,
    "global_avg_pool": _write_global_pool,
    "k_max_pool": _write_k_max_pool,
    "chunk_max_pool": _write_chunk_max_pool,
    "flatten": _write_flatten,
    "embedding": _write_embedding,
    "rnn": write_recurrent,
    "gru": write_recurrent,
    "lstm": write_recurrent,
    "encoder_decoder": write_encoder_decoder,
    "attention": _write_attention,
    "activation": _write_activation,
    "batch_norm": _write_normalization,
    "layer_norm": _write_normalization,
    "dropout": _write_dropout,
    "residual": _write_residual,
    "parallel": _write_parallel,
}
