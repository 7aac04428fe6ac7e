"""Figures and LaTeX tables for a paper, from tables of measurements."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hotloop.experiment.report import plots, searches, variants
from hotloop.experiment.report.table import (
    CONTENDERS,
    KERNEL,
    mean_by_mode,
    mean_speedup,
    read_csv,
    write_csv,
)
from hotloop.pages.templating import figures
from hotloop.support.files import write_text

REFERENCE = "Reference results of the hotloop project, not measured in this run"
STORED = "Stored results, not measured in this run"
_BOOKKEEPING = ["version", "cpu", "baseline", "threads_used", "config_id", "note", "spread", "repro", "log"]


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


def draw_reference(tables: Sequence[Path], folder: Path) -> None:
    """The published tables. Each file says whose they are, wherever it is copied to."""
    for path in tables:
        draw(read_csv(path), folder / path.stem, REFERENCE)


def draw(rows: pd.DataFrame, stem: Path, source: str = "") -> None:
    """STEM.csv, STEM.tex and STEM.pdf. The PDF is the table's plot if it has one, as is STEM.svg."""
    pdf, svg = Path(f"{stem}.pdf"), Path(f"{stem}.svg")
    if "contender" in rows:
        if rows["suite"].nunique() > 1:
            rows = rows.assign(kernel=rows["suite"].astype(str) + "/" + rows["kernel"].astype(str))
        table, ordered = by_kernel(rows), rows.sort_values(KERNEL, kind="stable")
        plots.save(plots.speedups, ordered.assign(label=ordered["kernel"]), pdf, source)
        plots.save(plots.ranking, rows, svg, source)
    elif "judged_machine" in rows:
        table = variants.for_reading(rows)
        plots.save(plots.sheet, table, pdf, source)
        figures_of = {
            variants.ablation: variants.ablated(rows),
            variants.learning_curve: variants.by_size(rows),
        }
        for plot, own in figures_of.items():
            for suffix in ("pdf", "svg") if len(own) > 1 else ():
                plots.save(plot, own, Path(f"{stem}_{plot.__name__}.{suffix}"), source)
    elif "ranking_s" in rows and rows["median_ms"].notna().any():
        table = searches.compare_searches(rows)
        for path in (pdf, svg):
            plots.save(searches.ratios, table, path, source)
        draw(searches.search_costs(rows), Path(f"{stem}_costs"), source)
    elif "mode" in rows:
        table = mean_by_mode(rows).groupby("mode", sort=False).last().reset_index()
        for path in (pdf, svg):
            plots.save(plots.search_time, rows, path, source)
    else:
        table = rows.drop(columns=_BOOKKEEPING, errors="ignore")
        cells = table.map(lambda cell: _signed(cell) if isinstance(cell, float) else str(cell))
        plots.save(plots.sheet, cells.mask(table.isna(), ""), pdf, source)
    write_csv(table.assign(source=source) if source else table, Path(f"{stem}.csv"))
    latex = table.to_latex(index=False, escape=True, float_format=_signed, na_rep="")
    if source:
        note = rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\footnotesize {source}}} \\"
        latex = latex.replace(r"\end{tabular}", f"{note}\n\\end{{tabular}}")
    write_text(Path(f"{stem}.tex"), latex.replace("\N{EN DASH}", "--"))
