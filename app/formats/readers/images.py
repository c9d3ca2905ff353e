"""Readers for PNG and JPEG images."""

import io
import struct
import warnings
from typing import TYPE_CHECKING

import numpy as np

from ....engine.common.messages import create_message
from .checks import (
    check_element_count,
    create_corrupt_file_error,
)
from .result import ParseResult, ParseState

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile


def read_png(body: bytes, state: ParseState) -> ParseResult:
    """Return the PNG image `body` as the array `data`, with axes (channel, row, col) and values from 0 to 1."""
    from PIL.PngImagePlugin import PngImageFile

    return _read_image(body, PngImageFile, "PNG", state)


def read_jpeg(body: bytes, state: ParseState) -> ParseResult:
    """Return the JPEG image `body` as the array `data`, with axes (channel, row, col) and values from 0 to 1."""
    from PIL.JpegImagePlugin import JpegImageFile

    return _read_image(body, JpegImageFile, "JPEG", state)


def _read_image(body: bytes, image_class: type[ImageFile], format_name: str, state: ParseState) -> ParseResult:
    try:
        # Pillow warns of malformed metadata, which does not affect the pixels.
        with warnings.catch_warnings(action="ignore"), image_class(io.BytesIO(body)) as image:
            return _decode_pixels(image, state)
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise create_corrupt_file_error(format_name) from error


def _decode_pixels(image: ImageFile, state: ParseState) -> ParseResult:
    from PIL import Image, ImageOps

    # So far only the header has been read.
    mode = "L" if image.mode in ("1", "L", "LA", "I;16") else "RGB"
    check_element_count(len(mode) * image.width * image.height, state.context.limits)

    decoded = ImageOps.exif_transpose(image)
    max_value = 65535 if decoded.mode == "I;16" else 255
    note = create_message("Read the image as (channel, row, col), and divided it by {max_value}.", max_value=max_value)
    state.notes.append(note)
    if max_value == 255:
        decoded = decoded.convert("RGBA")
        if decoded.getchannel("A").getextrema() != (255, 255):
            decoded = Image.alpha_composite(Image.new("RGBA", decoded.size, "white"), decoded)
            state.notes.append(create_message("Read transparent pixels as white."))
        decoded = decoded.convert(mode)
    channels = np.atleast_3d(np.asarray(decoded, dtype=np.float64)).transpose(2, 0, 1)
    return ParseResult({"data": np.ascontiguousarray(channels) / max_value})
