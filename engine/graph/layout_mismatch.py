"""The message for a layer whose input has the wrong axes."""

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import IMAGES, LAYOUT_NAMES, SEQUENCES, TOKENS, VECTORS, Axes, Shape


def describe_layout_mismatch(actual: Shape, accepted_layouts: tuple[Axes, ...]) -> LocalizedMessage:
    if actual.axes == IMAGES:
        remedy = (
            create_message("Insert a flatten layer before it.")
            if VECTORS in accepted_layouts
            else create_message("Remove it, or use sequences as the input.")
        )
    elif accepted_layouts == (TOKENS,):
        remedy = create_message("Make it the first layer.")
    elif accepted_layouts == (IMAGES,) and actual.axes == SEQUENCES:
        remedy = create_message(
            "If these are images, add a channel axis after the batch axis; for sequences, use conv1d."
        )
    elif actual.axes == TOKENS:
        remedy = create_message("Insert an embedding layer before it.")
    else:
        remedy = create_message("Move it before the layer that outputs vectors, or change the input.")
    expected = LAYOUT_NAMES[accepted_layouts[0]]
    for layout in accepted_layouts[1:]:
        expected = create_message("{one} or {other}", one=expected, other=LAYOUT_NAMES[layout])
    return create_message(
        "expects {expected}, but received {actual}. {remedy}",
        actual=actual.describe_layout(),
        expected=expected,
        remedy=remedy,
    )
