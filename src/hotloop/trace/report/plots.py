"""The plots of a trace's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hotloop.pages.plotting import BLUE, GREEN, GREY, INK, OCHRE, ORANGE, PURPLE, svg
from hotloop.trace.analyse.device import device_work, queue
from hotloop.trace.analyse.run import HOST, NETWORK, WAITING, Run
from hotloop.trace.analyse.views import printable

_COLOURS = {
    "data": OCHRE, "forward": BLUE, "backward": GREEN, "optimiser": PURPLE, "other": GREY, "transfer": ORANGE,
    "waiting": "#dfe3e8",
}  # fmt: skip
_PIXELS, _MOST_LANES, _MOST_LINES, _MOST_POINTS, _LABELS = 900, 32, 8, 300, 5
_APART = (0.6, 0.4)
"""In powers of ten: how far a label keeps from the others, across or up."""


def _kinds(nodes: pd.DataFrame) -> pd.Series:
    return nodes["phase"].mask(nodes["on"] == NETWORK, "transfer").mask(nodes["on"] == WAITING, "waiting")


def _legend(figure: Figure, kinds: Any) -> None:
    patches = [Patch(color=colour, label=name) for name, colour in _COLOURS.items() if name in set(kinds)]
    figure.legend(handles=patches, loc="outside upper left", ncols=len(_COLOURS))


@svg
def steps(run: Run) -> Figure:
    """What the critical path consists of in each step."""
    nodes = run.all_nodes[run.all_nodes["step"].isin(run.step_numbers)]
    sums = nodes["critical"].groupby([nodes["step"], _kinds(nodes)]).sum().unstack(fill_value=0.0) / 1000
    figure = Figure(figsize=(9.5, 2.6))
    axes, bottom = figure.subplots(), np.zeros(len(sums))
    for kind in (kind for kind in _COLOURS if kind in sums):
        axes.bar(sums.index, sums[kind], 0.8, bottom, color=_COLOURS[kind])
        bottom += sums[kind].to_numpy()
    axes.set(xlabel="Step", ylabel="Critical path, ms")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(figure, sums.columns[sums.sum() > 0])
    return figure


def _bars(nodes: pd.DataFrame, first: float, pixel: float) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """Each pixel goes to the kind that fills most of it, so that the page does not grow with the trace."""
    edges, filled = first + pixel * np.arange(_PIXELS + 1), {}
    for kind, own in nodes.groupby(_kinds(nodes)):
        moments = np.concatenate([own["estimated_start"], own["estimated_start"] + own["own"]])
        order = np.argsort(moments, kind="stable")
        is_busy = np.repeat([1, -1], len(own))[order].cumsum()[:-1] > 0
        elapsed = np.append(0, (np.diff(moments[order]) * is_busy).cumsum())
        filled[kind] = np.diff(np.interp(edges, moments[order], elapsed))
    shares = pd.DataFrame(filled)
    winners = shares.idxmax(axis=1).where(shares.sum(axis=1) > pixel / 4) if filled else pd.Series()
    for kind in filled:
        changes = np.flatnonzero(np.diff(np.pad((winners == kind).to_numpy(int), 1))).reshape(-1, 2)
        yield str(kind), [((edges[a] - first) / 1000, (b - a) * pixel / 1000) for a, b in changes]


@svg
def timeline(run: Run, step: int | None) -> Figure:
    """One step as the estimate runs it, with the critical path above and under each lane."""
    nodes = run.all_nodes if step is None else run.all_nodes[run.all_nodes["step"] == step]
    first = nodes["estimated_start"].min()
    pixel = max((nodes["estimated_start"] + nodes["own"]).max() - first, 1) / _PIXELS
    shown = nodes[nodes["rank"].isin([trace.rank for trace in run.shown]) & (nodes["own"] > 0)]
    weights = shown.groupby(["rank", "lane"])[["critical", "own"]].sum()
    kept = set(weights.nlargest(_MOST_LANES, ["critical", "own"]).index)
    lanes = sorted(
        (each for each in shown.groupby(["rank", "lane"]) if each[0] in kept),
        key=lambda each: (each[0][0], each[1]["on"].iloc[0] != HOST),
    )
    rows = [("critical path", nodes[nodes["critical"] > 0])]
    rows += [(printable(f"rank {rank}, {lane}"[:40]), own) for (rank, lane), own in lanes]
    figure = Figure(figsize=(9.5, 0.9 + 0.3 * len(rows)))
    axes = figure.subplots()
    for row, (_, own) in enumerate(rows):
        for kind, bars in _bars(own, first, pixel):
            axes.broken_barh(bars, (row - 0.35, 0.55), color=_COLOURS[kind], linewidth=0)
        for _, bars in _bars(own[own["critical"] > 0], first, pixel) if row else ():
            axes.broken_barh(bars, (row + 0.24, 0.12), color=INK, linewidth=0)
    axes.set_yticks(range(len(rows)), [name for name, _ in rows])
    axes.set(xlabel="ms", xlim=(0, pixel * _PIXELS / 1000), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
    _legend(figure, _kinds(nodes).unique())
    return figure


@svg
def roofline(rows: pd.DataFrame, gflop_s: float, gb_s: float) -> Figure:
    rows = rows[rows["gflop_s"] > 0].head(_MOST_POINTS)
    figure = Figure(figsize=(9.5, 3.6))
    axes, ridge = figure.subplots(), gflop_s / gb_s
    ends = np.array(
        [min(rows["flops_per_byte"].min(), ridge) / 2, ridge, max(rows["flops_per_byte"].max(), ridge) * 2]
    )
    axes.plot(ends, np.minimum(ends * gb_s, gflop_s), color=INK, linewidth=1)
    sizes = 8 + 250 * rows["ms"] / rows["ms"].max()
    colours = np.where(rows["bound"] == "compute", BLUE, ORANGE)
    axes.scatter(rows["flops_per_byte"], rows["gflop_s"], sizes, colours, alpha=0.55, linewidths=0)
    named = np.empty((0, 2))
    for row in rows.drop_duplicates("name").head(_LABELS).itertuples():
        place = np.log10([row.flops_per_byte, row.gflop_s])
        if (np.abs(named - place) > _APART).any(axis=1).all():
            name, named = printable(row.name.removeprefix("aten::")[:30]), np.vstack([named, place])
            axes.annotate(name, (row.flops_per_byte, row.gflop_s), (6, -11), textcoords="offset points")
    axes.set(xscale="log", yscale="log", xlabel="FLOPs per byte", ylabel="GFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
        axis.set_minor_formatter(FuncFormatter(lambda *_: ""))
    return figure


def _lines(series: dict[str, pd.Series], label: str) -> Figure:
    """Each by milliseconds, as its highest value in each pixel."""
    figure = Figure(figsize=(9.5, 2.4))
    axes = figure.subplots()
    for name in sorted(series, key=lambda name: -series[name].max())[:_MOST_LINES]:
        own = series[name]
        pixel = (own.index.max() - own.index.min()) / _PIXELS or 1
        groups = own.groupby(own.index // pixel * pixel)
        points = pd.concat([groups.max(), groups.last()]).sort_index(kind="stable")
        axes.plot(points.index, points, drawstyle="steps-post", linewidth=1, label=printable(name[:40]))
    axes.set(xlabel="ms", ylabel=label)
    figure.legend(loc="outside upper left", ncols=4)
    return figure


@svg
def memory(rows: pd.DataFrame) -> Figure:
    groups = rows.set_index("ms").groupby(["rank", "memory"])["allocated_bytes"]
    return _lines({f"rank {rank}, {name}": own / 1e6 for (rank, name), own in groups}, "Allocated, MB")


@svg
def queues(run: Run) -> Figure:
    groups = device_work(run.nodes).dropna(subset="queued").groupby(["rank", "lane"])
    lengths = {f"rank {rank}, {lane}": queue(own) for (rank, lane), own in groups}
    return _lines({name: own.set_axis(own.index / 1000) for name, own in lengths.items()}, "Launches waiting")
