"""The mistakes that matching arrays cannot rule out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..common.messages import LocalizedMessage, create_message
from ..layers.recurrent.unrolled import get_unrolled_rnns
from .comparison import Comparison
from .mutations import format_names
from .neutral_values import find_neutral_tensors

type CaveatKind = Literal[
    "neutral_values", "zero_data", "zero_arrays", "single_sample", "single_step", "mean_not_checked", "not_given"
]


@dataclass(frozen=True)
class Caveat:
    """One limitation of an `ok` verdict."""

    kind: CaveatKind
    message: LocalizedMessage
    addresses: list[str]


def find_caveats(comparison: Comparison) -> Iterator[Caveat]:
    """Yield the mistakes that would not change the arrays of `comparison`, which are all correct."""
    trace, submitted_arrays = comparison.trace, comparison.submitted_arrays
    given = {submitted.address for submitted in submitted_arrays}
    data = [tensor.value.address for tensor in trace.plan.tensors.values() if tensor.role in ("input", "target")]
    backward = [submitted for submitted in submitted_arrays if submitted.array_ref.kind in ("delta", "grad")]
    groups: list[tuple[CaveatKind, LocalizedMessage, list[str]]] = [
        (
            "neutral_values",
            create_message(
                "Code that omits {names} would also pass: their values (0, 1 or the identity) have no effect."
            ),
            [tensor.value.address for tensor in find_neutral_tensors(trace)],
        ),
        (
            "zero_data",
            create_message("Every element of {names} is 0, so code that ignores it could also pass."),
            [address for address in data if not trace[address].any()],
        ),
        (
            "zero_arrays",
            create_message("Every element of {names} is 0 here, which many incorrect formulas also produce."),
            [
                submitted.address
                for submitted in backward
                if submitted.cancellation_scale or not submitted.expected.any()
            ],
        ),
        (
            "not_given",
            create_message("Not submitted, so not checked: {names}."),
            [each.grad.address for each in trace.plan.parameters.values() if each.grad.address not in given],
        ),
    ]
    for kind, message, addresses in groups:
        if addresses:
            names = format_names([address.removesuffix(".value") for address in addresses])
            yield Caveat(kind, message.with_values(names=names), addresses)
    if comparison.convention and not any(submitted.array_ref.kind == "grad" for submitted in submitted_arrays):
        message = create_message("No gradient was submitted, so the division by {scale} is not checked.")
        yield Caveat("mean_not_checked", message.with_values(scale=comparison.convention.scale), [])
    if trace.plan.input.shape.batch_size == 1:
        message = create_message("The batch has one sample, so a missing sum or mean over samples cannot be detected.")
        yield Caveat("single_sample", message, [])
    if any(
        max(unrolled.shape.lengths) == 1 for node in trace.plan.nodes.values() for unrolled in get_unrolled_rnns(node)
    ):
        message = create_message("The sequences have one time step, so a mistake in the recurrence cannot be detected.")
        yield Caveat("single_step", message, [])
