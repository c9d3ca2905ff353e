"""Localized descriptions of arrays and elements. Positions count from 1, as in textbooks; addresses count from 0."""

from collections.abc import Iterable

from ..common.messages import LocalizedMessage, create_message
from ..execution.trace import Trace
from ..rules.expressions import ArrayRef

_AXIS_TEMPLATES = {
    "batch": create_message("sample {number}"),
    "time": create_message("step {number}"),
    "key": create_message("key step {number}"),
    "unit": create_message("unit {number}"),
    "channel": create_message("channel {number}"),
    "row": create_message("row {number}"),
    "col": create_message("column {number}"),
    "out": create_message("unit {number}"),
    "in": create_message("input {number}"),
    "filter": create_message("filter {number}"),
    "offset": create_message("offset {number}"),
    "token": create_message("token id {index}"),
    "kernel_row": create_message("window row {number}"),
    "kernel_col": create_message("window column {number}"),
}

_ARRAY_TEMPLATES = {
    "value": create_message("The {title} of “{layer}”"),
    "delta": create_message("The derivative of the loss with respect to the {title} of “{layer}”"),
    "grad": create_message("The gradient of the {title} of “{layer}”, over the whole batch"),
    "updated": create_message("The {title} of “{layer}” after the update"),
}
_INPUT_AND_LOSS_TEMPLATES = {
    "value": create_message("The {title}"),
    "delta": create_message("The derivative of the loss with respect to the {title}"),
}


def describe_array(array_ref: ArrayRef) -> LocalizedMessage:
    """Return the description of `array_ref`, with its layer."""
    tensor = array_ref.tensor
    templates = _INPUT_AND_LOSS_TEMPLATES if tensor.layer in ("input", "loss") else _ARRAY_TEMPLATES
    return templates[array_ref.kind].with_values(title=tensor.title, layer=tensor.name.rpartition(".")[0])


def describe_element(trace: Trace, array_ref: ArrayRef, index: tuple[int, ...]) -> LocalizedMessage:
    """Return the description of the element `index` of `array_ref`, with its token if time steps have labels."""
    shape, labels = array_ref.tensor.shape, trace.prepared_step.labels
    tokens, parts = labels.get_time_step_labels(shape) if labels else None, []
    for axis, position in zip(shape.axes, index, strict=True):
        part = describe_position(axis, position)
        if axis == "time" and tokens and position < shape.lengths[index[0]]:
            part = create_message("{step} (“{token}”)", step=part, token=tokens[index[0]][position])
        if axis != "batch" or shape.batch_size > 1 or len(index) == 1:
            parts.append(part)
    return create_message("{what}: {where}", what=describe_array(array_ref), where=join_messages(parts))


def describe_position(axis: str, index: int) -> LocalizedMessage:
    """Return the name of the zero-based `index` on `axis`, such as "unit 1"."""
    return _AXIS_TEMPLATES[axis].with_values(number=index + 1, index=index)


def join_messages(parts: Iterable[LocalizedMessage]) -> LocalizedMessage:
    """Return `parts`, of which there is at least one, as a comma-separated list."""
    first, *rest = parts
    return create_message("{one}, {other}", one=first, other=join_messages(rest)) if rest else first
