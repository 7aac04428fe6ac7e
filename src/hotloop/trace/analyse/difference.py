"""What differs between two runs, and whether that is more than their steps differ among themselves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hotloop.trace.analyse.breakdown import by_scope, times
from hotloop.trace.analyse.operators import known_sums, outermost
from hotloop.trace.analyse.run import DEVICE, NETWORK, NO_STEP, Run, rows_of
from hotloop.trace.analyse.summary import FORMAT
from hotloop.trace.analyse.uncounted import is_uncounted
from hotloop.trace.et.graph import MODULE, Trace
from hotloop.trace.et.steps import recorded
from hotloop.trace.et.values import describe_shapes

_KEY, _AMOUNTS = ["of", "name", "shapes"], ["micros", "calls", "bytes"]
_KINDS = ("label", "module", "operator", "kernel", "transfer", "phase", "rank")
"""Of two rows with the same change, the more telling kind comes first."""
_CONFIDENCE = 0.99
NOISE, UNKNOWN = "noise", "unknown"


def difference(old: list[Trace], new: list[Trace], ranks: list[int] | None = None) -> dict[str, Any]:
    """Changes beyond the noise come first, the largest at the top."""
    runs = {"old": Run(old, ranks or ()), "new": Run(new, ranks or ())}
    parts = {side: _parts(run) for side, run in runs.items()}
    keys = pd.MultiIndex.from_frame(pd.concat(parts.values())[_KEY].drop_duplicates())
    table = pd.concat({side: _spread(runs[side], parts[side], keys) for side in runs}, axis=1)
    before, after = table["old"], table["new"]
    fields = ["calls", "ms", "bytes"]
    changes = pd.concat([before[fields].add_prefix("old_"), after[fields].add_prefix("new_")], axis=1)
    changes = changes.join(_judged(before, after)).reset_index()
    changes = changes[
        ~np.isclose(before[fields], after[fields], rtol=1e-9, atol=0, equal_nan=True).all(axis=1)
    ]
    order = changes.assign(
        noise=changes["verdict"] == NOISE,
        size=-changes["change_ms"].abs().round(6),
        kind=changes["of"].map(_KINDS.index),
    ).sort_values(["noise", "size", "kind"], kind="stable")
    steps = [_step_times(run) for run in runs.values()]
    return FORMAT.stamp(
        {
            **{side: _totals(run) for side, run in runs.items()},
            "step": rows_of(_judged(*steps))[0],
            "changes": rows_of(changes.loc[order.index]),
        }
    )


def _totals(run: Run) -> dict[str, Any]:
    return {
        "ranks": len(run.shown),
        "steps": run.steps,
        "recorded_ms": recorded(run.shown, run.steps)["recorded_ms"],
        "critical_path_ms": run.schedule.micros / 1000 / run.steps,
    }


def _parts(run: Run) -> pd.DataFrame:
    """Microseconds of work, calls and bytes, by part and step, as the mean of the ranks."""

    def work(table: pd.DataFrame, of: Any, name: pd.Series, count: int = 1) -> pd.DataFrame:
        micros = count * (table["host_ms"] + table["device_ms"])
        return table[["step"]].assign(of=of, name=name, shapes="", micros=micros)

    nodes, scopes = run.nodes, by_scope(run, "step")
    phases, ranks = (times(nodes, key, "step").reset_index() for key in ("phase", "rank"))
    kinds = np.where(scopes["name"].str.startswith(MODULE), "module", "label")
    # A kernel that no operator launched counts as one.
    kernels = nodes[(nodes["on"] == DEVICE) & (nodes["operator"] != nodes["name"])]
    tables = [
        work(scopes, kinds, scopes["name"].str.removeprefix(MODULE)),
        work(phases, "phase", phases["phase"]),
        *[work(ranks, "rank", ranks["rank"].astype(str), len(run.shown))] * (len(run.shown) > 1),
        kernels[["name", "step"]].assign(of="kernel", shapes="", micros=kernels["own"], calls=1.0),
        pd.DataFrame([*_operators(run), *_transfers(run)], columns=[*_KEY, "step", *_AMOUNTS]),
    ]
    rows = pd.concat(tables, ignore_index=True).astype(dict.fromkeys(_AMOUNTS, float))
    rows[_AMOUNTS] /= len(run.shown)
    return rows


def _operators(run: Run) -> Iterator[tuple]:
    for each, operator in outermost(run):
        key = "operator", each.node.name, describe_shapes(each.node.inputs)
        size = np.nan if is_uncounted(operator) else operator.total("tensor_size")
        yield (
            *key,
            NO_STEP if each.step is None else each.step,
            operator.host_micros + operator.device_micros,
            1,
            size,
        )


def _transfers(run: Run) -> Iterator[tuple]:
    for row, step, micros in run.nodes.loc[run.nodes["on"] == NETWORK, ["step", "own"]].itertuples():
        node = run.schedule.nodes[run.places[row]]
        group = f"group {node.group}{', of unknown size' * (not node.is_sized)}"
        yield "transfer", node.transfer, group, step, micros, 1, node.size if node.is_sized else np.nan


def _spread(run: Run, parts: pd.DataFrame, keys: pd.MultiIndex) -> pd.DataFrame:
    """The means per step, and the variance of the mean time. It is unknown with fewer than two steps."""
    means = (known_sums(parts.groupby(_KEY)[_AMOUNTS]) / run.steps).reindex(keys, fill_value=0.0)
    means.loc[~keys.get_level_values("of").isin(["operator", "transfer", "kernel"]), "calls"] = np.nan
    means.loc[~keys.get_level_values("of").isin(["operator", "transfer"]), "bytes"] = np.nan
    steps = parts.groupby([*_KEY, "step"])["micros"].sum().unstack(fill_value=0.0)
    steps = steps.reindex(index=keys, columns=run.step_numbers, fill_value=0.0).astype(float) / 1000
    count = len(run.step_numbers)
    return means.assign(
        ms=means["micros"] / 1000, variance=steps.var(axis=1) / max(count, 1), freedom=count - 1
    )


def _step_times(run: Run) -> pd.DataFrame:
    """Each step's part of the critical path."""
    steps = run.all_nodes.groupby("step")["critical"].sum().reindex(run.step_numbers, fill_value=0.0) / 1000
    own = {"ms": run.schedule.micros / 1000 / run.steps, "variance": steps.var() / max(len(steps), 1)}
    return pd.DataFrame([own | {"freedom": len(steps) - 1}])


def _judged(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """By Welch's interval for the difference of two means."""
    change, variance = new["ms"] - old["ms"], old["variance"] + new["variance"]
    freedom = variance**2 / sum(each["variance"] ** 2 / each["freedom"] for each in (old, new))
    margin = (stdtrit(freedom, (1 + _CONFIDENCE) / 2) * np.sqrt(variance)).mask(variance == 0, 0.0)
    verdicts = np.select(
        [margin.isna(), change.abs() <= margin, change > 0], [UNKNOWN, NOISE, "slower"], "faster"
    )
    return pd.DataFrame({"change_ms": change, "noise_ms": margin, "verdict": verdicts})
