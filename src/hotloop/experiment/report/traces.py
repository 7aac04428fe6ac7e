"""The report's part on traces."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hotloop.pages.plotting import BLUE, GREEN, GREY, ORANGE, svg
from hotloop.support.files import read_text

_OPERATORS, _RANKS = 8, 16
_PARTS = {
    "compute_only_ms": ("computing", BLUE),
    "overlapped_ms": ("both", GREEN),
    "communication_only_ms": ("communicating", ORANGE),
    "idle_ms": ("neither", GREY),
}


@dataclass(frozen=True)
class TraceRun:
    name: str
    analysis: dict[str, Any]
    replay: dict[str, Any]
    fidelity: dict[str, Any]
    simulation: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "TraceRun":
        names = ("analysis.json", "replay.json", "synth/fidelity.json", "simulation.json")
        return cls(folder.name, *(json.loads(read_text(folder / name)) for name in names))


@svg
def where_time_goes(run: TraceRun) -> Figure:
    """On the left the slowest operators, as recorded and replayed. On the right each rank's step."""
    figure = Figure(figsize=(9.6, 3.0))
    left, right = figure.subplots(1, 2, width_ratios=(5, 4))
    rows = run.analysis["operators"][:_OPERATORS]
    replayed = {
        row["name"]: row["replayed_ms"] / run.analysis["steps"] for row in run.replay.get("by_operator", ())
    }
    places = range(len(rows))
    left.barh(
        [n - 0.2 for n in places],
        [row["device_ms"] or row["host_ms"] for row in rows],
        0.4,
        color=BLUE,
        label="recorded",
    )
    left.barh(
        [n + 0.2 for n in places],
        [replayed.get(row["name"], 0) for row in rows],
        0.4,
        color=ORANGE,
        label="replayed",
    )
    left.set_yticks(places, [row["name"].removeprefix("aten::")[:36] for row in rows])
    left.set(xlabel="ms per step and rank", title="Slowest operators")
    left.legend(loc="lower right")
    ranks = run.analysis["by_rank"][:_RANKS]
    labels, reached = [f"rank {row['rank']}" for row in ranks], [0.0] * len(ranks)
    for key, (label, colour) in _PARTS.items():
        right.barh(labels, [row[key] for row in ranks], 0.6, left=reached, color=colour, label=label)
        reached = [start + row[key] for start, row in zip(reached, ranks, strict=True)]
    right.set(xlabel="ms per step", title="Overlap")
    right.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=4, columnspacing=1, handlelength=1)
    for axes in (left, right):
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
    return figure
