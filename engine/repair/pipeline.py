"""Repairs a request whose layers, data and loss are incompatible, with as few changes as possible."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Literal

from ..common.context import DEFAULT_CONTEXT, ExecutionContext
from ..common.errors import ErrorCode, FieldPath, RefusalError
from ..common.limits import Limits
from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import IMAGES, SEQUENCES, TOKENS
from ..datasets.base import Dataset
from ..execution.prepared_step import PreparedStep, ignore_float_errors
from ..graph.layer_tree import assign_layer_names
from ..graph.plan import Plan
from ..request.editor import JsonObject, RequestEditor, get_at_path, iterate_layers
from ..request.inputs import create_batch, infer_input_spec, parse_decoder_input, parse_input
from ..request.schema import Step
from .editor import RepairEditor
from .layers import StaleShapesError, create_incompatibility_error, repair_layers
from .output import apply_task_defaults, infer_output_spec, repair_output_and_loss, repair_output_layout
from .stale_fields import remove_stale_fields

PreservedPart = Literal["layers", "data"]

MAX_PASS_COUNT = 8
"""The number of times that shapes are inferred before the repair fails."""


@dataclass(frozen=True)
class RepairResult:
    step: JsonObject
    """The repaired request, with only the fields that were given or changed."""
    notes: list[LocalizedMessage]
    """A description of each change."""


def repair_request(
    request: Step,
    keep: PreservedPart = "layers",
    pinned: Sequence[FieldPath] = (),
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> RepairResult:
    """Return the nearest request to `request` that runs under `context`, or raise its original `RefusalError`.

    If the task and the layers cannot be made compatible, `keep` selects which is preserved. `pinned` holds the paths of
    fields that must keep their values, such as `("layers", 1, "units")`.
    """
    assign_layer_names(request.layers, limits=context.limits)  # checks the limits before any traversal
    error = _find_request_error(request, context)
    prefers_data = keep == "data" and request.data is not None
    if error or prefers_data:
        with suppress(RefusalError):
            return _repair_with_fallback(request, prefers_data, pinned, context)
    if error:
        raise error
    return RepairResult(RequestEditor(request).data, [])


def _find_request_error(request: Step, context: ExecutionContext) -> RefusalError | None:
    try:
        prepared_step = PreparedStep(request, context=context)
        prepared_step.updater.parse_state()
        with ignore_float_errors():
            prepared_step.forward(prepared_step.create_initial_params())
    except RefusalError as error:
        return error
    return None


def _pin_field(editor: RequestEditor, path: FieldPath) -> Callable[[], bool]:
    """Return a predicate: whether the field at `path` still has its current value, even if its layer has moved."""
    owners = {(): editor.data, **dict(iterate_layers(editor.layers))}
    depth = max((depth for depth in range(len(path)) if path[:depth] in owners), default=0)
    owner, value = owners[path[:depth]], copy(get_at_path(editor.data, path))

    def is_unchanged() -> bool:
        is_present = owner is editor.data or any(layer is owner for _, layer in iterate_layers(editor.layers))
        return value is None or (is_present and get_at_path(owner, path[depth:]) == value)

    return is_unchanged


def _repair_with_fallback(
    request: Step, prefers_data: bool, pinned: Sequence[FieldPath], context: ExecutionContext
) -> RepairResult:
    editor = RepairEditor(request, context)
    pins = [_pin_field(editor, path) for path in pinned]
    try:
        _repair_until_stable(editor, prefers_data)
    except RefusalError as error:
        # The user must fix an exceeded limit or a mistyped field, and a layer that does not fit the existing data.
        codes = {ErrorCode.INCOMPATIBLE_TASK, *[ErrorCode.INCOMPATIBLE_LAYER] * prefers_data}
        if request.data is None or error.code not in codes:
            raise
        editor = RepairEditor(request, context)
        pins = [_pin_field(editor, path) for path in pinned]
        _replace_layers_or_task(editor, request.data, prefers_data)
        _repair_until_stable(editor, prefers_data)
    if not all(is_unchanged() for is_unchanged in pins) or _find_request_error(editor.build_request(), context):
        raise create_incompatibility_error()
    return RepairResult(editor.data, editor.notes)


def _replace_layers_or_task(editor: RepairEditor, task: Dataset, prefers_data: bool) -> None:
    if prefers_data:
        editor.data["layers"] = _create_default_layers(task)
        note = create_message(
            "The layers are incompatible with the task {task}, so they were replaced with a small default network."
        )
    else:
        editor.data["data"] = {"task": "random"}
        note = create_message("The task {task} is incompatible with the layers, so it was replaced with random data.")
    editor.notes.append(note.with_values(task=task.task))


def _create_default_layers(task: Dataset) -> list[JsonObject]:
    """Return a small network for `task`. The repair then adds or resizes its output layer."""
    if task.supported_layouts[0] == IMAGES:
        convolution = {"type": "conv2d", "filters": 4, "kernel": 3, "activation": "relu"}
        return [convolution, {"type": "max_pool", "size": 2}, {"type": "flatten"}]
    if task.supported_layouts[0] != SEQUENCES:
        return [{"type": "dense", "units": 8, "activation": "tanh"}, {"type": "dense", "units": 1}]
    if task.has_decoder_input:
        return [{"type": "encoder_decoder", "cell": "gru", "units": 8}]
    is_sequence_output = task.output_spec and task.output_spec.time_step_count
    return [{"type": "gru", "units": 8} | ({} if is_sequence_output else {"output": "last"})]


def _repair_until_stable(editor: RepairEditor, prefers_data: bool) -> None:
    if editor.data.get("data") and editor.data.pop("labels", None):
        editor.notes.append(create_message("Removed {field}: it is no longer compatible.", field="labels"))
    for _ in range(MAX_PASS_COUNT):
        editor.context.check_cancellation()
        with suppress(StaleShapesError):
            _run_repair_pass(editor, prefers_data)
            return
    raise create_incompatibility_error()


def _run_repair_pass(editor: RepairEditor, prefers_data: bool) -> None:
    _repair_embeddings(editor, prefers_data)
    request, limits = editor.build_request(), editor.context.limits
    input_spec = infer_input_spec(request.layers)
    batch = create_batch(request, input_spec, request.step_index, limits=limits)
    _, x, is_unbatched = parse_input(batch.input, request.lengths, input_spec.layout, limits=limits)
    if batch.decoder_input is not None:
        _, editor.decoder_shape = parse_decoder_input(batch.decoder_input, x.batch_size, is_unbatched, limits=limits)
    output = repair_layers(editor, editor.layers, x)
    request = editor.build_request()
    output_spec = request.data.output_spec if request.data else infer_output_spec(request, x, output, limits)
    if output_spec:
        repair_output_layout(editor, output_spec, output, can_remove_layers=prefers_data)
    if output_spec and prefers_data:
        apply_task_defaults(editor, output_spec, output, request.loss)
    else:
        repair_output_and_loss(editor, output_spec, output, request)
    remove_stale_fields(editor, Plan(editor.build_request().layers, x, editor.decoder_shape, limits=limits))


def _repair_embeddings(editor: RepairEditor, prefers_data: bool) -> None:
    """Move an embedding layer to index 0, and give each embedding a row for every token."""
    layers, request = editor.layers, editor.build_request()
    layer_types = [layer["type"] for layer in layers]
    if "embedding" in layer_types and infer_input_spec(request.layers).layout != TOKENS:
        editor.move_layer(layers, layer_types.index("embedding"), 0)
    for _, layer in iterate_layers(layers):
        if layer["type"] == "embedding":
            token_count = (
                len(request.data.vocabulary) if request.data else _count_tokens(request, editor.context.limits)
            )
            if token_count > layer["vocabulary"] or (prefers_data and token_count):
                editor.set_field(layer, "vocabulary", token_count)


def _count_tokens(request: Step, limits: Limits) -> int:
    ids, shape, _ = parse_input(request.input, request.lengths, TOKENS, limits=limits)
    return int(ids.max()) + 1 if shape.axes == TOKENS else 0
