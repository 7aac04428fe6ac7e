"""What the devices did: their kernels, how busy they were, and how work reached them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hotloop.trace.analyse.operators import outermost
from hotloop.trace.analyse.overlap import covered
from hotloop.trace.analyse.run import DEVICE, NETWORK, Run

FULL_QUEUE = 1024
"""About so many launches can wait for a CUDA stream before the host blocks."""


def device_work(nodes: pd.DataFrame) -> pd.DataFrame:
    """In the order of time. A kernel that carries several transfers counts once."""
    work = nodes[nodes["on"].isin([DEVICE, NETWORK]) & (nodes["lane"] != "network")]
    twins = (work["on"] == NETWORK) & work.duplicated(["rank", "lane", "on", "start", "duration"])
    work = work[~twins].sort_values("start", kind="stable")
    return work.assign(role=work["role"].where(work["on"] == DEVICE, "transfer"))


def kernels(run: Run, work: pd.DataFrame) -> pd.DataFrame:
    """Transfers count as recorded, with their waiting."""
    sizes = [run.schedule.nodes[run.places[row]].attrs.get("copy_size", np.nan) for row in work.index]
    groups = work.assign(size=np.array(sizes, float)).groupby(["name", "role"])
    micros = groups["duration"]
    table = pd.DataFrame(
        {
            "calls": micros.size() * 1000 / run.unit,
            "ms": micros.sum() / run.unit,
            "percent": 100 * micros.sum() / (work["duration"].sum() or 1),
            **{f"{name}_us": micros.agg(name) for name in ("mean", "min", "max")},
            "gb_s": (groups["size"].sum(min_count=1) / micros.sum() / 1000).replace(np.inf, np.nan),
        }
    )
    return table.sort_values("ms", ascending=False).reset_index()


def sequences(run: Run) -> pd.DataFrame:
    """The series of kernels that each operator launches."""
    totals: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(4))
    for each, operator in outermost(run) if run.has_device else ():
        if each.node.on_host and (names := [node.name for node in operator.nodes if not node.on_host]):
            sums = 1000, 1000 * len(names), operator.host_micros, operator.device_micros
            totals[each.node.name, " | ".join(names)] += sums
    rows = [(*key, *(sums / run.unit)) for key, sums in totals.items()]
    table = pd.DataFrame(rows, columns=["operator", "kernels", "calls", "launches", "host_ms", "device_ms"])
    return table.sort_values("device_ms", ascending=False, ignore_index=True)


def busy(run: Run, work: pd.DataFrame) -> pd.DataFrame:
    """From each rank's first piece of device work to its last. Exposed time is not beside a kernel."""

    def rows() -> Iterator[tuple]:
        for rank, own in work.groupby("rank"):

            def cover(*roles: str, own: pd.DataFrame = own) -> float:
                chosen = own[own["role"].isin(roles)] if roles else own
                return covered(chosen[["start", "end"]].to_numpy())

            whole, compute, transfer = (
                own["end"].max() - own["start"].min(),
                cover("kernel", "memset"),
                cover("transfer"),
            )
            either, used = cover("kernel", "memset", "transfer"), cover()
            micros = whole, compute, either - compute, used - either, whole - used
            hidden = 100 * (compute + transfer - either) / transfer if transfer else np.nan
            yield rank, *(each / 1000 / run.steps for each in micros), hidden

    columns = [
        "rank",
        "ms",
        "compute_ms",
        "exposed_transfer_ms",
        "exposed_copy_ms",
        "idle_ms",
        "hidden_percent",
    ]
    return pd.DataFrame(rows(), columns=columns)


def queue(work: pd.DataFrame) -> pd.Series:
    """By time, the work that has been launched on a stream and has not begun, after each launch and start."""
    work = work.dropna(subset="queued")
    moments = np.concatenate([work["start"] - work["queued"].clip(lower=0), work["start"]])
    order = np.argsort(moments, kind="stable")
    return pd.Series(np.repeat([1, -1], len(work))[order].cumsum(), moments[order])


def launches(run: Run, work: pd.DataFrame) -> pd.DataFrame:
    """A delay lasts from the end of the launching call to the start of its work."""

    def rows() -> Iterator[tuple]:
        for (rank, lane), own in work.dropna(subset="queued").groupby(["rank", "lane"]):
            delays, lengths = (own["queued"] - own["launch"]).clip(lower=0), queue(own)
            full = np.diff(lengths.index)[lengths.to_numpy()[:-1] >= FULL_QUEUE].sum() / 1000 / run.steps
            short = (own["duration"] < own["launch"]).sum() / run.steps
            calls = len(own) / run.steps, short, own["launch"].mean()
            yield rank, lane, *calls, delays.median(), delays.max(), lengths.mean(), lengths.max(), full

    columns = (
        "launches shorter_than_launch call_us median_delay_us max_delay_us mean_queue max_queue full_queue_ms"
    )
    return pd.DataFrame(rows(), columns=["rank", "lane", *columns.split()])
