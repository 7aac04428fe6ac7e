"""What `explain` returns, as text and as HTML with a roofline plot."""

import html
import io
import linecache
import os
from dataclasses import dataclass
from itertools import groupby

from hotloop.search.budget import duration

_COLUMNS = ("Nest", "Lines", "Time", "Runs", "Threads", "SIMD", "Of its limit")
_NEGLIGIBLE = 0.005


@dataclass(frozen=True)
class Nest:
    lines: list[tuple[str, int]]
    seconds: float
    """Of all its runs in one call, as are `flops` and `bytes`."""
    runs: int
    threads: str
    simd: str
    flops: float
    bytes: float
    peak_flops: float
    bandwidth: float
    """The machine's, for as much data as the nest touches."""

    @property
    def limit(self) -> str:
        """The resource that it comes closer to using up."""
        shares = {"bandwidth": self.bytes / self.bandwidth, "arithmetic": self.flops / self.peak_flops}
        name = max(shares, key=shares.__getitem__)
        return (
            f"{shares[name] / self.seconds:.0%} of {name}" if shares[name] and self.seconds else "not known"
        )


@dataclass(frozen=True)
class Kernel:
    file: str
    line: int
    seconds: float
    speedup: float | None
    is_tuned: bool
    changes: list[str]
    nests: list[Nest]

    @property
    def summary(self) -> str:
        text = f"{os.path.basename(self.file)}:{self.line}: a {'tuned ' * self.is_tuned}kernel"
        text += f" takes {duration(self.seconds)}"
        text += (
            f", and was {self.speedup:.3g} times as fast as Python when it was checked."
            if self.speedup
            else "."
        )
        return text + f" hotloop {'; '.join(self.changes)}." * bool(self.changes)

    @property
    def shown(self) -> list[Nest]:
        return [each for each in self.nests if each.seconds >= _NEGLIGIBLE * self.seconds]


@dataclass(frozen=True)
class LeftToPython:
    file: str
    line: int
    reason: str

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True, repr=False)
class Explanation:
    function: str
    threads: int
    kernels: list[Kernel]
    left: list[LeftToPython]

    @property
    def _title(self) -> str:
        if self.left and not self.kernels:
            return f"`{self.function}` runs in Python."
        how = "is compiled in part" if self.left else "is compiled whole"
        return f"`{self.function}` {how}, with {self.threads} thread{'s' * (self.threads > 1)}."

    def _tables(self) -> list[tuple[Kernel, list[tuple[str, ...]]]]:
        numbers = iter(range(1, 1 + sum(len(each.nests) for each in self.kernels)))
        return [
            (
                k,
                [
                    (
                        str(next(numbers)),
                        _lines(n.lines, k.file),
                        duration(n.seconds),
                        str(n.runs),
                        n.threads,
                        n.simd,
                        n.limit,
                    )
                    for n in k.shown
                ],
            )
            for k in self.kernels
        ]

    def __repr__(self) -> str:
        lines = [self._title]
        for kernel, rows in self._tables():
            lines += ["", kernel.summary]
            widths = [max(map(len, column)) for column in zip(_COLUMNS, *rows, strict=True)]
            lines += [
                "  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (_COLUMNS, *rows) if rows
            ]
        lines += ["", "Python runs:"] * bool(self.left)
        for each in self.left:
            lines += [
                f"  {os.path.basename(each.file)}:{each.line}: {each.reason}",
                *[f"      {each.source}"] * bool(each.source),
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align: left">{html.escape(each)}</{tag}>' for each in cells)
                + "</tr>"
            )

        parts = [f"<p>{html.escape(self._title)}</p>"]
        for kernel, rows in self._tables():
            table = f"<table>{row(_COLUMNS, 'th')}{''.join(row(each, 'td') for each in rows)}</table>"
            parts += [f"<p>{html.escape(kernel.summary)}</p>", *[table] * bool(rows)]
        if self.left:
            rows = [
                (f"{os.path.basename(each.file)}:{each.line}", each.source, each.reason) for each in self.left
            ]
            parts.append(
                f"<table>{row(('Python runs', 'Source', 'Why'), 'th')}"
                f"{''.join(row(each, 'td') for each in rows)}</table>"
            )
        return "\n".join([*parts, _roofline([nest for kernel in self.kernels for nest in kernel.shown])])


def _lines(lines: list[tuple[str, int]], home: str) -> str:
    texts = []
    for file, group in groupby(lines, key=lambda line: line[0]):
        runs = [
            [n for _, (_, n) in run]
            for _, run in groupby(enumerate(group), key=lambda pair: pair[1][1] - pair[0])
        ]
        prefix = f"{os.path.basename(file)}:" * (file != home)
        texts.append(prefix + ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs))
    return " ".join(texts)


def _roofline(nests: list[Nest]) -> str:
    """As SVG, with a roof for each bandwidth."""
    points = {
        number: each for number, each in enumerate(nests, 1) if each.flops and each.bytes and each.seconds
    }
    if not points:
        return ""
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    intensities = [each.flops / each.bytes for each in points.values()]
    across = np.geomspace(min(*intensities, 0.1) / 2, max(*intensities, 10) * 2, 200)
    for bandwidth in sorted({each.bandwidth for each in points.values()}):
        own = {number: each for number, each in points.items() if each.bandwidth == bandwidth}
        peak = next(iter(own.values())).peak_flops
        (roof,) = axes.loglog(
            across, np.minimum(across * bandwidth, peak) / 1e9, label=f"{bandwidth / 1e9:.0f} GB/s"
        )
        for number, each in own.items():
            place = each.flops / each.bytes, each.flops / each.seconds / 1e9
            axes.plot(*place, "o", color=roof.get_color())
            axes.annotate(str(number), place, xytext=(5, -3), textcoords="offset points")
    axes.set(xlabel="Operations per byte", ylabel="GFLOP/s, in float64")
    axes.legend(title="Bandwidth for the nest's data", frameon=False)
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return "<svg" + text.getvalue().partition("<svg")[2]
