"""Glyphs as line segments, and their rasterization.

A point is (x, y), each from −1 to 1, with y increasing downwards like an image's rows.
"""

import numpy as np

from ..common.shapes import Array

type Stroke = list[tuple[float, float]]


def _create_arc(x: float, y: float, width: float, height: float, start: float = 0, end: float = 360) -> Stroke:
    """Return an elliptic arc around (x, y), clockwise from `start` to `end` degrees; 0 is to the right."""
    angles = np.radians(np.linspace(start, end, 11))
    return list(zip(x + width * np.cos(angles), y + height * np.sin(angles), strict=True))


def _create_segments(*strokes: Stroke) -> Array:
    """Return the segments of the polylines `strokes`: (segment, end, coordinate)."""
    return np.concatenate([np.stack([stroke[:-1], stroke[1:]], axis=1) for stroke in strokes]).astype(np.float64)


DIGITS = {
    "0": _create_segments(_create_arc(0, 0, 0.62, 1)),
    "1": _create_segments([(-0.4, -0.55), (0.1, -1), (0.1, 1)]),
    "2": _create_segments([*_create_arc(0, -0.5, 0.58, 0.5, 190, 390), (-0.6, 1), (0.65, 1)]),
    "3": _create_segments(
        _create_arc(-0.05, -0.52, 0.58, 0.48, 210, 450), _create_arc(-0.05, 0.48, 0.65, 0.52, 270, 510)
    ),
    "4": _create_segments([(0.35, 1), (0.35, -1), (-0.7, 0.42), (0.7, 0.42)]),
    "5": _create_segments([(0.55, -1), (-0.45, -1), *_create_arc(-0.05, 0.38, 0.65, 0.62, 230, 510)]),
    "6": _create_segments([(0.35, -1), (-0.25, -0.5), *_create_arc(0, 0.45, 0.6, 0.55, 190, 550)]),
    "7": _create_segments([(-0.62, -1), (0.62, -1), (-0.2, 1)]),
    "8": _create_segments(_create_arc(0, -0.54, 0.5, 0.46), _create_arc(0, 0.46, 0.62, 0.54)),
    "9": _create_segments([(-0.35, 1), (0.25, 0.5), *_create_arc(0, -0.45, 0.6, 0.55, 10, 370)]),
}
SHAPES = {
    "○": _create_segments(_create_arc(0, 0, 0.95, 0.95)),
    "□": _create_segments([(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9), (-0.9, -0.9)]),
    "△": _create_segments([(0, -0.95), (0.95, 0.85), (-0.95, 0.85), (0, -0.95)]),
    "+": _create_segments([(0, -1), (0, 1)], [(-1, 0), (1, 0)]),
}


def rasterize_segments(segments: Array, image_size: int) -> Array:
    """Return an anti-aliased (`image_size`, `image_size`) image that is 1 on `segments` (segment, end, coordinate)."""
    centers = (np.arange(image_size) + 0.5) * 2 / image_size - 1
    # Complex numbers make the subtraction and projection of points concise.
    pixels = (centers + 1j * centers[:, None])[..., None]
    start, end = (segments[..., 0] + 1j * segments[..., 1]).T
    along = ((pixels - start) / (end - start)).real.clip(0, 1)
    pixel_distances = np.abs(pixels - start - along * (end - start)).min(axis=-1) * image_size / 2
    return np.asarray(np.clip(0.7 + image_size / 28 - pixel_distances, 0, 1))
