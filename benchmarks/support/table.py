"""A benchmark's result."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def __str__(self) -> str:
        rule = ["---", *["---:"] * (len(self.columns) - 1)]
        lines = ["| " + " | ".join(map(str, row)) + " |" for row in (self.columns, rule, *self.rows)]
        return "\n\n".join(filter(None, [f"### {self.title}", "\n".join(lines), self.note]))


def format_milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds * 1000:,.0f} ms"


def format_ratio(value: float) -> str:
    return f"{value:.1f}×"
