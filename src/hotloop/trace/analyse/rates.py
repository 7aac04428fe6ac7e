"""How fast operators and transfers ran, and how much memory was in use."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hotloop.support.errors import HotloopError
from hotloop.trace.analyse.run import HOST, Run
from hotloop.trace.et import memory
from hotloop.trace.simulate.network import payload, traffic


@dataclass(frozen=True)
class Roof:
    """The hardware's peaks. One that is not given is the best that any operator of the trace reached."""

    gflop_s: float | None = None
    gb_s: float | None = None

    def __post_init__(self) -> None:
        if not all(peak is None or 0 < peak < np.inf for peak in (self.gflop_s, self.gb_s)):
            raise HotloopError("A roofline's peaks must be positive numbers, in GFLOP/s and GB/s.")


def roofline(shapes: pd.DataFrame, given: Roof, on_device: bool) -> tuple[pd.DataFrame, Roof]:
    """The operators whose FLOPs and bytes are known."""
    rows = shapes.assign(ms=shapes["device_ms" if on_device else "host_ms"]).astype(
        {"flops": float, "bytes": float}
    )
    rows = rows[(rows["ms"] > 0) & (rows["bytes"] > 0)]
    table = rows[["name", "shapes", "calls", "ms"]].assign(
        flops_per_byte=rows["flops"] / rows["bytes"],
        gflop_s=rows["flops"] / rows["ms"] / 1e6,
        gb_s=rows["bytes"] / rows["ms"] / 1e6,
    )
    # Causal attention skips half of the FLOPs that it counts.
    is_sure = ~table["name"].astype(str).str.contains("attention")
    best = (table[is_sure] if is_sure.any() else table)[["gflop_s", "gb_s"]].max().fillna(0)
    compute, bandwidth = given.gflop_s or float(best["gflop_s"]), given.gb_s or float(best["gb_s"])
    shares = (table["gflop_s"] / (compute or np.inf)), table["gb_s"] / (bandwidth or np.inf)
    table = table.assign(
        bound=np.where(shares[0] > shares[1], "compute", "memory"), roof_percent=100 * np.maximum(*shares)
    )
    return table.sort_values("ms", ascending=False, ignore_index=True), Roof(
        compute or None, bandwidth or None
    )


def bandwidth(run: Run) -> pd.DataFrame:
    """As in nccl-tests, `gb_s` is the whole message over the time, and `bus_gb_s` what one link carried."""
    shown = {trace.rank for trace in run.shown}
    found = [
        (
            kind,
            node.group,
            ranks,
            node.size,
            each.micros,
            payload(kind, node.size, ranks),
            traffic(kind, node.size, ranks)[1],
        )
        for each in run.meetings
        if (node := each.known) and node.size and each.micros and shown.intersection(each.nodes)
        for kind, ranks in [("send" if node.transfer == "recv" else node.transfer, len(each.ranks))]
    ]
    rows = pd.DataFrame(found, columns=["kind", "group", "ranks", "bytes", "micros", "payload", "carried"])
    groups = rows.astype({"micros": float, "payload": float, "carried": float}).groupby(
        list(rows.columns[:4])
    )
    sums = groups.sum()
    table = pd.DataFrame(
        {
            "calls": groups.size() / run.steps,
            "ms": sums["micros"] / 1000 / run.steps,
            "median_us": groups["micros"].median(),
            "gb_s": sums["payload"] / sums["micros"] / 1000,
            "bus_gb_s": sums["carried"] / sums["micros"] / 1000,
        }
    )
    return table.sort_values("ms", ascending=False).reset_index()


def memory_timeline(run: Run) -> pd.DataFrame:
    rows = [
        (
            trace.rank,
            "host" if device == memory.HOST else f"device {device}",
            micros / 1000,
            allocated,
            reserved,
        )
        for trace in run.shown
        for micros, device, allocated, reserved in memory.samples(trace)
    ]
    return pd.DataFrame(rows, columns=["rank", "memory", "ms", "allocated_bytes", "reserved_bytes"])


def memory_peaks(run: Run, timeline: pd.DataFrame) -> pd.DataFrame:
    """With what the host had last begun at that moment."""
    rows = []
    for (rank, name), own in timeline.groupby(["rank", "memory"]):
        peak = own.loc[own["allocated_bytes"].idxmax()]
        host = run.nodes[(run.nodes["rank"] == rank) & (run.nodes["on"] == HOST)]
        begun = host[host["start"] <= 1000 * peak["ms"] + 1]
        at = begun.loc[begun["start"].idxmax(), ["phase", "part"]] if len(begun) else ("", "")
        reserved, last = own["reserved_bytes"].max() or None, own["allocated_bytes"].iloc[-1]
        rows.append((rank, name, peak["allocated_bytes"], reserved, last, peak["ms"], *at))
    return pd.DataFrame(
        rows, columns=["rank", "memory", "peak_bytes", "reserved", "last_bytes", "at_ms", "phase", "part"]
    )
