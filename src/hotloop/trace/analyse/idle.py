"""Why a device, a stream or a host thread did nothing."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hotloop.trace.analyse.run import HOST, Run
from hotloop.trace.et.graph import COMMUNICATION

NOT_LAUNCHED, BETWEEN, OTHER = "not launched yet", "between kernels", "other work or an event"
_BETWEEN_MICROS = 30
"""A queued kernel that starts within this time of the one before it has waited for nothing else."""

Gap = tuple[int, str, str, float, float]
"""Rank, lane, cause, microseconds, count."""


def idle(run: Run, work: pd.DataFrame) -> pd.DataFrame:
    gaps = [*_of_devices(run, work), *_of_threads(run), *_of_streams(work)]
    table = pd.DataFrame([gap for gap in gaps if gap[3] > 0], columns=["rank", "lane", "cause", "ms", "gaps"])
    return table.assign(ms=table["ms"] / 1000 / run.steps, gaps=table["gaps"] / run.steps)


def _of_streams(work: pd.DataFrame) -> Iterator[Gap]:
    for (rank, lane), own in work.groupby(["rank", "lane"]):
        free = own["end"].cummax().shift()
        gaps = own["start"] - free
        causes = np.select(
            [own["start"] - own["queued"] > free, gaps < _BETWEEN_MICROS], [NOT_LAUNCHED, BETWEEN], OTHER
        )
        for cause, each in gaps[gaps > 0].groupby(causes[gaps > 0]):
            yield rank, lane, cause, each.sum(), len(each)


def _of_devices(run: Run, work: pd.DataFrame) -> Iterator[Gap]:
    """While all streams are idle and the next work is not launched, the cause is what the host is doing."""
    for rank, own in work.groupby("rank"):
        free = own["end"].cummax().shift().to_numpy()
        starts = own["start"].to_numpy()
        launched = np.clip(starts - own["queued"].fillna(0).to_numpy(), free, np.maximum(starts, free))
        free, starts, launched = (each[starts > free] for each in (free, starts, launched))
        host = run.nodes[(run.nodes["rank"] == rank) & (run.nodes["on"] == HOST)].sort_values(
            "start", kind="stable"
        )
        moments, found = np.append(host["start"], max(own["end"].max(), host["start"].max())), []
        for phase in host["phase"].unique():
            elapsed = np.append(0, (np.diff(moments) * (host["phase"] == phase).to_numpy()).cumsum())
            shares = np.interp(launched, moments, elapsed) - np.interp(free, moments, elapsed)
            found.append((rank, "device", f"host in {phase}", shares.sum(), (shares > 0).sum()))
        rest = (starts - free).sum() - sum(gap[3] for gap in found)
        found.append((rank, "device", "launched, not started", round(rest, 3), (starts > launched).sum()))
        yield from sorted(found, key=lambda gap: -gap[3])


def _of_threads(run: Run) -> Iterator[Gap]:
    """From the graph, since a wait is in no node."""
    done, totals = run.schedule, defaultdict[tuple[int, str, str], list[float]](list)
    host = run.nodes[run.nodes["on"] == HOST]
    ends = (host["estimated_start"] + host["own"]).groupby([host["rank"], host["lane"]]).shift()
    waited = host["estimated_start"] - ends
    for row, micros in waited[waited > 1e-6].items():
        place = run.places[row]
        cause, key = done.causes[place], (place[0], done.nodes[place].lane)
        if (awaited := done.nodes[cause]).type in COMMUNICATION:
            moving = min(done.ends[cause] - done.starts[cause], micros)
            totals[*key, "transfer"].append(moving)
            totals[*key, "other ranks and earlier transfers"] += [micros - moving] * (micros > moving)
        elif not awaited.on_host:
            totals[*key, "device"].append(micros)
    yield from ((*key, sum(own), len(own)) for key, own in sorted(totals.items()))
