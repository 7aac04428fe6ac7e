"""Tables of the lanes whose results are JSON files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hotloop.costmodel.evaluate import METRICS
from hotloop.experiment.report.traces import TraceRun


def model_table(metrics: Path) -> pd.DataFrame:
    splits = METRICS.read_whole(metrics)["splits"]
    return pd.DataFrame(
        {"judged_on": name, "predictor": predictor, **scores}
        for name, split in splits.items()
        for predictor, scores in (split["metrics"] or {}).items()
    )


def trace_table(runs: Sequence[TraceRun]) -> pd.DataFrame:
    def row(run: TraceRun) -> dict[str, Any]:
        estimate, replay = run.simulation["estimate"], run.replay
        replayed = bool(replay.get("recorded_ms"))
        return {
            "run": run.name,
            **{name: estimate[name] for name in ("recorded_ms", "estimated_ms", "what_if_ms")},
            "astra_sim_ms": (run.simulation["astra_sim"] or {}).get("simulated_ms", math.nan),
            "replay_covers": replay["coverage"] if replayed else math.nan,
            "replay_ratio": replay["replayed_ms"] / replay["recorded_ms"] if replayed else math.nan,
        }

    return pd.DataFrame(map(row, runs))


def accelerate_table(results: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    columns = ["model", "backend", "status", "step_ms", "speedup", "speedup_low", "speedup_high"]
    rows = [{"model": result["source"], **row} for result in results for row in result["measured"]]
    return pd.DataFrame(rows, columns=columns)
