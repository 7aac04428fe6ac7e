"""The outermost operators by name and input shapes, and the critical path by operator."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hotloop.trace.analyse.run import HOST, NETWORK, OUTSIDE, WAITING, Run
from hotloop.trace.analyse.uncounted import is_uncounted
from hotloop.trace.et.context import DATA, Context
from hotloop.trace.et.operators import Operator
from hotloop.trace.et.values import describe_shapes

_SUMS = ["calls", "host_ms", "device_ms", "flops", "bytes"]


def outermost(run: Run) -> Iterator[tuple[Context, Operator]]:
    for trace, own in zip(run.traces, run.contexts, strict=True):
        if trace in run.shown:
            yield from (
                (each, each.operator) for each in own if each.operator and each.operator.node is each.node
            )


def by_shapes(run: Run) -> pd.DataFrame:
    def row(operator: Operator) -> tuple:
        counts = (np.nan,) * 2 if is_uncounted(operator) else map(operator.total, ("num_ops", "tensor_size"))
        times = operator.host_micros / 1000, operator.device_micros / 1000
        return operator.node.name, describe_shapes(operator.node.inputs), 1, *times, *counts

    calls = pd.DataFrame([row(each) for _, each in outermost(run)], columns=["name", "shapes", *_SUMS])
    table = _summed(calls.astype(dict.fromkeys(_SUMS, float)), ["name", "shapes"])
    table[_SUMS] /= run.unit / 1000
    return table


def by_name(shapes: pd.DataFrame) -> pd.DataFrame:
    return _summed(shapes, ["name"])


def known_sums(groups: "pd.api.typing.DataFrameGroupBy") -> pd.DataFrame:
    """A sum with an unknown part is unknown."""
    return groups.sum().where(groups.count().eq(groups.size(), axis=0))


def _summed(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The slowest first."""
    table = known_sums(rows.groupby(keys, sort=False)[_SUMS]).reset_index()
    order = np.argsort(-(table["host_ms"] + table["device_ms"]).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def critical_path(run: Run) -> pd.DataFrame:
    nodes = run.all_nodes[run.all_nodes["critical"] > 0]
    is_loading = (nodes["phase"] == DATA) & (nodes["on"] == HOST)
    names = (
        nodes["operator"]
        .replace("", OUTSIDE)
        .mask(nodes["on"].isin([NETWORK, WAITING]) | is_loading, nodes["part"])
    )
    sums = nodes["critical"].groupby([names.rename("name"), nodes["on"]], sort=False).sum() / 1000 / run.steps
    return sums.sort_values(ascending=False, kind="stable").rename("ms").reset_index()
