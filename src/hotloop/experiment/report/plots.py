"""The report's figures, as SVG to put inline, or as files."""

import inspect
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter
from matplotlib.transforms import Bbox

from hotloop.experiment.report.table import CONTENDERS, mean_by_mode
from hotloop.pages.plotting import BLUE, GREEN, GREY, INK, OCHRE, ORANGE, PURPLE, STYLE, svg
from hotloop.support.files import atomic

_MODES = {"hybrid": ORANGE, "measure": BLUE, "model": GREEN, "random": GREY}
_LOOKS = {
    "original": (GREY, "s"),
    "auto_optimize": (BLUE, "|"),
    "numpy": (GREEN, "^"),
    "numba": (PURPLE, "v"),
    "docc": (OCHRE, "D"),
    "hotloop": (ORANGE, "o"),
}
_MAX_POINTS = 2000


def save(plot: Callable[[pd.DataFrame], Markup], rows: pd.DataFrame, path: Path, source: str = "") -> None:
    """One of the plots below as PDF or SVG, without a date. `source` is printed under it."""
    style: dict[Any, Any] = {**STYLE, "pdf.fonttype": 42, "svg.hashsalt": plot.__name__}
    date = "CreationDate" if path.suffix == ".pdf" else "Date"
    with matplotlib.rc_context(style), atomic(path) as scratch:
        figure = inspect.unwrap(plot)(rows)
        width, height = figure.get_size_inches()
        page = Bbox.from_extents(0, 0, width, height)
        if source:
            figure.text(0.01, 0, source, va="top", fontsize=8, fontstyle="italic")
            page = Bbox.from_extents(0, -0.2, max(width, 0.065 * len(source)), height)
        figure.savefig(scratch, metadata={date: None}, bbox_inches=page)


@svg
def sheet(cells: pd.DataFrame) -> Figure:
    """A table of texts, on a page of its size."""
    lines = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [0.2 + 0.075 * max(map(len, column)) for column in zip(*lines, strict=True)]
    figure = Figure(figsize=(sum(widths), 0.22 * len(lines)))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    table = axes.table(lines, colWidths=widths, bbox=Bbox.unit(), edges="open")
    table.auto_set_font_size(False)
    table.set_fontsize(8)
    for column in range(len(widths)):
        table[0, column].visible_edges = "B"
    return figure


def _log_ticks(axis: Axis, low: float, high: float, unit: str) -> None:
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 300 else (1,)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{unit}"))


@svg
def speedups(rows: pd.DataFrame) -> Figure:
    """`rows` has a `label` per kernel. A hollow marker is a failure, at the speedup that it counts as."""
    labels = list(dict.fromkeys(rows["label"]))
    figure = Figure(figsize=(9.6, 1.0 + max(0.34, 1.8 / len(labels)) * len(labels)))
    axes = figure.subplots()
    axes.axvline(1, color=BLUE, linewidth=1.2, label="auto_optimize (baseline)")
    for line in range(0, len(labels), 2):
        axes.axhspan(line - 0.5, line + 0.5, color="#f5f6f8", zorder=0)
    offsets = {"original": -0.3, "numpy": 0.3, "numba": -0.15, "docc": 0.15, "hotloop": 0}
    for contender, offset in (item for item in offsets.items() if item[0] in set(rows["contender"])):
        color, marker = _LOOKS[contender]
        own = rows[(rows["contender"] == contender) & rows["counted_speedup"].notna()]
        lines, ok = own["label"].map(labels.index).astype(float) + offset, own["status"] == "ok"
        axes.hlines(lines, own["counted_low"], own["counted_high"], color=color, linewidth=1.6)
        look: dict[str, Any] = {"marker": marker, "s": 46 if contender == "hotloop" else 24, "zorder": 3}
        axes.scatter(own["counted_speedup"][ok], lines[ok], color=color, label=CONTENDERS[contender], **look)
        axes.scatter(own["counted_speedup"][~ok], lines[~ok], facecolors="white", edgecolors=color, **look)
    ends = pd.concat([rows["counted_low"], rows["counted_speedup"], rows["counted_high"]])
    low, high = min(ends.min(), 1) / 1.3, max(ends.max(), 1) * 1.3
    axes.set(
        xscale="log", xlim=(low, high), ylim=(len(labels) - 0.5, -0.5), xlabel="speedup (right is faster)"
    )
    axes.set_yticks(range(len(labels)), labels, color=INK)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    _log_ticks(axes.xaxis, low, high, "\N{MULTIPLICATION SIGN}")
    figure.legend(loc="outside upper right", ncols=6)
    return figure


@svg
def ranking(rows: pd.DataFrame) -> Figure:
    """hotloop's speedups alone, from the least to the greatest."""
    own = rows[rows["contender"] == "hotloop"].sort_values("counted_speedup", kind="stable")
    figure = Figure(figsize=(9.6, 3.4))
    axes, places = figure.subplots(), range(len(own))
    axes.bar(places, own["counted_speedup"] - 1, bottom=1, color=ORANGE)
    axes.vlines(places, own["counted_low"], own["counted_high"], color=INK, linewidth=0.8)
    axes.axhline(1, color=BLUE, linewidth=1.2)
    axes.set(yscale="log", xlim=(-1, len(own)), title="Speedup over auto_optimize, with 95% intervals")
    axes.set_xticks(places, own["kernel"], rotation=60, ha="right", rotation_mode="anchor", fontsize=7.5)
    axes.grid(axis="x", visible=False)
    _log_ticks(axes.yaxis, *axes.get_ylim(), "\N{MULTIPLICATION SIGN}")
    return figure


@svg
def search_time(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.4, 3.4))
    axes = figure.subplots()
    for mode, own in mean_by_mode(rows).groupby("mode", sort=False):
        axes.plot(
            [0, *own["seconds"]],
            [1, *own["speedup"]],
            "o-",
            markersize=4,
            color=_MODES[str(mode)],
            label=mode,
        )
    axes.set(xlabel="search time (s)", ylabel="speedup over auto_optimize", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}\N{MULTIPLICATION SIGN}"))
    if len(rows):
        figure.legend(loc="outside upper right", ncols=4)
    return figure


def _scatter(axes: Axes, measured: pd.Series, predicted: pd.Series, unit: str, color: str) -> None:
    step = math.ceil(len(measured) / _MAX_POINTS)
    low, high = min(measured.min(), predicted.min()) / 1.3, max(measured.max(), predicted.max()) * 1.3
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.8)
    axes.scatter(measured.iloc[::step], predicted.iloc[::step], s=14, color=color, alpha=0.55, linewidths=0)
    axes.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    for axis in (axes.xaxis, axes.yaxis):
        _log_ticks(axis, low, high * 4, unit)


@svg
def held_out(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(3.4, 3.2))
    axes = figure.subplots()
    _scatter(axes, rows["measured"], rows["model"], "\N{MULTIPLICATION SIGN}", BLUE)
    axes.set(xlabel="measured speedup", ylabel="predicted speedup")
    return figure


@svg
def searched(candidates: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(3.4, 3.2))
    axes = figure.subplots()
    _scatter(axes, candidates["median_s"] * 1e3, candidates["predicted_s"] * 1e3, "", ORANGE)
    axes.set(xlabel="measured time (ms)", ylabel="predicted time (ms)")
    return figure


@svg
def training(curve: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(3.4, 3.2))
    axes = figure.subplots()
    axes.plot(curve["epoch"], curve["training_loss"], color=GREY, label="training")
    if curve["validation_loss"].notna().any():
        axes.plot(curve["epoch"], curve["validation_loss"], color=BLUE, label="validation")
    axes.axvline(curve["epoch"][curve["chosen"]].iloc[0], color=ORANGE, linestyle=":", label="epoch kept")
    axes.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend()
    return figure


@svg
def profiles(real: Mapping[str, Mapping[str, float]], dataset: Mapping[str, Mapping[str, float]]) -> Figure:
    """One panel per histogram. One that only a side has, such as library nodes, shows a real gap."""
    titles = sorted({*real, *dataset})
    lines = math.ceil(len(titles) / 3)
    figure = Figure(figsize=(9.6, 0.4 + 2.3 * lines))
    for number, title in enumerate(titles, start=1):
        axes = figure.add_subplot(lines, 3, number)
        bins = _occupied(real.get(title, {}), dataset.get(title, {}))
        for offset, shares, color, label in (
            (-0.2, real, ORANGE, "real kernels"),
            (0.2, dataset, BLUE, "dataset"),
        ):
            places = [place + offset for place in range(len(bins))]
            heights = [shares.get(title, {}).get(name, 0) for name in bins]
            axes.bar(places, heights, 0.4, color=color, label=label if number == 1 else None)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(bins)), bins, fontsize=7.5, **slant if len("".join(bins)) > 20 else {})
        axes.set_title(title)
        axes.grid(axis="x", visible=False)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _occupied(first: Mapping[str, float], second: Mapping[str, float]) -> list[str]:
    bins = [name for name in {**first, **second} if first.get(name) or second.get(name)]
    return sorted(bins, key=int) if all(name.isdigit() for name in bins) else bins


@svg
def failures(counts: pd.DataFrame) -> Figure:
    """`counts` has a row per stage and a column per status."""
    figure = Figure(figsize=(9.6, 0.9 + 0.35 * len(counts)))
    axes = figure.subplots()
    start = pd.Series(0.0, counts.index)
    colors = iter(matplotlib.color_sequences["Dark2"][1:] * len(counts.columns))
    for status in counts.columns:
        share = counts[status] / counts.sum(axis=1)
        axes.barh(
            counts.index,
            share,
            0.6,
            left=start,
            label=status,
            color="#bfe3d5" if status == "ok" else next(colors),
        )
        start += share
    axes.set_xlim(0, 1)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=6)
    return figure
