"""Where the time goes: by phase, label, module and step. Times are milliseconds per step and rank."""

from collections import defaultdict

import pandas as pd

from hotloop.trace.analyse.run import DEVICE, HOST, NETWORK, Run
from hotloop.trace.et.context import BACKWARD, PHASES
from hotloop.trace.et.graph import MODULE
from hotloop.trace.et.steps import step_number

TIMES = ["host_ms", "device_ms", "transfer_ms", "critical_ms"]


def times(nodes: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The sums in microseconds, by where they are spent."""
    own = {
        name: nodes["own"] * (nodes["on"] == on)
        for name, on in zip(TIMES, (HOST, DEVICE, NETWORK), strict=False)
    }
    return (
        nodes[list(keys)].assign(**own, critical_ms=nodes["critical"]).groupby(list(keys), sort=False).sum()
    )


def _per_step(run: Run, sums: pd.DataFrame) -> pd.DataFrame:
    """The critical path is one for all ranks, so it is not divided among them."""
    return (sums / run.unit).assign(critical_ms=sums["critical_ms"] / 1000 / run.steps)


def phases(run: Run) -> pd.DataFrame:
    sums = times(run.nodes, "phase")
    return _per_step(run, sums.reindex([name for name in PHASES if name in sums.index])).reset_index()


def by_scope(run: Run, *keys: str) -> pd.DataFrame:
    """In microseconds, for each label and module, with all that lies inside it."""
    inside = [(number, name) for scopes, number in run.scopes.items() for name in scopes]
    names = pd.DataFrame(inside, columns=["scopes", "name"]).astype({"scopes": int, "name": str})
    rows = times(run.nodes, "scopes", *keys).reset_index().merge(names, on="scopes")
    return rows.groupby(["name", *keys], sort=False)[TIMES].sum().reset_index()


def scopes(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels and the modules."""
    calls, spans = defaultdict[str, float](float), defaultdict[str, float](float)
    for trace, own in zip(run.traces, run.contexts, strict=True):
        for each in own if trace in run.shown else ():
            if each.opens:
                calls[each.opens] += 1000 / run.unit
                spans[each.opens] += each.node.attrs.get("span_micros", 0) / run.unit
    rows = by_scope(run, "phase")
    whole, backward = (
        _per_step(run, own.groupby("name")[TIMES].sum()) for own in (rows, rows[rows["phase"] == BACKWARD])
    )
    backward = backward.reindex(whole.index, fill_value=0.0)
    whole = whole.assign(
        calls=whole.index.map(calls).astype(float), span_ms=whole.index.map(spans).astype(float)
    )
    order = (whole["host_ms"] + whole["device_ms"]).sort_values(ascending=False, kind="stable").index
    is_module = order.str.startswith(MODULE)
    modules = whole[["calls"]].assign(
        forward_host_ms=whole["host_ms"] - backward["host_ms"],
        forward_device_ms=whole["device_ms"] - backward["device_ms"],
        backward_host_ms=backward["host_ms"],
        backward_device_ms=backward["device_ms"],
        critical_ms=whole["critical_ms"],
    )
    return (
        whole.loc[order[~is_module], ["calls", "span_ms", *TIMES]].reset_index(),
        modules.loc[order[is_module]].rename(index=lambda name: name.removeprefix(MODULE)).reset_index(),
    )


def step_spans(run: Run) -> pd.Series:
    """The recorded microseconds of each step on each rank."""
    spans = [
        (step_number(node), rank, float(node.attrs.get("span_micros", "nan")))
        for rank, own in run.step_nodes.items()
        for node in own
    ]
    return (
        pd.DataFrame(spans, columns=["step", "rank", "ms"]).groupby(["step", "rank"])["ms"].sum(min_count=1)
    )


def by_step(run: Run) -> pd.DataFrame:
    """For each step and rank: its recorded time, the host's work in each phase, and the rest."""
    nodes = run.nodes[run.nodes["step"].isin(run.step_numbers)]
    whole = times(nodes, "step", "rank").sort_index()
    host = times(nodes, "step", "rank", "phase")["host_ms"].unstack(fill_value=0.0)
    host = host.reindex(index=whole.index, columns=list(PHASES), fill_value=0.0).add_suffix("_ms")
    table = host.rename_axis(columns=None).join(whole[["device_ms", "transfer_ms"]])
    table.insert(0, "ms", step_spans(run).reindex(table.index) if len(table) else 0.0)
    return (table / 1000).reset_index()
