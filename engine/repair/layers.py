"""Repairs a list of layers so that each accepts the output shape of the previous one."""

from ..common.errors import ErrorCode, RefusalError, override_error_code
from ..common.messages import create_message
from ..common.shapes import IMAGES, SEQUENCES, VECTORS, Shape
from ..graph.plan import Plan
from ..layers.registry import LAYER_TYPES
from ..request.editor import JsonObject, get_branches, get_field_value, has_field, iterate_layers
from ..request.validation import parse_model
from .editor import RepairEditor, describe_layer

MAX_FLATTENED_ELEMENT_COUNT = 4096
"""A larger image is pooled instead of flattened, because the next dense layer would have too many parameters."""
BATCH_NORM_BATCH_SIZE = 4


class StaleShapesError(Exception):
    """An edit has invalidated the shapes inferred so far, so the repair pass must restart."""


def create_incompatibility_error() -> RefusalError:
    """Return the error that makes the repair replace the task or the layers."""
    return RefusalError(
        create_message("The layers are incompatible with the data."), ("layers",), ErrorCode.INCOMPATIBLE_TASK
    )


def repair_layers(editor: RepairEditor, layers: list[JsonObject], x: Shape, is_nested: bool = False) -> Shape:
    """Repair `layers` in place for the input shape `x`, and return their output shape. `is_nested` marks a branch."""
    input_shapes = [x]
    while (index := len(input_shapes) - 1) < len(layers):
        x = input_shapes[-1]
        if x.axes not in LAYER_TYPES[layers[index]["type"]].accepted_layouts:
            _repair_input_layout(editor, layers, input_shapes, is_nested)
        elif layers[index]["type"] == "flatten" and len(set(x.lengths)) > 1:
            editor.convert_layer(layers, index, layers[index] | {"type": "global_max_pool"})
        input_shapes.append(_repair_layer(editor, layers[index], x))
    return input_shapes[-1]


def create_vectorizing_layer(x: Shape) -> JsonObject:
    """Return a layer that reduces images or sequences of shape `x` to one vector per sample."""
    is_small_image = x.axes == IMAGES and x.element_count // x.batch_size <= MAX_FLATTENED_ELEMENT_COUNT
    return {"type": "flatten" if is_small_image else "global_avg_pool" if x.axes == IMAGES else "global_max_pool"}


def preserve_positions(editor: RepairEditor, layers: list[JsonObject], padding: str = "same") -> None:
    """Make `layers` produce an output for each input pixel or time step. `padding` applies to conv1d layers."""
    for _, layer in iterate_layers(layers):
        if has_field(layer, "output"):
            editor.set_field(layer, "output", "sequence")
        if get_field_value(layer, "padding") in (0, "valid") and get_field_value(layer, "stride") == 1:
            editor.set_field(layer, "padding", padding if layer["type"] == "conv1d" else "same")


def _repair_input_layout(
    editor: RepairEditor, layers: list[JsonObject], input_shapes: list[Shape], is_nested: bool
) -> None:
    """Repair the layer that does not accept the layout of `input_shapes[-1]`."""
    index, x = len(input_shapes) - 1, input_shapes[-1]
    layer = layers[index]
    accepted_layouts = LAYER_TYPES[layer["type"]].accepted_layouts
    if x.axes == IMAGES and VECTORS in accepted_layouts:
        if is_nested:  # branches must remain images to be merged; a 1 × 1 convolution is a per-pixel dense layer
            shared_fields = {key: value for key, value in layer.items() if key != "units"}
            editor.convert_layer(
                layers, index, shared_fields | {"type": "conv2d", "filters": layer["units"], "kernel": 1}
            )
        else:
            editor.insert_layer(layers, index, create_vectorizing_layer(x))
        return
    if x.axes == VECTORS and layer["type"].startswith("global_") and index and get_branches(layers[index - 1]):
        editor.notes.append(
            create_message("Removed {layer}: its input is already one vector per sample.", layer=describe_layer(layer))
        )
        del layers[index]
        raise StaleShapesError
    accepted_indices = [position for position, shape in enumerate(input_shapes) if shape.axes in accepted_layouts]
    if not accepted_indices:
        raise create_incompatibility_error()
    reducing_layer = layers[accepted_indices[-1]]
    if has_field(reducing_layer, "output"):
        editor.set_field(reducing_layer, "output", "sequence")
    else:
        editor.move_layer(layers, index, accepted_indices[-1])
    raise StaleShapesError


def _repair_layer(editor: RepairEditor, layer: JsonObject, x: Shape) -> Shape:
    output_shapes = [repair_layers(editor, branch, x, is_nested=True) for branch in get_branches(layer).values()]
    try:
        return _infer_output_shape(editor, layer, x)
    except RefusalError as error:
        data = editor.build_request().data
        if error.code == ErrorCode.INVALID_INITIAL_STATE:
            del layer["initial_state"]
            editor.notes.append(
                create_message(
                    "Removed the initial state of {layer}: it is no longer compatible.", layer=describe_layer(layer)
                )
            )
        elif layer["type"] == "batch_norm" and getattr(data, "batch", None) == 1:
            editor.data["data"]["batch"] = BATCH_NORM_BATCH_SIZE
            editor.notes.append(
                create_message(
                    "Increased the batch size to {size}, because batch_norm needs more than one sample.",
                    size=BATCH_NORM_BATCH_SIZE,
                )
            )
            raise StaleShapesError from None
        elif layer["type"] == "residual":
            _match_residual_shape(editor, layer["layers"], x, output_shapes[0])
        elif layer["type"] == "parallel":
            _match_branch_shapes(editor, layer["branches"], x, output_shapes)
    with override_error_code(ErrorCode.INCOMPATIBLE_LAYER):
        return _infer_output_shape(editor, layer, x)


def _infer_output_shape(editor: RepairEditor, layer: JsonObject, x: Shape) -> Shape:
    layers = [parse_model(LAYER_TYPES[layer["type"]], layer)]
    return Plan(layers, x, editor.decoder_shape, limits=editor.context.limits).output.shape


def _match_residual_shape(editor: RepairEditor, layers: list[JsonObject], x: Shape, output: Shape) -> None:
    if output.with_feature_count(x.feature_count).sizes != x.sizes:
        preserve_positions(editor, layers)
    if output.feature_count == x.feature_count:
        return
    last_layer = next(
        (layer for layer in reversed(layers) if has_field(layer, "units") or has_field(layer, "filters")), None
    )
    if last_layer and not last_layer.get("bidirectional") and not any(map(get_branches, layers)):
        editor.set_field(last_layer, "units" if has_field(last_layer, "units") else "filters", x.feature_count)
    elif x.axes == IMAGES:
        editor.insert_layer(layers, len(layers), {"type": "conv2d", "filters": x.feature_count, "kernel": 1})
    else:
        editor.insert_layer(layers, len(layers), {"type": "dense", "units": x.feature_count})


def _match_branch_shapes(
    editor: RepairEditor, branches: list[list[JsonObject]], x: Shape, output_shapes: list[Shape]
) -> None:
    has_vector_output = any(output.axes == VECTORS for output in output_shapes)
    for branch, output in zip(branches, output_shapes, strict=True):
        if has_vector_output and output.axes in (SEQUENCES, IMAGES):
            editor.insert_layer(branch, len(branch), {"type": "global_max_pool"})
        elif not has_vector_output and output.with_feature_count(x.feature_count).sizes != x.sizes:
            preserve_positions(editor, branch)
