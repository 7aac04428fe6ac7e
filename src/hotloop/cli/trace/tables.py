"""Rows of figures as text for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from hotloop.trace.analyse.cells import cell, figure, heading
from hotloop.trace.analyse.views import printable


def table(title: str, rows: Sequence[Mapping[str, Any]], top: int | None = None) -> str:
    """The columns are the rows' keys. Without rows there is no text."""
    if not rows:
        return ""
    shown, names = rows[:top], list(rows[0])
    cells = [
        list(map(heading, names)),
        *([cell(row, name) for name in names] for row in shown),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(rows[0][name], str) else ">" for name in names]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True))
        for line in cells
    ]
    more = f" ({len(shown)} of {len(rows):,})" if len(shown) < len(rows) else ""
    return "\n".join(["", f"{title}{more}", *(f"  {line}".rstrip() for line in lines), ""])


def findings(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = ["", "Findings, with estimated savings"] if rows else []
    for number, row in enumerate(rows, 1):
        saving = f"{figure(row['saving_ms'])} ms ({row['saving_percent']:.0f}%)"
        text = f"{row['title']}. {row['evidence']} A step would be {saving} shorter if {row['condition']}."
        lines += textwrap.wrap(
            printable(text), 110, initial_indent=f"  {number}. ", subsequent_indent=" " * 5
        )
    return "".join(f"{line}\n" for line in lines)


def as_recorded(figures: Mapping[str, Any]) -> str:
    if not figures["recorded_ms"]:
        return ""
    low, high = map(figure, figures["recorded_range_ms"])
    return (
        f" (recorded: {figure(figures['recorded_ms'])} ms{f', from {low} to {high} by rank' * (low != high)})"
    )
