"""The report's part on backends."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from hotloop.pages.plotting import BLUE, GREY, svg

Rows = Sequence[Mapping[str, Any]]
_PANELS = {"median_ms": "One call, ms", "compile_s": "Compiling, s", "peak_mb": "Peak memory, MB"}


def by_model(rows: Rows) -> dict[tuple[str, int], Rows]:
    keys = dict.fromkeys((row["model"], row["threads"]) for row in rows)
    return {key: [row for row in rows if (row["model"], row["threads"]) == key] for key in keys}


@svg
def costs(rows: Rows) -> Figure:
    """A row without a ratio is grey, and one that failed has no bar."""
    figure = Figure(figsize=(9.6, 0.9 + 0.3 * len(rows)))
    panels, colours = figure.subplots(1, 3, sharey=True), [BLUE if row["speedup"] else GREY for row in rows]
    for axes, (key, title) in zip(panels, _PANELS.items(), strict=True):
        values = [row[key] or 0 if row["status"] == "ok" else 0 for row in rows]
        spread = [value * (row["spread"] or 0) for value, row in zip(values, rows, strict=True)]
        axes.barh(
            [row["backend"] for row in rows],
            values,
            0.6,
            color=colours,
            xerr=spread if key == "median_ms" else None,
        )
        axes.set(title=title, xlim=(0, None))
        axes.grid(axis="y", visible=False)
    panels[0].invert_yaxis()
    return figure
