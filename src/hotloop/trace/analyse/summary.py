"""The tables of `hotloop trace analyze`. Times are in milliseconds per step."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from hotloop.support.formats import Format
from hotloop.trace.analyse import breakdown, device, rates
from hotloop.trace.analyse.findings import findings
from hotloop.trace.analyse.idle import idle
from hotloop.trace.analyse.operators import by_name, by_shapes, critical_path
from hotloop.trace.analyse.outliers import outliers
from hotloop.trace.analyse.overlap import Timing
from hotloop.trace.analyse.run import Run, rows_of
from hotloop.trace.convert.rank import uncollected
from hotloop.trace.et.graph import Trace, world_size
from hotloop.trace.et.steps import recorded
from hotloop.trace.load import caveats
from hotloop.trace.simulate.parallelism import recognise
from hotloop.trace.simulate.pipeline import COLUMNS, Pipeline

FORMAT = Format("a trace's analysis", "Analyse the trace again.")
TITLES = {
    "findings": "Findings",
    "phases": "Phases, per step and rank",
    "labels": "Labels, per step and rank",
    "modules": "Modules, per step and rank",
    "by_step": "Steps",
    "outliers": "Slow steps and ranks",
    "operators": "Operators, per step and rank",
    "shapes": "Operators by input shapes",
    "roofline": "Roofline",
    "critical_path": "On the critical path",
    "kernels": "Kernels, per step and rank",
    "sequences": "Series of kernels, per step and rank",
    "device": "Device time, per step",
    "idle": "Idle time by cause, per step",
    "launches": "Launches and queues, per step",
    "communication": "Communication, per step and rank",
    "bandwidth": "Bandwidth of transfers",
    "by_rank": "Overlap and stragglers",
    "parallelism": "Parallelism",
    "pipeline": "Pipeline stages, per step",
    "memory": "Memory",
}
"""In the order in which they are shown."""


@dataclass(frozen=True)
class Analysis:
    run: Run
    head: dict[str, Any]
    """The figures that are in no table."""
    tables: dict[str, pd.DataFrame]
    memory_timeline: pd.DataFrame

    def document(self) -> dict[str, Any]:
        return FORMAT.stamp(self.head | {name: rows_of(table) for name, table in self.tables.items()})

    def frames(self) -> dict[str, pd.DataFrame]:
        """All tables, with three that are not printed."""
        nodes = self.run.nodes.drop(columns=["scopes", "estimated_start"]).reset_index(drop=True)
        times = ["start", "end", "duration", "queued", "launch", "own", "critical"]
        return self.tables | {
            "summary": pd.DataFrame([self.head]),
            "memory_timeline": self.memory_timeline,
            "nodes": nodes.rename(columns={name: f"{name}_us" for name in times}),
        }


@uncollected()
def analysis_of(traces: list[Trace], ranks: Collection[int] = (), roof: rates.Roof | None = None) -> Analysis:
    """With `ranks` the tables are about these alone. The findings are always about the whole run."""
    run = Run(traces, ranks)
    step_micros, found = run.schedule.micros / run.steps, recognise(traces, run.contexts)
    pipeline = Pipeline.of(traces, found.stages, run.steps) if found.stages else None
    shapes, work, timing = by_shapes(run), device.device_work(run.nodes), Timing(run)
    roofline, roof = rates.roofline(shapes, roof or rates.Roof(), run.has_device)
    timeline, (labels, modules) = rates.memory_timeline(run), breakdown.scopes(run)
    tables = {
        "phases": breakdown.phases(run),
        "labels": labels,
        "modules": modules,
        "by_step": breakdown.by_step(run),
        "outliers": outliers(run),
        "operators": by_name(shapes),
        "shapes": shapes,
        "roofline": roofline,
        "critical_path": critical_path(run),
        "kernels": device.kernels(run, work),
        "sequences": device.sequences(run),
        "device": device.busy(run, work),
        "idle": idle(run, work),
        "launches": device.launches(run, work),
        "communication": timing.communication(),
        "bandwidth": rates.bandwidth(run),
        "by_rank": timing.by_rank(),
        "parallelism": pd.DataFrame(found.rows(traces), columns=["group", "kind", "ranks", "evidence"]),
        "pipeline": pd.DataFrame(pipeline.rows(step_micros) if pipeline else [], columns=COLUMNS),
        "memory": rates.memory_peaks(run, timeline),
    }
    head = {
        "ranks": len(run.shown),
        "world_size": world_size(traces),
        "steps": run.steps,
        "nodes": len(run.nodes),
        **recorded(run.shown, run.steps),
        "critical_path_ms": step_micros / 1000,
        "device_name": str(traces[0].metadata.get("device_name", "")) if run.has_device else "",
        **{f"roof_{name}": value for name, value in asdict(roof).items()},
        "notes": caveats(traces),
    }
    whole = run.of_all_ranks()
    evidence = (
        tables
        if not ranks
        else {
            "bandwidth": rates.bandwidth(whole),
            "roofline": rates.roofline(by_shapes(whole), roof, run.has_device)[0],
        }
    )
    return Analysis(run, head, {"findings": findings(whole, evidence, pipeline), **tables}, timeline)
