"""The report: one HTML page that needs no network and no script."""

from importlib.metadata import version
from typing import Any

import pandas as pd
import yaml

from hotloop.experiment.peers import PEERS
from hotloop.experiment.report import plots
from hotloop.experiment.report.accelerate import savings
from hotloop.experiment.report.backends import by_model, costs
from hotloop.experiment.report.run import Run
from hotloop.experiment.report.table import CONTENDERS, KERNEL, mean_by_mode, mean_speedup, where_it_ran
from hotloop.experiment.report.traces import where_time_goes
from hotloop.measure.schedstat import BUSY
from hotloop.pages.templating import template

_MACHINE = [
    "cpu",
    "cores",
    "l1_bytes",
    "l2_bytes",
    "l3_bytes",
    "threads",
    "compiler",
    "flags",
    "blas",
    "dace",
]
_MAX_REASONS = 15


def render(run: Run) -> str:
    rows = run.comparison
    several = rows["suite"].nunique() > 1
    rows = rows.assign(label=rows["suite"] + "/" + rows["kernel"] if several else rows["kernel"])
    machines = _machines(run)
    contenders = {name: label for name, label in CONTENDERS.items() if name in set(rows["contender"])}
    peers = [name for name in PEERS if name in contenders]
    return template("hotloop.experiment.report", "report.html.j2").render(
        run=run,
        contenders=contenders,
        kernels=_kernels(run, rows),
        means={name: mean_speedup(rows, name) for name in contenders},
        gains={name: mean_speedup(rows, "hotloop", over=name) for name in ("original", "numpy", *peers)},
        peers={name: mean_speedup(where_it_ran(rows, name), "hotloop", over=name) for name in peers},
        modes_plot=None if run.modes is None else plots.search_time(run.modes),
        modes=None if run.modes is None else mean_by_mode(run.modes).groupby("mode", sort=False).last(),
        speedup_plot=plots.speedups(rows),
        programs=run.dataset.loc[run.dataset["status"] == "ok", "program_id"].nunique(),
        profile_plot=plots.profiles(run.kernel_profile["histograms"], run.dataset_profile["histograms"]),
        trace_plots={trace.name: where_time_goes(trace) for trace in run.traces},
        benches=by_model(run.backends),
        bench_plots={key: costs(own) for key, own in by_model(run.backends).items()},
        accelerated=[(result, savings(result)) for result in run.accelerated],
        machines=machines,
        busy=list(dict.fromkeys(rows.loc[rows["waiting"] > BUSY, "label"])),
        no_blas=any(machine["blas"] == "none" for machine in machines),
        config=yaml.safe_dump(dict(run.config), sort_keys=False, allow_unicode=True),
        version=version("hotloop"),
        **_model(run),
        **_failures(run),
    )


def _kernels(run: Run, rows: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            **own.iloc[0][["label", "preset"]],
            "rows": {row["contender"]: row for row in own.to_dict("records")},
            "tuning": run.tunings[key],
        }
        for key, own in rows.groupby(KERNEL, sort=False)
    ]


def _model(run: Run) -> dict[str, Any]:
    splits = run.metrics["splits"]
    judged = next((name for name in ("test", "validation") if splits[name]["metrics"]), None)
    held_out = run.predictions[(run.predictions["split"] == judged) & ~run.predictions["untransformed"]]
    timed = run.candidates.query("status == 'ok' and median_s > 0 and predicted_s > 0")
    return {
        "splits": splits,
        "judged": judged,
        "judged_programs": held_out["program"].nunique(),
        "trained": bool(run.curve["epoch"][run.curve["chosen"]].iloc[0]),
        "held_out_plot": plots.held_out(held_out) if judged else None,
        "searched_plot": plots.searched(timed) if len(timed) else None,
        "training_plot": plots.training(run.curve),
    }


def _failures(run: Run) -> dict[str, Any]:
    stages = {
        "dataset rows": run.dataset,
        "search candidates": run.candidates,
        "comparison rows": run.comparison,
    }
    rows = pd.concat([table[["status", "reason"]].assign(stage=stage) for stage, table in stages.items()])
    counts = rows.groupby(["stage", "status"], sort=False).size().unstack(fill_value=0)
    counts = counts[sorted(counts.columns, key=lambda status: (status != "ok", status))]
    failed = rows[(rows["status"] != "ok") & (rows["reason"].fillna("") != "")]
    reasons = failed.groupby(["stage", "status", "reason"]).size().sort_values(ascending=False, kind="stable")
    return {
        "counts": counts,
        "failure_plot": plots.failures(counts),
        "reasons": list(reasons.head(_MAX_REASONS).items()),
        "more_reasons": max(len(reasons) - _MAX_REASONS, 0),
    }


def _machines(run: Run) -> list[dict[str, Any]]:
    """Every distinct machine and toolchain behind the numbers."""
    rows = pd.concat([table.reindex(columns=_MACHINE) for table in (run.comparison, run.dataset)])
    return rows.dropna(subset="cpu").drop_duplicates().fillna(0).to_dict("records")
