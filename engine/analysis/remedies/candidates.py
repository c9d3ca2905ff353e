"""Candidate remedies, chosen by rule. Each function returns an empty list where it does not apply.

`training.trials` tests the candidates.
"""

import math

import numpy as np

from ...common.messages import create_message
from ...common.shapes import Array
from ...execution.trace import Trace
from ...graph.plan import Node
from ...layers.base import AffineLayer
from ...layers.recurrent.lstm import Lstm
from ...layers.recurrent.rnn import Rnn
from ...layers.recurrent.unrolled import get_unrolled_rnns
from ...request.editor import RequestEditor, set_at_path
from .base import Remedy, create_remedy, reset_initialization
from .cell_variants import get_cell_type, replace_cells

_CLIP_NORM = 1.0
_LARGE_INPUT_THRESHOLD = 10
_MIN_RELU_WIDTH = 8
"""In narrower layers, all ReLUs are too often inactive at once."""
_MIN_BATCH_NORM_BATCH_SIZE = 4


def propose_for_vanishing_in_time(trace: Trace, node: Node) -> list[Remedy]:
    """Propose changes to every layer with the cell type of `node`, since δ decays in each layer of a stack."""
    cell_type = get_cell_type(node)
    nodes = [
        other for other in trace.plan.nodes.values() if get_unrolled_rnns(other) and get_cell_type(other) == cell_type
    ]
    step_count = max(max(rnn.shape.lengths) for rnn in get_unrolled_rnns(node))
    bias = float(max(round(math.log(step_count)), 2))  # σ(ln T) ≈ 1 − 1/T retains the state for about T steps
    editor = RequestEditor(trace.prepared_step.request)
    if cell_type == "rnn":
        replace_cells(editor, trace.plan, nodes, "lstm", bias)
        gated = create_remedy(
            editor, trace.prepared_step, create_message("Use an LSTM with forget bias {bias}", bias=bias)
        )
        return gated + _propose_orthogonal_recurrence(trace, nodes, step_count)
    gate = get_unrolled_rnns(node)[0]["f" if cell_type == "lstm" else "u"]
    current_bias = trace.tape.params.get(f"{get_unrolled_rnns(node)[0].name}.b_{gate.symbol}")
    if current_bias is not None and current_bias.min() >= bias:  # the weights close the gate, not the bias
        return propose_default_weights(trace, nodes)
    for other in nodes:
        editor.get_layer(other).update(bias=True)
        names = [f"{rnn.name}.b_{gate.symbol}" for rnn in get_unrolled_rnns(other)]
        if isinstance(other.layer, Lstm):
            editor.get_layer(other).update(forget_bias=max(bias, other.layer.forget_bias))
            editor.remove_parameters(*names)
        else:
            for name in names:
                set_at_path(editor.data, ("params", name), [bias] * get_unrolled_rnns(other)[0].layer.units)
    label = create_message("Set the {gate}'s bias to {bias}", gate=gate.title, bias=bias)
    return create_remedy(editor, trace.prepared_step, label)


def _propose_orthogonal_recurrence(trace: Trace, nodes: list[Node], step_count: int) -> list[Remedy]:
    """An orthogonal W_h preserves ‖δ‖₂, and small input weights keep tanh′ near 1."""
    nodes = [node for node in nodes if isinstance(node.layer, Rnn) and node.layer.activation in ("tanh", "linear")]
    editor = RequestEditor(trace.prepared_step.request)
    for node in nodes:
        reset_initialization(editor, node)
        editor.get_layer(node).update(recurrent_init="orthogonal")
        if node.a.activation == "tanh":
            editor.get_layer(node).update(gain=_round_to_one_digit(min(2 / step_count, 0.5)))
    if not all(
        _is_orthogonal(trace.tape.params[f"{rnn.name}.W_h"]) for node in nodes for rnn in get_unrolled_rnns(node)
    ):
        return create_remedy(
            editor, trace.prepared_step, create_message("Make W_h orthogonal, and keep the units unsaturated")
        )
    return create_remedy(
        editor, trace.prepared_step, create_message("Keep the units unsaturated, with a W_h of gain 1")
    )


def _is_orthogonal(W: Array) -> bool:
    """Return whether `W` is a multiple of an orthogonal matrix."""
    gram = W @ W.T
    return bool(gram[0, 0] > 0 and np.allclose(gram / gram[0, 0], np.eye(len(W)), atol=1e-3))


def propose_for_vanishing_in_depth(trace: Trace) -> list[Remedy]:
    """Propose another activation or initialization, residual connections and batch norm."""
    *hidden, last = list_weighted_nodes(trace)
    affine = [node for node in hidden if isinstance(node.layer, AffineLayer)]
    hidden_nodes = [node for node in trace.plan.nodes.values() if node.a.position < last.a.position]
    sigmoid_nodes = [node for node in hidden_nodes if node.a.activation == "sigmoid" and not get_unrolled_rnns(node)]
    structural_remedies = _propose_residual_connections(trace, affine) + _propose_batch_norm(trace, affine)
    if not sigmoid_nodes:
        return propose_default_weights(trace, [*hidden, last]) + structural_remedies
    is_wide = min(node.a.shape.feature_count for node in sigmoid_nodes) >= _MIN_RELU_WIDTH
    editor = RequestEditor(trace.prepared_step.request)
    for node in affine:
        reset_initialization(editor, node)
        if not is_wide:
            editor.get_layer(node).update(init="orthogonal")
    for node in sigmoid_nodes:
        editor.get_layer(node).update(activation="relu" if is_wide else "tanh")
    label = (
        create_message("Use ReLU with He initialization")
        if is_wide
        else create_message("Use tanh with orthogonal initialization")
    )
    return create_remedy(editor, trace.prepared_step, label) + structural_remedies


def _propose_residual_connections(trace: Trace, nodes: list[Node]) -> list[Remedy]:
    shape_preserving = [node for node in nodes if node.x.shape == node.a.shape]
    if 2 * len(shape_preserving) <= len(nodes):
        return []
    editor = RequestEditor(trace.prepared_step.request)
    for node in shape_preserving:
        editor.replace_layer(node, {"type": "residual", "layers": [editor.get_layer(node)]})
    return create_remedy(editor, trace.prepared_step, create_message("Add residual connections"))


def _propose_batch_norm(trace: Trace, nodes: list[Node]) -> list[Remedy]:
    has_batch_norm = any(node.layer.couples_samples for node in trace.plan.nodes.values())
    if has_batch_norm or trace.plan.input.shape.batch_size < _MIN_BATCH_NORM_BATCH_SIZE:
        return []
    editor = RequestEditor(trace.prepared_step.request)
    for node in nodes:
        # Before the activation, as in the textbooks. After a sigmoid it would amplify δ instead.
        activation = {"type": "activation", "activation": node.a.activation}
        editor.get_layer(node).pop("activation", None)
        editor.replace_layer(
            node, editor.get_layer(node), {"type": "batch_norm"}, *[activation] * (node.a.activation != "linear")
        )
    return create_remedy(editor, trace.prepared_step, create_message("Add batch norm"))


def list_weighted_nodes(trace: Trace) -> list[Node]:
    """Return the nodes with a weight matrix or a kernel, in forward order."""
    layers = dict.fromkeys(theta.layer for theta in trace.plan.parameters.values() if theta.role == "weight")
    return [trace.plan.nodes[name] for name in layers]


def propose_default_weights(trace: Trace, nodes: list[Node]) -> list[Remedy]:
    """Propose the default initialization for `nodes`."""
    editor = RequestEditor(trace.prepared_step.request)
    for node in nodes:
        reset_initialization(editor, node)
    return create_remedy(editor, trace.prepared_step, create_message("Reinitialize with the default scale"))


def propose_stable_weights(trace: Trace, nodes: list[Node]) -> list[Remedy]:
    """Propose the default initialization for `nodes`, with a W_h of spectral norm 1 in a vanilla RNN."""
    rnn_nodes = [node for node in nodes if isinstance(node.layer, Rnn)]
    if not rnn_nodes:
        return propose_default_weights(trace, nodes)
    editor = RequestEditor(trace.prepared_step.request)
    for node in nodes:
        reset_initialization(editor, node)
    # A ReLU zeroes about half of a rotated state, so the identity preserves the norm better.
    is_relu = all(node.a.activation in ("relu", "leaky_relu") for node in rnn_nodes)
    for node in rnn_nodes:
        editor.get_layer(node).update(recurrent_init="identity" if is_relu else "orthogonal")
    if is_relu:
        return create_remedy(editor, trace.prepared_step, create_message("Reinitialize with W_h = I"))
    return create_remedy(editor, trace.prepared_step, create_message("Reinitialize with an orthogonal W_h"))


def propose_weight_scaling(trace: Trace, node: Node, factor: float) -> list[Remedy]:
    """Propose multiplying the parameters of `node` by `factor`, rounded to one digit."""
    editor, factor = RequestEditor(trace.prepared_step.request), _round_to_one_digit(factor)
    parameters = [theta for theta in node.tensors.values() if theta.is_parameter]
    for theta in parameters:
        if theta.name in editor.original.params:
            set_at_path(editor.data, ("params", theta.name), (factor * trace[theta.value.address]).tolist())
    for gain in ("gain", "recurrent_gain"):
        if hasattr(node.layer, gain) and any(theta.name not in editor.original.params for theta in parameters):
            editor.get_layer(node).update(**{gain: float(f"{factor * getattr(node.layer, gain):.3g}")})
    label = create_message("Multiply the weights of “{layer}” by {factor}", layer=node.name, factor=factor)
    return create_remedy(editor, trace.prepared_step, label)


def propose_input_scaling(trace: Trace) -> list[Remedy]:
    """Propose dividing a large, explicitly given input by its maximum magnitude."""
    prepared_step, max_magnitude = trace.prepared_step, float(np.abs(trace.prepared_step.x).max())
    if prepared_step.request.data or not trace.plan.input.has_delta or max_magnitude < _LARGE_INPUT_THRESHOLD:
        return []
    divisor = _round_to_one_digit(max_magnitude)
    change = {"input": _divide_nested(prepared_step.request.input, divisor)}
    return [Remedy(create_message("Divide the input by {divisor}", divisor=divisor), change)]


def _divide_nested(values: object, divisor: float) -> object:
    """Divide `values` and keep their nesting, which may be ragged or lack the batch axis."""
    if isinstance(values, list) and isinstance(values[0], list | np.ndarray):
        return [_divide_nested(part, divisor) for part in values]
    return (np.asarray(values, dtype=np.float64) / divisor).tolist()


def propose_clipping(trace: Trace) -> list[Remedy]:
    """Propose gradient clipping, which bounds the update and leaves δ unchanged. Adam's update is bounded already."""
    optimizer = trace.prepared_step.request.optimizer
    norm_lower_bound = math.hypot(*(float(np.abs(grad).max()) for grad in trace.tape.grads.values()))
    if optimizer.type == "adam" or optimizer.clip_norm or optimizer.clip_value or norm_lower_bound <= _CLIP_NORM:
        return []
    editor = RequestEditor(trace.prepared_step.request)
    editor.update_object("optimizer", clip_norm=_CLIP_NORM)
    return create_remedy(
        editor, trace.prepared_step, create_message("Clip the gradient norm at {limit}", limit=_CLIP_NORM)
    )


def propose_smaller_updates(trace: Trace) -> list[Remedy]:
    """Propose gradient clipping with a small learning rate, no weight decay and no optimizer state."""
    editor = RequestEditor(trace.prepared_step.request)
    learning_rate = min(editor.original.optimizer.learning_rate, 0.001)
    editor.update_object("optimizer", clip_norm=_CLIP_NORM, lr=learning_rate, weight_decay=0.0, state=None)
    label = create_message("Clip the gradient, and use the learning rate {rate}", rate=learning_rate)
    return create_remedy(editor, trace.prepared_step, label)


def propose_leaky_relu(trace: Trace) -> list[Remedy]:
    """Propose replacing every ReLU with a leaky ReLU."""
    editor = RequestEditor(trace.prepared_step.request)
    for node in trace.plan.nodes.values():
        if node.a.activation == "relu":
            editor.get_layer(node).update(activation="leaky_relu")
    return create_remedy(editor, trace.prepared_step, create_message("Use leaky ReLU"))


def propose_bias_reset(trace: Trace, node: Node) -> list[Remedy]:
    """Propose the default values for the biases of `node`."""
    editor = RequestEditor(trace.prepared_step.request)
    editor.remove_parameters(*(theta.name for theta in node.tensors.values() if theta.role == "bias"))
    return create_remedy(editor, trace.prepared_step, create_message("Reset the biases of “{layer}”", layer=node.name))


def propose_cross_entropy(trace: Trace) -> list[Remedy]:
    """Propose binary cross-entropy for a sigmoid output: its δz is a − y, without the sigmoid's derivative."""
    loss, y = trace.prepared_step.request.loss, trace.prepared_step.y
    if trace.plan.output.activation != "sigmoid" or loss.type == "upstream" or y.min() < 0 or y.max() > 1:
        return []
    change = {"loss": loss.model_dump(exclude_unset=True) | {"type": "binary_cross_entropy"}}
    return [Remedy(create_message("Use binary cross-entropy"), change)]


def _round_to_one_digit(value: float) -> float:
    """One significant digit is easy to read and to type."""
    return min(float(f"{value:.1g}"), 1e308)
