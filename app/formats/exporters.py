"""Export of a trace as an .npz archive, and of one array as CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from ...engine.execution.trace import Trace
from ...engine.rules.expressions import ArrayRef

_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[-=+@＝＋－＠])|^(?=[\t\r\n])""")
"""The positions in a label at which a spreadsheet could start a cell with a formula.

A spreadsheet that splits at semicolons or tabs ignores the quotes around a comma-separated field, so a cell can also
start after one of those separators or after a line break, and its own leading quotes are removed.
"""


def serialize_npz(trace: Trace, tensor_names: Iterable[str], given: bool) -> bytes:
    """Return the arrays of the tensors in `tensor_names` as an .npz file, keyed by address.

    `given` keeps only the values from which another program can compute the rest.
    """
    names = set(tensor_names)
    arrays = {
        address: trace[address]
        for address, array_ref in trace.array_refs.items()
        if array_ref.tensor.name in names
        and (not given or (array_ref.kind == "value" and array_ref.tensor.source != "computed"))
    }
    for name, shape in (("lengths", trace.plan.input.shape), ("decoder_lengths", trace.plan.decoder_shape)):
        if shape and shape.is_padded:
            arrays[name] = np.array(shape.lengths)
    if not given:
        arrays["loss"] = np.array(trace.loss)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def serialize_csv(trace: Trace, array_ref: ArrayRef) -> bytes:
    """Return the array `array_ref` as UTF-8 CSV, without padded time steps.

    The last axis (unless it is time) gives the columns, and each other axis has a column of indices.
    """
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_STRINGS).writerows(_iterate_rows(trace, array_ref))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the BOM to detect UTF-8.


def _iterate_rows(trace: Trace, array_ref: ArrayRef) -> Iterator[list[object]]:
    tensor, array, labels = array_ref.tensor, trace[array_ref.address], trace.prepared_step.labels
    shape = tensor.shape
    has_column_axis = len(shape.axes) > 1 and shape.axes[-1] != "time"
    row_axes = shape.axes[:-1] if has_column_axis else shape.axes
    tokens = labels and labels.get_time_step_labels(shape)
    column_names = (
        [f"{shape.axes[-1]} {number}" for number in range(shape.sizes[-1])] if has_column_axis else [array_ref.address]
    )
    is_output = tensor is trace.plan.output or tensor.role == "target"
    if labels and shape.axes[-1] == "unit":
        names = labels.classes or labels.targets if is_output else tensor is trace.plan.input and labels.features
        column_names = names or column_names
    yield [*row_axes, *(["token"] if tokens else []), *map(_escape_formula, column_names)]
    for index in np.ndindex(array.shape[: len(row_axes)]):
        if not shape.lengths or index[1] < shape.lengths[index[0]]:
            numbers = [number if math.isfinite(number) else "#NUM!" for number in np.ravel(array[index]).tolist()]
            yield [*index, *([_escape_formula(tokens[index[0]][index[1]])] if tokens else []), *numbers]


def _escape_formula(label: str) -> str:
    """Return `label` with an apostrophe wherever a spreadsheet would otherwise evaluate it as a formula."""
    return _FORMULA_START.sub("'", label)
