"""Conversion of a request's target to the shape of the network's output."""

from collections.abc import Iterator

import numpy as np

from ..common.arrays import describe_array_shape, parse_padded_array
from ..common.errors import ErrorCode, RefusalError
from ..common.limits import Limits
from ..common.messages import LocalizedMessage, create_message
from ..common.randomness import Random
from ..common.shapes import IMAGES, Array, Shape, format_shape

_PATH = ("target",)

PROBABILITY_SUM_TOLERANCE = 0.011
"""The accepted deviation of a sum of probabilities from 1. Three times 0.33 passes."""


def parse_target(data: object, output: Shape, loss: str, allow_flat: bool = True, *, limits: Limits) -> Array:
    """Return the target `data` as an array of the shape `output`, or raise `RefusalError`.

    `data` has the output's axes or, if `loss` is cross_entropy, one class index in place of each feature vector.
    A batch of one sample may omit the batch axis. With `allow_flat`, a single row or column that has exactly the
    required number of elements is reshaped in row-major order.
    """
    y, ragged_lengths = parse_padded_array(data, _PATH, limits=limits)
    axis = output.feature_axis
    classes = Shape(output.axes, output.sizes[:axis] + output.sizes[axis + 1 :], output.lengths)
    accepted_shapes = (output, classes) if loss == "cross_entropy" else (output,)
    for candidate in (y,) if ragged_lengths else _iterate_candidates(y, accepted_shapes, allow_flat):
        for shape in accepted_shapes:
            if _has_shape(candidate, ragged_lengths, shape):
                y = shape.mask_padding(shape.match_padding(candidate))
                return _encode_one_hot(y, output) if shape is classes else _check_probabilities(y, output, loss)
    message = _describe_mismatch(y, ragged_lengths, output, classes if loss == "cross_entropy" else None)
    raise RefusalError(message, _PATH, ErrorCode.SHAPE_MISMATCH)


def _iterate_candidates(y: Array, accepted_shapes: tuple[Shape, ...], allow_flat: bool) -> Iterator[Array]:
    """Yield the interpretations of `y`, the most literal first."""
    yield y
    output = accepted_shapes[0]
    if output.batch_size == 1:
        yield y[None]
        if output.axes == IMAGES and y.ndim == 2:
            yield y[None, None]
    if allow_flat and y.ndim <= 2 and y.squeeze().ndim <= 1:
        yield from (y.reshape(shape.sizes) for shape in accepted_shapes if shape.element_count == y.size)


def create_random_target(random: Random, output: Shape, loss: str) -> Array:
    """Return a target of the shape `output` that is valid for `loss`, drawn from `random`."""
    axis = output.feature_axis
    if loss == "cross_entropy":
        classes = random.randint(output.feature_count, size=output.sizes[:axis] + output.sizes[axis + 1 :])
        return _encode_one_hot(classes.astype(np.float64), output)
    return output.mask_padding(random.random_sample(output.sizes).round(0 if loss == "binary_cross_entropy" else 2))


def _has_shape(y: Array, ragged_lengths: tuple[int, ...], shape: Shape) -> bool:
    if not shape.lengths:
        return not ragged_lengths and y.shape == shape.sizes
    if y.ndim != len(shape.sizes) or (len(y), *y.shape[2:]) != (shape.batch_size, *shape.sizes[2:]):
        return False
    return ragged_lengths == shape.lengths if ragged_lengths else y.shape[1] in (shape.sizes[1], max(shape.lengths))


def _encode_one_hot(classes: Array, output: Shape) -> Array:
    axis, count = output.feature_axis, output.feature_count
    numbers = np.arange(count).reshape(-1, *[1] * (len(output.sizes) - 1 - axis))
    y = classes.reshape(output.with_feature_count(1).sizes) == numbers
    if np.count_nonzero(y) < classes.size:
        message = create_message(
            "target contains the class {actual}, but the output size is {count}, so class indices range from 0 to"
            " {last}.",
            actual=f"{classes[~y.any(axis)][0]:g}",
            count=count,
            last=count - 1,
        )
        raise RefusalError(message, _PATH, ErrorCode.INDEX_OUT_OF_RANGE)
    return output.mask_padding(y.astype(np.float64))


def _check_probabilities(y: Array, output: Shape, loss: str) -> Array:
    if loss in ("cross_entropy", "binary_cross_entropy") and (y.min() < 0 or y.max() > 1):
        message = create_message("For {loss}, target must contain probabilities from 0 to 1.", loss=loss)
        raise RefusalError(message, _PATH, ErrorCode.INVALID_VALUE)
    if loss == "cross_entropy":
        sum_errors = output.mask_padding(np.abs(y.sum(output.feature_axis, keepdims=True) - 1))
        if sum_errors.max() > PROBABILITY_SUM_TOLERANCE:
            message = create_message(
                "For cross_entropy, target must contain class indices, or probabilities that sum to 1."
            )
            raise RefusalError(message, _PATH, ErrorCode.INVALID_VALUE)
    return y


def _describe_mismatch(
    y: Array, ragged_lengths: tuple[int, ...], output: Shape, classes: Shape | None
) -> LocalizedMessage:
    if ragged_lengths and output.lengths and ragged_lengths != output.lengths:
        return create_message(
            "target has the sequence lengths {actual}, expected the output's: {expected}.",
            actual=list(ragged_lengths),
            expected=list(output.lengths),
        )
    actual, expected = describe_array_shape(y), output.describe_layout()
    if classes is None:
        return create_message(
            "target has shape {actual}, but the output is {expected}. Change one to match the other.",
            actual=actual,
            expected=expected,
        )
    return create_message(
        "target has shape {actual}, but the output is {expected}. Expected class indices of shape {classes}, "
        "or probabilities of the output's shape.",
        actual=actual,
        expected=expected,
        classes=format_shape(classes.sizes),
    )
