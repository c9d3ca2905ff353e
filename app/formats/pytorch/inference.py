"""Builds a step request from the state_dict of a flat nn.Sequential and the caller's description of the rest."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from ....engine.common.context import DEFAULT_CONTEXT, ExecutionContext
from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.limits import Limits, check_limit
from ....engine.common.messages import LocalizedMessage, create_message
from ....engine.common.randomness import create_random
from ....engine.common.schema_types import Count, StrictModel
from ....engine.common.shapes import IMAGES, SEQUENCES, VECTORS, Array, Shape, format_shape
from ....engine.datasets.noise import Noise
from ....engine.graph.plan import Plan
from ....engine.layers.activation import Activation
from ....engine.layers.dropout import Dropout
from ....engine.layers.flatten import Flatten
from ....engine.layers.spatial.convolution import ImagePadding
from ....engine.layers.spatial.global_pooling import GlobalAvgPool, GlobalMaxPool
from ....engine.layers.spatial.pooling import AvgPool, MaxPool
from ....engine.layers.spatial.window import Extent, get_position_sizes
from ....engine.request.schema import Step
from ....engine.request.targets import create_random_target
from ....engine.request.validation import parse_model
from .match_schema import MatchOptions
from .matching import match_arrays
from .modules import Module
from .sequential import LAYER_TYPES, get_weight_shape, read_sequential

type Json = dict[str, Any]

_LOSS_ACTIVATIONS = {"cross_entropy": "softmax", "binary_cross_entropy": "sigmoid"}
_BATCH_SIZE = 8


class ConvolutionSettings(StrictModel):
    """The constructor arguments of nn.Conv1d or nn.Conv2d that its arrays do not record."""

    type: Literal["conv1d", "conv2d"]
    stride: Extent
    padding: ImagePadding
    dilation: Extent = 1


ModuleSettings = Annotated[
    ConvolutionSettings | Activation | MaxPool | AvgPool | GlobalMaxPool | GlobalAvgPool | Flatten | Dropout,
    Field(discriminator="type"),
]


class InferOptions(StrictModel):
    """What a state_dict does not record."""

    modules: dict[Annotated[str, Field(max_length=6)], ModuleSettings] = Field(
        default_factory=dict,
        description="By index in the nn.Sequential: each module without parameters, and each convolution's settings.",
    )
    activation: Literal["relu", "leaky_relu", "sigmoid", "tanh", "linear"] | None = Field(
        None, description="The module at each single missing index between two saved modules, unless `modules` has it."
    )
    input_shape: Annotated[list[Count], Field(min_length=2, max_length=3)] | None = Field(
        None, description="One sample of a convolutional model: (channels, length) or (channels, height, width)."
    )
    loss: Literal["cross_entropy", "binary_cross_entropy", "mse"] = Field(
        "mse",
        description="As nn.CrossEntropyLoss and nn.BCEWithLogitsLoss do, the cross-entropies add softmax or sigmoid.",
    )


@dataclass(frozen=True)
class InferenceResult:
    """The inferred request, and `notes` on the options that were unused or defaulted."""

    step: Json
    """A request with the file's weights, on random data."""
    notes: list[LocalizedMessage]


def infer_step(
    arrays: Mapping[str, Array], options: InferOptions, context: ExecutionContext = DEFAULT_CONTEXT
) -> InferenceResult:
    """Return the request for `arrays`. Raises RefusalError if they and `options` do not determine the network."""
    saved_modules = read_sequential(arrays)
    layers = _create_layers(saved_modules, options, context.limits)
    input_shape = _get_input_shape(saved_modules, options)
    request: Json = {"layers": list(layers.values()), "loss": {"type": options.loss}}
    try:
        plan = Plan(parse_model(Step, request).layers, input_shape, limits=context.limits)
    except RefusalError as error:
        module_indices = [str(list(layers)[int(index)]) for index in error.path[1:2]]
        raise RefusalError(error.message, ("modules", *module_indices), error.code) from None
    nodes = dict(zip(layers, plan.layers, strict=True))
    for index, module in saved_modules.items():
        node, shape = nodes[index], get_weight_shape(module)
        if node["W"].shape.sizes != shape or (len(shape) == 2 and node.x.shape.axes != VECTORS):
            message = create_message(
                "{key} is {shape}, but its input would be {input}. Check input_shape, and the strides, padding, "
                "pooling and flatten before it.",
                key=module.keys["weight"],
                shape=format_shape(shape),
                input=node.x.shape.describe_layout(),
            )
            raise RefusalError(message, ("input_shape",), ErrorCode.SHAPE_MISMATCH)
    request |= _create_random_data(plan, options.loss)
    assignments: dict[str, str | None] = {nodes[index].name: module.name for index, module in saved_modules.items()}
    match_result = match_arrays(parse_model(Step, request), arrays, MatchOptions(assignments=assignments), context)
    notes = []
    if options.activation and not any(
        index + 2 in saved_modules and index + 1 not in saved_modules for index in saved_modules
    ):
        notes.append(create_message("activation is not used: no single index is missing between two saved modules."))
    if "loss" not in options.model_fields_set:
        notes.append(create_message("loss was not given, so the request uses mse."))
    return InferenceResult(request | {"params": match_result.params}, notes)


def _create_layers(saved_modules: Mapping[int, Module], options: InferOptions, limits: Limits) -> dict[int, Json]:
    """Return the layers by module index. An activation is merged into the saved module that it directly follows."""
    for key in options.modules:
        if not (key.isdecimal() and key == str(int(key))):
            message = create_message("modules has the key “{key}”, expected an integer index.", key=key)
            raise RefusalError(message, ("modules", key), ErrorCode.INVALID_VALUE)
    module_count = max(*saved_modules, *map(int, options.modules), 0) + 1
    check_limit(
        module_count, 2 * limits.layers, create_message("layers"), create_message("Remove some layers."), ("arrays",)
    )
    layers: dict[int, Json] = {}
    for index in range(module_count):
        settings = options.modules.get(str(index))
        if index in saved_modules:
            layers[index] = _create_saved_layer(index, saved_modules[index], settings)
        elif isinstance(settings, ConvolutionSettings):
            message = create_message(
                "modules.{index} is a convolution, but the file has no {index}.weight.", index=index
            )
            raise RefusalError(message, ("modules", str(index)), ErrorCode.CONFLICTING_FIELDS)
        elif settings:
            _append_layer(layers, index, settings.model_dump(exclude_unset=True))
        elif index - 1 not in saved_modules or index + 1 not in saved_modules:
            message = create_message(
                "Module {index} has no parameters, so the file doesn't record it. Describe it in modules: "
                "an activation, pooling, flatten or dropout.",
                index=index,
            )
            raise RefusalError(message, ("modules", str(index)), ErrorCode.MISSING_FIELD)
        elif options.activation:
            _append_layer(layers, index, {"type": "activation", "activation": options.activation})
        else:
            message = create_message(
                "The file doesn't record module {index}. Give activation, or describe it in modules."
            )
            raise RefusalError(message.with_values(index=index), ("activation",), ErrorCode.MISSING_FIELD)
    if activation := _LOSS_ACTIVATIONS.get(options.loss):
        if layers[max(layers)].get("activation") == activation:
            message = create_message(
                "The loss {loss} already applies {activation}. Leave out module {index}.",
                loss=options.loss,
                activation=activation,
                index=module_count - 1,
            )
            raise RefusalError(message, ("modules", str(module_count - 1)), ErrorCode.CONFLICTING_FIELDS)
        _append_layer(layers, module_count, {"type": "activation", "activation": activation})
    return layers


def _append_layer(layers: dict[int, Json], index: int, layer: Json) -> None:
    previous = layers.get(index - 1, {})
    if layer["type"] == "activation" and previous.get("type") in LAYER_TYPES.values():
        previous["activation"] = layer.get("activation", "linear")
    else:
        layers[index] = layer


def _create_saved_layer(index: int, module: Module, settings: StrictModel | None) -> Json:
    output_count, _, *kernel = shape = get_weight_shape(module)
    layer_type = LAYER_TYPES[len(shape)]
    layer = {"type": layer_type, "name": f"{layer_type}_{index}"}
    if not kernel and not settings:
        return layer | {"units": output_count}
    if isinstance(settings, ConvolutionSettings) and settings.type == layer_type:
        size = kernel[0] if len(set(kernel)) == 1 else kernel
        return layer | {"filters": output_count, "kernel": size} | settings.model_dump(exclude_unset=True)
    if kernel:
        message = create_message(
            "The file doesn't record the settings of module {index}. Give modules.{index} with type “{type}”, "
            "stride and padding.",
            index=index,
            type=layer_type,
        )
    else:
        message = create_message("Module {index} is an nn.Linear in the file. Remove modules.{index}.", index=index)
    raise RefusalError(
        message, ("modules", str(index)), ErrorCode.CONFLICTING_FIELDS if settings else ErrorCode.MISSING_FIELD
    )


def _get_input_shape(saved_modules: Mapping[int, Module], options: InferOptions) -> Shape:
    _, feature_count, *kernel = get_weight_shape(next(iter(saved_modules.values())))
    if not kernel:
        if options.input_shape:
            message = create_message("input_shape is only for a model with convolutions. Remove it.")
            raise RefusalError(message, ("input_shape",), ErrorCode.CONFLICTING_FIELDS)
        return Shape(VECTORS, (_BATCH_SIZE, feature_count))
    channel_count, *sizes = options.input_shape or [0]
    if (channel_count, len(sizes)) != (feature_count, len(kernel)):
        message = create_message(
            "input_shape must be the shape of one sample, which the file doesn't record: [{channels}, {axes}]. "
            "Grouped convolutions are not supported.",
            channels=feature_count,
            axes=create_message("length") if len(kernel) == 1 else create_message("height, width"),
        )
        raise RefusalError(
            message, ("input_shape",), ErrorCode.SHAPE_MISMATCH if options.input_shape else ErrorCode.MISSING_FIELD
        )
    if len(sizes) == 1:
        return Shape(SEQUENCES, (_BATCH_SIZE, sizes[0], channel_count), (sizes[0],) * _BATCH_SIZE)
    return Shape(IMAGES, (_BATCH_SIZE, channel_count, *sizes))


def _create_random_data(plan: Plan, loss: str) -> Json:
    """Return the request fields for a random batch in the shape of the plan's input."""
    shape = plan.input.shape
    data = {"task": "random", "batch": shape.batch_size, "features": shape.feature_count}
    sizes = set() if shape.axes == VECTORS else set(get_position_sizes(shape))
    if len(sizes) < 2:
        data |= {"size": sizes.pop()} if sizes else {}
        with suppress(RefusalError):
            parse_model(Noise, data)
            return {"data": data}
    rng = create_random(0, "data")  # The `random` task generates only square images, and limits `features` and `size`.
    target = create_random_target(rng, plan.output.shape, loss)
    return {"input": rng.standard_normal(shape.sizes).round(2), "target": target}
