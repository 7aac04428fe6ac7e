"""The published tables and figures, from the stored measurements alone."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hotloop.files import write_text
from hotloop.report import plots
from hotloop.report.table import CONTENDERS, KERNEL, mean_by_mode, mean_speedup, read_csv, write_csv
from hotloop.report.templating import figures

_BOOKKEEPING = ["version", "cpu", "baseline", "threads_used", "config_id", "note", "spread"]


def by_kernel(rows: pd.DataFrame) -> pd.DataFrame:
    """A comparison with a line for each kernel, and then hotloop's geometric mean over each contender."""
    contenders = {name: label for name, label in CONTENDERS.items() if name in set(rows["contender"])}

    def interval(low: float, high: float) -> str:
        return f"{figures(low)} to {figures(high)}"

    lines = []
    for (_, kernel), own in rows.groupby(KERNEL):
        found = {row["contender"]: row for row in own.to_dict("records")}
        times = {
            f"{label} (ms)": figures(row["median_ms"])
            if (row := found[name])["status"] == "ok"
            else row["status"]
            for name, label in contenders.items()
            if name in found
        }
        ours = found["hotloop"]
        gain = {
            "speedup": figures(ours["counted_speedup"]),
            "95% interval": interval(ours["counted_low"], ours["counted_high"]),
        }
        lines.append({"kernel": kernel, **times, **gain})
    for name, label in contenders.items():
        if name != "hotloop" and (
            mean := mean_speedup(rows, "hotloop", None if name == "auto_optimize" else name)
        ):
            gain = {"speedup": figures(mean.value), "95% interval": interval(mean.low, mean.high)}
            lines.append({"kernel": f"mean of {mean.kernels} over {label}", **gain})
    return pd.DataFrame(lines).fillna("")


def _signed(value: float) -> str:
    return "-" * (value < 0) + figures(abs(value)) if value else "0"


def rebuild(tables: Sequence[Path], folder: Path) -> None:
    """NAME.csv, NAME.tex and NAME.pdf for each table. The PDF is its plot if it has one, as is NAME.svg."""
    for path in tables:
        rows = read_csv(path)
        if "contender" in rows:
            table, ordered = by_kernel(rows), rows.sort_values(KERNEL, kind="stable")
            plots.save_pdf(
                plots.speedups, ordered.assign(label=ordered["kernel"]), folder / f"{path.stem}.pdf"
            )
            write_text(folder / f"{path.stem}.svg", plots.ranking(rows))
        elif "mode" in rows:
            write_text(folder / f"{path.stem}.svg", plots.search_time(rows))
            table = mean_by_mode(rows).groupby("mode", sort=False).last().reset_index()
            plots.save_pdf(plots.search_time, rows, folder / f"{path.stem}.pdf")
        else:
            table = rows.drop(columns=_BOOKKEEPING, errors="ignore")
            cells = table.map(lambda cell: _signed(cell) if isinstance(cell, float) else str(cell))
            plots.save_pdf(plots.sheet, cells.mask(table.isna(), ""), folder / f"{path.stem}.pdf")
        write_csv(table, folder / f"{path.stem}.csv")
        latex = table.to_latex(index=False, escape=True, float_format=_signed, na_rep="")
        write_text(folder / f"{path.stem}.tex", latex.replace("\N{EN DASH}", "--"))
