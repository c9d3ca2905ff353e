"""The result of the search, and the causes that are found without recomputation."""

from dataclasses import dataclass

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import format_shape
from ..execution.trace import format_element_address
from .array_transforms import TRANSPOSED_MESSAGE
from .comparison import Comparison
from .mutations import format_names
from .replay import find_sources
from .submission import SubmittedArray

_MAX_SUGGESTED_ADDRESS_COUNT = 4
_PADDING_MESSAGE = create_message(
    "{array} is correct at every valid time step, but nonzero on the padding. Multiply it by the mask."
)


@dataclass(frozen=True)
class Cause:
    kind: str
    message: LocalizedMessage
    explains: list[str]
    """The addresses of the wrong arrays that this mistake reproduces. Any other wrong array has a second cause."""
    searched_all: bool = True
    """False if some hypotheses were skipped because they exceeded the search budget."""


def find_evident_cause(comparison: Comparison) -> Cause | None:
    """Return the cause that the first wrong array's shape, axis order or non-finite elements show, if any."""
    first_wrong = comparison.get_first_wrong()
    shape = first_wrong.array_ref.tensor.shape
    axes = ", ".join(shape.axes)
    if first_wrong.actual is None:
        message = create_message(
            "{array} has shape {actual}, expected {expected} ({axes}). Check which axes your code sums over.",
            array=first_wrong.address,
            actual=format_shape(first_wrong.given_shape),
            expected=format_shape(shape.sizes),
            axes=axes,
        )
        return Cause("wrong_shape", message, [first_wrong.address])
    if first_wrong.is_correct:
        transposed_addresses = [
            submitted.address
            for submitted in comparison.submitted_arrays
            if submitted.is_transposed and submitted.is_correct
        ]
        return Cause(
            "transposed", TRANSPOSED_MESSAGE.with_values(array=first_wrong.address, axes=axes), transposed_addresses
        )
    if (non_finite := np.argwhere(~np.isfinite(first_wrong.actual) & np.isfinite(first_wrong.expected))).size:
        message = create_message(
            "{element} is NaN or infinite, but the expected value is finite. Check for log(0), a division by 0, an "
            "overflow in exp, or an uninitialized array.",
            element=format_element_address(first_wrong.array_ref, tuple(non_finite[0])),
        )
        affected = [
            each.address for each in comparison.comparable_arrays if not np.isfinite(np.asarray(each.actual)).all()
        ]
        return Cause("non_finite", message, affected)
    return None


def describe_unknown_cause(comparison: Comparison, searched_all: bool) -> Cause:
    """Return a diagnosis of the first wrong array when no hypothesis reproduces it."""
    first_wrong = comparison.get_first_wrong()
    assert first_wrong.actual is not None
    shape = first_wrong.array_ref.tensor.shape
    if shape.is_padded and not (first_wrong.find_mismatches(first_wrong.expected) & shape.valid_mask).any():
        return Cause(
            "padding_not_masked", _PADDING_MESSAGE.with_values(array=first_wrong.address), [first_wrong.address]
        )
    if not np.isfinite(first_wrong.expected).all():
        message = create_message(
            "The expected {array} overflows, so it cannot be compared. Use smaller weights or fewer time steps."
        )
    elif not first_wrong.actual.any():
        message = create_message(
            "{array} is all zeros. Check that your code assigns it, and accumulates into it in every loop iteration."
        )
    elif searched_all:
        message = _describe_sources(comparison, first_wrong)
    else:
        message = create_message(
            "This network is too large to test every known mistake, and none of those tested reproduces your {array}. "
            "Run the same code with fewer units, samples or time steps."
        )
    return Cause("unknown", message.with_values(array=first_wrong.address), [])


def _describe_sources(comparison: Comparison, first_wrong: SubmittedArray) -> LocalizedMessage:
    """Locate the bug by the inputs of `first_wrong`. Only submitted inputs are known to be correct."""
    trace = comparison.trace
    terms = trace.rules[first_wrong.address]
    if not terms and first_wrong.array_ref.kind == "value":
        return create_message(
            "{array} is given, not computed, and yours differs. Run your code on this network's input and parameters."
        )
    read_addresses = find_sources(trace, {first_wrong.address: terms})[first_wrong.address]
    read_addresses |= {element.array_ref.address for term in terms for element in term.dependencies}
    sources = [address for address in trace if address in read_addresses and address != first_wrong.address]
    missing = [address for address in sources if address not in comparison.verdicts]
    # Arrays that the request gives have no rule.
    if computed := [address for address in missing if trace.rules[address]]:
        message = create_message(
            "No known mistake reproduces your {array}. To locate the bug, also submit its inputs: {names}."
        )
        return message.with_values(names=", ".join(computed[:_MAX_SUGGESTED_ADDRESS_COUNT]))
    if missing:
        return create_message(
            "No known mistake reproduces your {array}. Either the line that computes it is wrong, or your code has "
            "other values for {names}. Submit those too, to determine which.",
            names=format_names(missing),
        )
    if not sources:
        return create_message("{array} must be 0, because the loss does not depend on it.")
    return create_message(
        "No known mistake reproduces your {array}, and its inputs are correct up to that point. So the bug is in the "
        "line that computes it."
    )
