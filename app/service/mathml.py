"""Conversion of LaTeX to MathML, which browsers render natively."""

from functools import lru_cache

from latex2mathml.converter import convert


@lru_cache(maxsize=4096)
def convert_to_mathml(latex: str) -> str:
    """Return `latex` as a `<math>` element. The converter escapes nothing, so `latex` must not contain user text."""
    return convert(latex)
