"""Shapes with named axes, and the lengths of the sequences in a padded batch."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .messages import LocalizedMessage, create_message

Array = NDArray[np.float64]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
Axes = tuple[str, ...]

VECTORS: Axes = ("batch", "unit")
SEQUENCES: Axes = ("batch", "time", "unit")
IMAGES: Axes = ("batch", "channel", "row", "col")
TOKENS: Axes = ("batch", "time")

_MAX_CACHED_MASK_SIZE = 20_000

LAYOUT_NAMES = {
    VECTORS: create_message("vectors (batch, unit)"),
    SEQUENCES: create_message("sequences (batch, time, unit)"),
    IMAGES: create_message("images (batch, channel, row, col)"),
    TOKENS: create_message("token ids (batch, time)"),
}


class Shape(NamedTuple):
    """The names and sizes of an array's axes. Axis 0 is the batch, unless the array is a parameter."""

    axes: Axes
    sizes: tuple[int, ...]
    lengths: tuple[int, ...] = ()
    """Each sample's number of valid (unpadded) time steps. Empty without a time axis."""
    timeline: Literal["input", "decoder"] | None = None
    """The sequence whose tokens label the time axis, as long as the time steps correspond one to one."""

    @property
    def element_count(self) -> int:
        """The number of elements, including padding."""
        return math.prod(self.sizes)

    @property
    def batch_size(self) -> int:
        """The size of axis 0."""
        return self.sizes[0]

    @property
    def feature_axis(self) -> int:
        """The index of the unit or channel axis."""
        return 1 if self.axes == IMAGES else len(self.axes) - 1

    @property
    def feature_count(self) -> int:
        """The number of units or channels."""
        return self.sizes[self.feature_axis]

    @property
    def is_padded(self) -> bool:
        """Whether any sample is shorter than the time axis."""
        return bool(self.lengths) and min(self.lengths) < self.sizes[1]

    @property
    def valid_mask(self) -> Mask:
        """True at valid time steps: (batch, time, 1, …), which broadcasts against an array of this shape."""
        is_small = len(self.lengths) * self.sizes[1] <= _MAX_CACHED_MASK_SIZE
        return (_get_cached_valid_mask if is_small else _create_valid_mask)(
            self.lengths, self.sizes[1], len(self.sizes)
        )

    def with_feature_count(self, count: int) -> Shape:
        """Return this shape with `count` units or channels."""
        sizes = list(self.sizes)
        sizes[self.feature_axis] = count
        return Shape(self.axes, tuple(sizes), self.lengths, self.timeline)

    def to_vector_shape(self, unit_count: int) -> Shape:
        """Return the shape (batch, `unit_count`)."""
        return Shape(VECTORS, (self.batch_size, unit_count))

    def mask_padding(self, array: Array) -> Array:
        """Return `array` with 0 at padded time steps. Multiplying by the mask would turn their ∞ into NaN."""
        return np.where(self.valid_mask, array, 0.0) if self.lengths and self.is_padded else array

    def match_padding(self, array: Array) -> Array:
        """Return `array` (batch, time, …), which has the same lengths, padded or trimmed to this time axis."""
        if not self.lengths or array.shape[1] == self.sizes[1]:
            return array
        max_length = max(self.lengths)
        result = np.zeros((len(array), self.sizes[1], *array.shape[2:]))
        result[:, :max_length] = array[:, :max_length]
        return result

    def describe_layout(self) -> LocalizedMessage:
        """Return the sizes and the axis names for use in a message."""
        return create_message("{sizes} {layout}", layout=LAYOUT_NAMES[self.axes], sizes=format_shape(self.sizes))


def format_shape(sizes: tuple[int, ...]) -> str:
    """Return `sizes` as text, such as "2 × 3"."""
    return " × ".join(map(str, sizes)) or "1"


def _create_valid_mask(lengths: tuple[int, ...], time_step_count: int, rank: int) -> Mask:
    valid_mask = np.arange(time_step_count) < np.array(lengths)[:, None]
    valid_mask.setflags(write=False)
    return valid_mask.reshape(valid_mask.shape + (1,) * (rank - 2))


_get_cached_valid_mask = lru_cache(maxsize=16)(_create_valid_mask)
