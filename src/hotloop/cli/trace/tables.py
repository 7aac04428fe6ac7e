"""Rows of figures as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from hotloop.trace.analyse.views import printable


def figure(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return printable(value if len(value) <= 60 else f"{value[:57]}...")
    return f"{value:,.0f}" if abs(value) >= 100 or abs(value - round(value)) < 1e-6 else f"{value:.3g}"


def _cell(column: str, value: Any) -> str:
    return "unknown" if value is None and column.endswith(("bytes", "flops")) else figure(value)


def table(title: str, rows: Sequence[Mapping[str, Any]], top: int | None = None) -> str:
    """The columns are the rows' keys. Without rows there is no text."""
    if not rows:
        return ""
    shown, names = rows[:top], list(rows[0])
    cells = [
        [name.replace("_", " ") for name in names],
        *([_cell(name, row[name]) for name in names] for row in shown),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(rows[0][name], str) else ">" for name in names]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True))
        for line in cells
    ]
    more = f" ({len(shown)} of {len(rows):,})" if len(shown) < len(rows) else ""
    return "\n".join(["", f"{title}{more}", *(f"  {line}".rstrip() for line in lines), ""])


def as_recorded(figures: Mapping[str, Any]) -> str:
    if not figures["recorded_ms"]:
        return ""
    low, high = map(figure, figures["recorded_range_ms"])
    return (
        f" (recorded: {figure(figures['recorded_ms'])} ms{f', from {low} to {high} by rank' * (low != high)})"
    )
