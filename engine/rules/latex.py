"""Rules as LaTeX. Only the engine's own symbols appear, never a user-supplied name."""

from collections.abc import Collection, Sequence

from .evaluate import find_summed_variables
from .expressions import MINUS_ONE, ArrayRef, Constant, ElementRef, Factor, Fallback, Term
from .index import get_index_symbol

_LATEX = {"γ": r"\gamma", "β": r"\beta", "x̂": r"\hat{x}"}


def format_equation(array_ref: ArrayRef, terms: Sequence[Term]) -> list[str]:
    """Return the equation of `array_ref` in pieces that can wrap: the left side, then each of `terms` with its sign."""
    return [format_left_side(array_ref), *add_signs([format_term(term) for term in terms] or ["0"])]


def add_signs(terms: Sequence[str]) -> list[str]:
    """Prefix the LaTeX `terms` with "=" for the first and "+" for each later one that is not negative."""
    return [f"= {terms[0]}", *(term if term.startswith("-") else f"+ {term}" for term in terms[1:])]


def format_left_side(array_ref: ArrayRef) -> str:
    """Return the LaTeX of one element of `array_ref`."""
    symbol = _format_symbol(array_ref.tensor.symbol, _get_subscripts(array_ref.get_element(), with_batch=False))
    if array_ref.kind == "delta":
        return rf"\frac{{\partial L}}{{\partial {symbol}}} = \delta {symbol}"
    return _format_array_symbol(array_ref, symbol)


def format_term(term: Term) -> str:
    """Return the LaTeX of `term`, with its sign, summation and condition."""
    summed = find_summed_variables(term)
    sign = "-" if any(factor is MINUS_ONE for factor in term.factors) else ""
    product = r"\,".join(_format_factor(factor, term, summed) for factor in term.factors if factor is not MINUS_ONE)
    if term.condition and term.condition.latex:
        product += rf"\,[{term.condition.latex}]"
    return sign + (rf"\sum_{{{','.join(map(get_index_symbol, summed))}}} {product}" if summed else product)


def format_factor(factor: Factor, term: Term) -> str:
    """Return the LaTeX of `factor` as a part of `term`."""
    return _format_factor(factor, term, find_summed_variables(term))


def _format_factor(factor: Factor, term: Term, summed: Collection[str]) -> str:
    if isinstance(factor, Constant):
        return "-1" if factor is MINUS_ONE else factor.latex
    if isinstance(factor, Fallback):
        return _format_factor(factor.first, term, summed)
    if isinstance(factor, ElementRef):
        return _format_element(factor, term, summed)
    latex = factor.latex
    for number, argument in enumerate(factor.arguments, 1):
        latex = latex.replace(f"#{number}", _format_factor(argument, term, summed))
    return latex


def _format_element(element: ElementRef, term: Term, summed: Collection[str]) -> str:
    tensor, target = element.array_ref.tensor, term.target.tensor
    symbol, superscripts = tensor.symbol, []
    if tensor.layer != target.layer and "loss" not in (tensor.layer, target.layer):
        if term.target.kind == "delta" and tensor.position > target.position:
            superscripts = ["l+1"]
        elif term.tag == "branch":
            superscripts = [r"\text{branch}"]
        else:
            symbol = "x"
    with_batch = any(name.startswith("batch") for name in summed)
    return _format_array_symbol(
        element.array_ref, _format_symbol(symbol, _get_subscripts(element, with_batch), superscripts)
    )


def _get_subscripts(element: ElementRef, with_batch: bool) -> list[str]:
    axes = element.array_ref.tensor.shape.axes
    return [index.latex for axis, index in zip(axes, element.indices, strict=True) if with_batch or axis != "batch"]


def _format_symbol(symbol: str, subscripts: Sequence[str], superscripts: Sequence[str] = ()) -> str:
    """W_xi with indices j, k becomes W^{xi}_{j,k}."""
    base, _, qualifier = symbol.partition("_")
    superscript = ",".join(filter(None, [qualifier, *superscripts]))
    latex = _LATEX.get(base, base) + (f"^{{{superscript}}}" if superscript else "")
    return latex + (f"_{{{','.join(subscripts)}}}" if subscripts else "")


def _format_array_symbol(array_ref: ArrayRef, symbol: str) -> str:
    if array_ref.kind == "grad":
        return rf"\frac{{\partial L}}{{\partial {symbol}}}"
    return {"value": symbol, "delta": rf"\delta {symbol}", "updated": rf"({symbol})_{{\text{{new}}}}"}[array_ref.kind]
