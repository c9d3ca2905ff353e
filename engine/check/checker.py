"""Checks the arrays of a user's backward pass: finds the first wrong array and the mistake that caused it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..execution.prepared_step import ignore_float_errors
from ..execution.trace import Trace
from .causes import Cause
from .caveats import Caveat, find_caveats
from .comparison import compare_submission
from .conventions import Convention
from .search import find_cause
from .verdict import Verdict


@dataclass(frozen=True)
class CheckResult:
    ok: bool
    """Whether every submitted array is correct for this request."""
    first_wrong: str | None
    cause: Cause | None
    arrays: dict[str, Verdict]
    """By address, in computation order."""
    convention: Convention | None
    """Null if each δ includes the loss's full mean, as in the trace."""
    caveats: list[Caveat]
    """If `ok`, the mistakes that these arrays cannot rule out."""


def check(trace: Trace, mine: Mapping[str, object]) -> CheckResult:
    """Compare `mine`, a mapping from address to array, with `trace`.

    Each array has the shape of `trace[address]`, apart from axes of size 1. The search for a cause uses the limits and
    cancellation of `trace.context`. Raises `RefusalError` for an unknown address or non-numeric data.
    """
    with ignore_float_errors():
        comparisons = compare_submission(trace, mine)
        comparison, cause = comparisons[0], None
        if comparison.first_wrong:
            comparison, cause = find_cause(comparisons)
        first_wrong = comparison.first_wrong
        caveats = [] if first_wrong else list(find_caveats(comparison))
        return CheckResult(
            not first_wrong,
            first_wrong.address if first_wrong else None,
            cause,
            comparison.verdicts,
            comparison.convention,
            caveats,
        )
