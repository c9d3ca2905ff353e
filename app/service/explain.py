"""The formula and terms of one element."""

from dataclasses import dataclass

from pydantic import Field

from ...engine import ExecutionContext, run
from ...engine.analysis.explain import Explanation, explain_element
from ...engine.analysis.finite_difference import FiniteDifference, compute_finite_difference
from .mathml import convert_to_mathml
from .requests import StepRequest


class ExplainRequest(StepRequest):
    cell: str = Field(max_length=200, description="An element's address, such as `hidden.z.delta[0,1]`.")
    skip_copies: bool = Field(False, description="If the element is a copy of another, explain its source.")


@dataclass(frozen=True, kw_only=True)
class ExplainReport(Explanation):
    formula: str
    mathml: list[str]
    """`pieces`, as MathML."""
    symbols: dict[str, str]
    """Each factor's `latex`, as MathML."""
    estimate: FiniteDifference | None
    """The finite difference, for an element of a δ or a gradient."""


def get_explanation(request: ExplainRequest, context: ExecutionContext) -> ExplainReport:
    """Return the formula of the element `cell`, and the values of its terms."""
    trace = run(request.step, context)
    explanation = explain_element(trace, request.cell, request.skip_copies)
    array_ref, index = trace.parse_element_address(explanation.cell, ("cell",))
    return ExplainReport(
        **vars(explanation),
        formula=" ".join(explanation.pieces),
        mathml=[convert_to_mathml(piece) for piece in explanation.pieces],
        symbols={
            factor.latex: convert_to_mathml(factor.latex) for term in explanation.terms for factor in term.factors
        },
        estimate=compute_finite_difference(trace, array_ref, index) if array_ref.kind in ("delta", "grad") else None,
    )
