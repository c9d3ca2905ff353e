"""A remedy: a labeled change to the request."""

from dataclasses import dataclass

from ...common.errors import RefusalError
from ...common.messages import LocalizedMessage
from ...execution.plan_cache import get_plan
from ...execution.prepared_step import PreparedStep
from ...graph.plan import Node
from ...request.editor import JsonObject, RequestEditor


@dataclass(frozen=True)
class Remedy:
    label: LocalizedMessage
    change: JsonObject
    """A partial request: each of its fields replaces the request's."""


def create_remedy(editor: RequestEditor, original: PreparedStep, label: LocalizedMessage) -> list[Remedy]:
    """Return the edits to the request of `original` as one remedy, or none if they change nothing or cannot run."""
    change = editor.get_changes()
    if "layers" in change:
        try:
            request, plan = editor.build_request(), original.plan
            get_plan(request.layers, request.loss, plan.input.shape, plan.decoder_shape, original.context)
        except RefusalError:
            return []
    return [Remedy(label, change)] if change else []


def reset_initialization(editor: RequestEditor, node: Node) -> None:
    """Restore the default initializers of `node`, and remove the given values of its parameters."""
    for field in ("init", "gain", "recurrent_init", "recurrent_gain"):
        editor.get_layer(node).pop(field, None)
    editor.remove_parameters(*(tensor.name for tensor in node.tensors.values()))
