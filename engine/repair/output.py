"""Repairs the output layers and the loss to match the target."""

from contextlib import suppress

from ..common.arrays import parse_padded_array
from ..common.errors import RefusalError
from ..common.limits import Limits, check_batch_sizes
from ..common.messages import create_message
from ..common.shapes import IMAGES, SEQUENCES, VECTORS, Shape
from ..datasets.base import OutputSpec
from ..layers.registry import LAYER_TYPES
from ..nn.losses import CRITERIA, EntropyCriterion, Loss
from ..request.editor import JsonObject, get_field_value, has_field
from ..request.schema import Step
from ..request.targets import parse_target
from .editor import RepairEditor, describe_layer
from .layers import StaleShapesError, create_incompatibility_error, create_vectorizing_layer, preserve_positions

_ACTIVATION_BY_LOSS = {
    loss: criterion.activation for loss, criterion in CRITERIA.items() if isinstance(criterion, EntropyCriterion)
}
_LOSS_BY_ACTIVATION: dict[str | None, str] = {activation: loss for loss, activation in _ACTIVATION_BY_LOSS.items()}
_TIME_REDUCING_TYPES = (
    "flatten",
    "global_max_pool",
    "global_avg_pool",
    "max_pool",
    "avg_pool",
    "k_max_pool",
    "chunk_max_pool",
)


def infer_output_spec(request: Step, x: Shape, output: Shape, limits: Limits) -> OutputSpec | None:
    """Return the output closest to the shape `output` that the given target fits, or None if it fits `output`.

    `x` is the input shape. Raises `RefusalError` if the target of `request` fits no output within `limits`.
    """
    y, _ = parse_padded_array(request.target, ("target",), limits=limits)
    unit_counts = [output.feature_count, y.shape[-1] if y.ndim else 1, max(int(y.max()) + 1, 2)]
    layouts = [output, output.to_vector_shape(1)] + [Shape(SEQUENCES, (*x.sizes[:2], 1), x.lengths)] * bool(x.lengths)
    for shape in (layout.with_feature_count(unit_count) for layout in layouts for unit_count in unit_counts):
        with suppress(RefusalError):
            check_batch_sizes(shape.sizes, limits)
            allow_flat = shape.feature_count == output.feature_count
            parse_target(request.target, shape, request.loss.type, allow_flat, limits=limits)
            if shape == output:
                return None
            if shape.axes != IMAGES:
                return OutputSpec(shape.feature_count, max(shape.lengths, default=None))
    raise create_incompatibility_error()


def repair_output_layout(editor: RepairEditor, output_spec: OutputSpec, output: Shape, can_remove_layers: bool) -> None:
    """Change the shape `output` to one vector per sample or per time step, as `output_spec` requires.

    Raises `StaleShapesError` after an edit. Layers that reduce the time axis are removed only if `can_remove_layers`.
    """
    if output_spec.has_layout_of(output):
        return
    layers, note_count = editor.layers, len(editor.notes)
    if output_spec.time_step_count:
        preserve_positions(editor, layers, "causal")  # a time step must not read the next input, which is its target
        for layer in list(layers):
            if can_remove_layers and layer["type"] in _TIME_REDUCING_TYPES and len(layers) > 1:
                note = create_message("Removed {layer}: the task needs an output at each time step.")
                editor.notes.append(note.with_values(layer=describe_layer(layer)))
                layers.remove(layer)
    else:
        last_layer = next(
            (layer for layer in reversed(layers) if VECTORS not in LAYER_TYPES[layer["type"]].accepted_layouts), None
        )
        if last_layer and has_field(last_layer, "output"):
            editor.set_field(last_layer, "output", "last")
        else:
            editor.insert_layer(layers, len(layers) - (layers[-1]["type"] == "dense"), create_vectorizing_layer(output))
    raise StaleShapesError if len(editor.notes) > note_count else create_incompatibility_error()


def apply_task_defaults(editor: RepairEditor, output_spec: OutputSpec, output: Shape, loss: Loss) -> None:
    """Set the standard output layer and loss for `output_spec`, even if the current `output` and `loss` are valid."""
    is_two_class_softmax = (
        output.feature_count == output_spec.output_count == 2
        and get_field_value(editor.layers[-1], "activation") == "softmax"
    )
    unit_count = 2 if is_two_class_softmax else output_spec.accepted_output_counts[0]
    activation = "linear" if not output_spec.classes else "sigmoid" if unit_count == 1 else "softmax"
    _set_output_layer(editor, unit_count, activation)
    if output_spec.classes or loss.type not in ("mse", "half_squared_error"):
        _set_loss(editor, loss, _LOSS_BY_ACTIVATION.get(activation, "mse"))


def repair_output_and_loss(editor: RepairEditor, output_spec: OutputSpec | None, output: Shape, request: Step) -> None:
    """Change the output layer or the loss of `request` only if they are invalid for `output` and `output_spec`."""
    last_layer, required_activation = editor.layers[-1], _ACTIVATION_BY_LOSS.get(request.loss.type)
    activation = request.layers[-1].output_activation
    if output_spec and (
        output.feature_count not in output_spec.accepted_output_counts
        or (activation, output.feature_count) == ("softmax", 1)
    ):
        if request.data and required_activation:
            apply_task_defaults(editor, output_spec, output, request.loss)
        else:
            _set_output_layer(editor, output_spec.accepted_output_counts[0], required_activation)
    elif required_activation and required_activation != activation:
        # A task's target is valid for any loss; a given target may not be.
        if request.data and (last_layer["type"] == "dense" or not output_spec):
            _set_loss(editor, request.loss, _LOSS_BY_ACTIVATION.get(activation, "half_squared_error"))
        elif output.axes != IMAGES:
            _set_output_layer(editor, output.feature_count, required_activation)


def _set_output_layer(editor: RepairEditor, unit_count: int, activation: str | None) -> None:
    layers = editor.layers
    if layers[-1]["type"] != "dense":
        last_layer: JsonObject = {"type": "dense", "units": unit_count}
        editor.insert_layer(
            layers, len(layers), last_layer | ({} if activation in (None, "linear") else {"activation": activation})
        )
    editor.set_field(layers[-1], "units", unit_count)
    if activation:
        editor.set_field(layers[-1], "activation", activation)


def _set_loss(editor: RepairEditor, loss: Loss, loss_type: str) -> None:
    if loss.type != loss_type:
        editor.update_object("loss", type=loss_type)
        editor.notes.append(create_message("Set the loss to {loss}.", loss=loss_type))
