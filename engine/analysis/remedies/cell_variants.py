"""The same network with another recurrent cell."""

from ...common.errors import ErrorCode, RefusalError
from ...common.messages import create_message
from ...execution.prepared_step import PreparedStep
from ...graph.plan import Node, Plan
from ...layers.recurrent.unrolled import get_unrolled_rnns
from ...layers.registry import LAYER_TYPES
from ...nn.optimizers import match_names
from ...request.editor import JsonObject, RequestEditor, set_at_path
from .base import Remedy, create_remedy, reset_initialization

_SHARED_FIELDS = ("name", "units", "output", "bidirectional", "truncate", "bias", "init", "gain")
_DEFAULT_FORGET_BIAS = 1.0
_CELL_LABELS = {"rnn": create_message("RNN"), "gru": create_message("GRU"), "lstm": create_message("LSTM")}


def list_cell_variants(prepared_step: PreparedStep) -> list[Remedy]:
    """Return the changes to an RNN, a GRU and an LSTM. The change to the network's current cell type is empty."""
    plan = prepared_step.plan
    nodes = [node for node in plan.nodes.values() if get_unrolled_rnns(node)]
    if not nodes:
        message = create_message("This network has no recurrent layer. Add an rnn, a gru or an lstm.")
        raise RefusalError(message, ("layers",), ErrorCode.INCOMPATIBLE_LAYER)
    variants = []
    for cell_type, label in _CELL_LABELS.items():
        nodes_to_replace = [node for node in nodes if get_cell_type(node) != cell_type]
        if not nodes_to_replace:
            variants.append(Remedy(label, {}))
            continue
        has_forget_bias = cell_type == "lstm" and all(
            get_unrolled_rnns(node)[0].layer.bias for node in nodes_to_replace
        )
        editor = RequestEditor(prepared_step.request)
        replace_cells(editor, plan, nodes_to_replace, cell_type, _DEFAULT_FORGET_BIAS if has_forget_bias else None)
        biased_label = create_message("LSTM, forget bias {bias}", bias=_DEFAULT_FORGET_BIAS)
        variants += create_remedy(editor, prepared_step, biased_label if has_forget_bias else label)
    return variants


def get_cell_type(node: Node) -> str:
    """Return `rnn`, `gru` or `lstm` for the recurrent `node`."""
    return get_unrolled_rnns(node)[0].layer.type


def replace_cells(
    editor: RequestEditor, plan: Plan, nodes: list[Node], cell_type: str, forget_bias: float | None
) -> None:
    """Convert `nodes` of `plan` to `cell_type`, and remove the request's references to their old parameters."""
    layers = [_convert_layer_fields(editor.get_layer(node), cell_type, forget_bias) for node in nodes]
    layer_types = {node.layer.type for node in nodes} | {layer["type"] for layer in layers}
    for other in plan.nodes.values():
        if other.layer.type in layer_types and other not in nodes:
            editor.get_layer(other)["name"] = other.name  # otherwise the default names would be renumbered
    for node, layer in zip(nodes, layers, strict=True):
        reset_initialization(editor, node)
        editor.replace_layer(node, layer)
        if forget_bias is not None and "cell" in layer:
            for rnn in get_unrolled_rnns(node):
                set_at_path(editor.data, ("params", f"{rnn.name}.b_f"), [forget_bias] * rnn.layer.units)
    optimizer, replaced_names = editor.original.optimizer, {node.name for node in nodes}
    if optimizer.state or optimizer.frozen:
        kept_names = [name for name, tensor in plan.parameters.items() if tensor.layer not in replaced_names]
        frozen = [pattern for pattern in optimizer.frozen if match_names(pattern, kept_names)]
        editor.update_object("optimizer", state=None, frozen=frozen)


def _convert_layer_fields(fields: JsonObject, cell_type: str, forget_bias: float | None) -> JsonObject:
    converted: JsonObject = {"type": fields["type"], "cell": cell_type} if "cell" in fields else {"type": cell_type}
    converted |= {name: fields[name] for name in _SHARED_FIELDS if name in fields}
    if (state := fields.get("initial_state")) and state.get("h") is not None:
        converted["initial_state"] = {"h": state["h"]}
    if forget_bias is not None:
        converted.pop("bias", None)
        if "forget_bias" in LAYER_TYPES[converted["type"]].model_fields:
            converted["forget_bias"] = forget_bias
    return converted
