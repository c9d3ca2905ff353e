"""Conversion of a request's input, or its dataset's, to a padded array and its shape."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..common.arrays import create_ragged_error, describe_array_shape, parse_padded_array
from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits
from ..common.messages import create_message
from ..common.randomness import create_random
from ..common.shapes import IMAGES, LAYOUT_NAMES, SEQUENCES, TOKENS, VECTORS, Array, Axes, Shape
from ..datasets.base import Batch, InputSpec
from ..graph.layer_tree import walk_layers
from ..graph.plan import Layer
from ..layers.embedding import Embedding
from ..layers.recurrent.encoder_decoder import EncoderDecoder
from .schema import Step


def infer_input_spec(layers: Sequence[Layer]) -> InputSpec:
    """Return the input that `layers` accept: vectors, unless a layer requires another layout."""
    leaf_layers = [layer for layer in walk_layers(layers) if not layer.child_branches]
    has_decoder = any(type(layer) is EncoderDecoder for layer in leaf_layers)
    if type(first := leaf_layers[0]) is Embedding:
        return InputSpec(TOKENS, has_decoder, first.vocabulary)
    restricted_layouts = {layer.accepted_layouts for layer in leaf_layers if VECTORS not in layer.accepted_layouts}
    return InputSpec(
        IMAGES if (IMAGES,) in restricted_layouts else SEQUENCES if restricted_layouts else VECTORS, has_decoder, None
    )


def create_batch(request: Step, input_spec: InputSpec, step_index: int, *, limits: Limits) -> Batch:
    """Return the request's own batch, or its dataset's batch for `step_index` and `input_spec`."""
    if request.data is None:
        for field in ("input", "target"):
            if getattr(request, field) is None:
                raise RefusalError(
                    create_message("{field} is missing. Specify input and target, or data.", field=field),
                    (field,),
                    ErrorCode.MISSING_FIELD,
                )
        if request.decoder_input is not None and not input_spec.has_decoder:
            message = create_message("decoder_input applies only to an encoder_decoder layer. Remove it.")
            raise RefusalError(message, ("decoder_input",), ErrorCode.CONFLICTING_FIELDS)
        return Batch(request.input, request.target, request.decoder_input, request.labels)
    for field in ("input", "target", "lengths", "decoder_input", "labels"):
        if getattr(request, field) is not None:
            raise RefusalError(
                create_message("data generates its own {field}. Remove one of the two.", field=field),
                (field,),
                ErrorCode.CONFLICTING_FIELDS,
            )
    return request.data.sample_batch(
        create_random(request.seed, "data", step_index if request.data.is_resampled else 0), input_spec, limits
    )


def parse_input(data: object, lengths: list[int] | None, layout: Axes, *, limits: Limits) -> tuple[Array, Shape, bool]:
    """Convert `data` to a batch for a network that accepts `layout`, with `lengths` valid time steps if given.

    Return the zero-padded array, its shape, and whether `data` was one sample without the batch axis.
    """
    x, ragged_lengths = parse_padded_array(data, ("input",), limits=limits)
    is_unbatched = not ragged_lengths and x.ndim == (1 if layout in (VECTORS, TOKENS) else 2)
    if is_unbatched:
        x = x.reshape((1,) * (len(layout) - x.ndim) + x.shape)
    axes = {2: TOKENS if layout == TOKENS else VECTORS, 3: SEQUENCES, 4: IMAGES}.get(x.ndim)
    if axes is None or (layout == TOKENS and axes != TOKENS):
        message = create_message(
            "input has shape {actual}, but the network expects {layout}.",
            actual=describe_array_shape(x),
            layout=LAYOUT_NAMES[layout],
        )
        raise RefusalError(message, ("input",), ErrorCode.SHAPE_MISMATCH)
    if ragged_lengths and "time" not in axes:
        raise create_ragged_error(data, ("input",))
    shape = _create_shape(x, axes, _resolve_lengths(x, axes, ragged_lengths, lengths), "input")
    x = shape.mask_padding(x)
    if axes == TOKENS and (x.min() < 0 or (x != np.floor(x)).any()):
        raise RefusalError(
            create_message("input must contain token ids: non-negative integers."), ("input",), ErrorCode.INVALID_VALUE
        )
    return x, shape, is_unbatched


def parse_decoder_input(data: object, batch_size: int, is_unbatched: bool, *, limits: Limits) -> tuple[Array, Shape]:
    """Convert `data` to (`batch_size`, time, unit), and return it with its shape.

    The batch axis is optional if the input `is_unbatched`.
    """
    x, ragged_lengths = parse_padded_array(data, ("decoder_input",), limits=limits)
    if is_unbatched and x.ndim == 2:
        x = x[None]
    if x.ndim != 3 or len(x) != batch_size:
        message = create_message(
            "decoder_input has shape {actual}, expected the axes (batch, time, unit) with batch size {batch}.",
            actual=describe_array_shape(x),
            batch=batch_size,
        )
        raise RefusalError(message, ("decoder_input",), ErrorCode.SHAPE_MISMATCH)
    return x, _create_shape(x, SEQUENCES, ragged_lengths, "decoder")


def _create_shape(x: Array, axes: Axes, lengths: tuple[int, ...], timeline: Literal["input", "decoder"]) -> Shape:
    if "time" not in axes:
        return Shape(axes, x.shape)
    return Shape(axes, x.shape, lengths or (x.shape[1],) * len(x), timeline)


def _resolve_lengths(
    x: Array, axes: Axes, ragged_lengths: tuple[int, ...], explicit_lengths: list[int] | None
) -> tuple[int, ...]:
    if explicit_lengths is None:
        return ragged_lengths
    if "time" not in axes:
        message = create_message(
            "lengths applies only to sequences, but input contains {layout}.", layout=LAYOUT_NAMES[axes]
        )
    elif len(explicit_lengths) != len(x):
        message = create_message(
            "lengths has length {count}, expected the batch size, {batch}.", count=len(explicit_lengths), batch=len(x)
        )
    elif any(
        length > steps for length, steps in zip(explicit_lengths, ragged_lengths or (x.shape[1],) * len(x), strict=True)
    ):
        message = create_message("lengths exceeds the number of time steps of a sample in input.")
    else:
        return tuple(explicit_lengths)
    raise RefusalError(message, ("lengths",), ErrorCode.SHAPE_MISMATCH)
