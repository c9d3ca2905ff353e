"""The verdict on each submitted array, and the order of the wrong ones. Field names are JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..common.schema_types import FloatArray
from ..common.shapes import Mask
from ..execution.trace import Trace
from .submission import SubmittedArray


@dataclass(frozen=True)
class Verdict:
    ok: bool
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    given_shape: tuple[int, ...]
    true: FloatArray
    """The expected array. For a δ, it is multiplied by the convention's `scale`, if there is one."""
    mine: FloatArray | None = None
    """The submitted array in the layout of `true`. Null if its shape is incompatible."""
    difference: FloatArray | None = None
    """`mine` − `true`."""
    transposed: bool = False
    """Whether the axes were submitted in a different order, which is wrong even if every element matches."""
    wrong_cells: int = 0
    cell: tuple[int, ...] | None = None
    """The index of the first wrong element. In a recurrent layer, it is in the first wrong time step computed."""
    step: int | None = None
    """The time step of `cell`, from 0."""


def create_verdict(submitted: SubmittedArray) -> Verdict:
    """Return the element-wise comparison of `submitted` with its expected array."""
    shape = submitted.array_ref.tensor.shape
    expected = submitted.scale * submitted.expected
    common_fields = (shape.axes, shape.sizes, submitted.given_shape, expected)
    if submitted.actual is None:
        return Verdict(False, *common_fields)
    mismatches = submitted.find_mismatches(submitted.expected)
    index = _find_first_mismatch(submitted, mismatches) if mismatches.any() else None
    return Verdict(
        index is None and not submitted.is_transposed,
        *common_fields,
        mine=submitted.actual,
        difference=submitted.actual - expected,
        transposed=submitted.is_transposed,
        wrong_cells=int(mismatches.sum()),
        cell=index,
        step=index[1] if index and shape.lengths else None,
    )


def _find_first_mismatch(submitted: SubmittedArray, mismatches: Mask) -> tuple[int, ...]:
    tensor = submitted.array_ref.tensor
    if tensor.shape.lengths:
        # Prefer a valid time step: padded steps are not part of the computation.
        valid_mismatches = mismatches & tensor.shape.valid_mask
        mismatches = valid_mismatches if valid_mismatches.any() else mismatches
        time_steps = np.unique(np.nonzero(mismatches)[1])
        is_reversed = tensor.unrolled_name is not None and tensor.reverse != (submitted.array_ref.kind == "delta")
        time_step = time_steps[-1 if is_reversed else 0]
        sample, *rest = np.argwhere(mismatches[:, time_step])[0].tolist()
        return (sample, int(time_step), *rest)
    return tuple(np.argwhere(mismatches)[0].tolist())


def sort_verdicts(trace: Trace, verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
    """Return `verdicts` in the computation order of `trace`.

    A recurrent layer completes one time step before the next, so its arrays are sorted by their first wrong step.
    """
    ordered = []
    for stage in trace.stages:
        addresses = [array_ref.address for array_ref in stage.array_refs if array_ref.address in verdicts]
        if stage.time_steps:
            time_steps = [verdicts[address].step for address in addresses]
            sort_keys = [
                -np.inf if time_step is None else time_step * stage.time_steps.step for time_step in time_steps
            ]
            addresses = [addresses[index] for index in np.argsort(sort_keys, kind="stable")]
        ordered += addresses
    return {address: verdicts[address] for address in ordered}
