"""One table that compares all variants of the cost model, and its figures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, ScalarFormatter

from hotloop.costmodel import evaluate
from hotloop.costmodel.metrics import METRICS, by_program, with_intervals
from hotloop.costmodel.names import PREDICTORS, TWICE
from hotloop.experiment.workflow.models import OWN
from hotloop.pages.plotting import BLUE, GREY, ORANGE, error_bars, svg
from hotloop.support.errors import HotloopError

ALL = "all"
_BASELINES = [name for name in PREDICTORS if name != "model"]
_ALIKE = ["architecture", "without", "width", "members", "epochs", "fine_tune"]
_SETTINGS = [*_ALIKE, "machine"]
_LABELS = {
    "variant": "variant",
    "seeds": "seeds",
    "judged_on": "judged on",
    "judged_machine": "machine",
    "judged": "programs",
}
_HEADINGS = {
    "mape": "MAPE",
    "spearman": "Spearman",
    "near_spearman": "Spearman within 2x",
    "ndcg_at_1": "nDCG@1",
}


def compare_variants(
    variants: Mapping[str, Mapping[str, Any]], folders: Mapping[str, Sequence[Path]]
) -> pd.DataFrame:
    """A row for each predictor, split and machine. `folders` has one for each seed of a variant."""
    rows: list[dict[str, Any]] = []
    for name, settings in variants.items():
        seeds = [pd.read_parquet(folder / "predictions.parquet") for folder in folders[name]]
        trained = evaluate.METRICS.read_whole(folders[name][0] / "metrics.json")["splits"]["train"]
        described = {key: settings[key] for key in _SETTINGS} | {"without": " ".join(settings["without"])}
        described |= {"programs": trained["programs"], "is_subset": bool(settings["programs"])}
        if settings["fine_tune"] is True:  # The shipped model's are not the config's.
            described |= {"width": None, "members": None}
        rows += ({"variant": name, **described, **scores} for scores in _scores(seeds, "model"))
    if not any(row["judged_on"] == "test" for row in rows):
        raise HotloopError(
            "No program is left to judge the models. Raise generator.programs or model.test_share."
        )
    own = pd.read_parquet(folders[OWN][0] / "predictions.parquet")
    for name in (name for name in (*_BASELINES, TWICE) if name in own):
        rows += ({"variant": name, **scores} for scores in _scores([own], name))
    columns = [
        "variant",
        *_SETTINGS,
        "programs",
        "is_subset",
        "seeds",
        "judged_on",
        "judged_machine",
        "judged",
    ]
    columns += [name + end for name in METRICS for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(("programs", "width", "members", "epochs"), "Int64")
    )


def _scores(seeds: Sequence[pd.DataFrame], column: str) -> Iterator[dict[str, Any]]:
    seeds = [rows.dropna(subset=column) for rows in seeds]
    for split in (name for name in seeds[0]["split"].unique() if name != "validation"):
        tables = [by_program(rows[rows["split"] == split], column) for rows in seeds]
        machines = sorted(tables[0]["machine"].unique())
        for machine in [ALL, *machines * (len(machines) > 1)]:
            own = [table[(table["machine"] == machine) | (machine == ALL)] for table in tables]
            place = {"judged_on": split, "judged_machine": machine, "judged": len(own[0])}
            yield {"seeds": len(seeds), **place, **with_intervals(own)}


def for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    """With each interval in its metric's cell."""

    def cells(name: str) -> list[str]:
        number = "{:.1%}" if name == "mape" else "{:.3f}"
        forms = ["", number, number, f"{number} ({number} to {number})"]
        values = rows[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        return [forms[pd.notna(own).sum()].format(*own) for own in values]

    labels = rows[list(_LABELS)].astype(str).rename(columns=_LABELS)
    return labels.assign(**{_HEADINGS[name]: cells(name) for name in METRICS})


def _general(rows: pd.DataFrame) -> pd.DataFrame:
    """The test metrics of the variants that learnt from all machines."""
    rows = rows[(rows["judged_on"] == "test") & (rows["judged_machine"] == ALL) & rows["programs"].notna()]
    return rows[rows["machine"].fillna("") == ""].astype(dict.fromkeys([*_ALIKE, "is_subset"], str))


def ablated(rows: pd.DataFrame) -> pd.DataFrame:
    return _general(rows).query("is_subset == 'False' and fine_tune == 'False'")


def by_size(rows: pd.DataFrame) -> pd.DataFrame:
    """The variants that saw fewer programs, and the one with most seeds that is like them and saw all."""
    fewer, whole = (_general(rows).query(f"is_subset == '{each}'") for each in (True, False))
    whole = whole.merge(fewer[_ALIKE].drop_duplicates())
    whole = whole.sort_values("seeds", ascending=False, kind="stable").drop_duplicates(_ALIKE)
    return pd.concat([fewer, whole]).sort_values("programs")


def _errors(rows: pd.DataFrame, name: str) -> list[pd.Series]:
    return error_bars(rows[name], rows[f"{name}_low"], rows[f"{name}_high"])


@svg
def ablation(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 0.9 + 0.3 * len(rows)))
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("mape", "spearman"), strict=True):
        axes.errorbar(
            rows[name], range(len(rows)), xerr=_errors(rows, name), fmt="o", color=BLUE, ecolor=GREY
        )
        axes.set(xlabel=_HEADINGS[name], ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), rows["variant"])
    figure.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@svg
def learning_curve(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 3))
    for axes, name in zip(figure.subplots(1, 2), ("mape", "spearman"), strict=True):
        for _, own in rows.groupby(_ALIKE, dropna=False):
            sizes = own["programs"].astype(int)
            axes.errorbar(sizes, own[name], yerr=_errors(own, name), fmt="o-", color=ORANGE, ecolor=GREY)
        axes.set(xscale="log", xlabel="training programs", ylabel=_HEADINGS[name])
        axes.set_xticks(rows["programs"].astype(int).unique())
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure
