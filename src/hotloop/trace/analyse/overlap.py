"""When each rank computes, communicates and waits. Time in which several transfers run counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from hotloop.trace.analyse.run import DEVICE, HOST, NETWORK, Run
from hotloop.trace.et.graph import EARLIER, Type

Span = tuple[float, float]
Row = dict[str, Any]


def covered(spans: Iterable[Span] | np.ndarray) -> float:
    """The time in at least one of them."""
    table = np.array(spans if isinstance(spans, np.ndarray) else list(spans), float).reshape(-1, 2)
    starts, ends = table[np.argsort(table[:, 0])].T
    reached = np.maximum.accumulate(np.append(-np.inf, ends))[:-1]
    return float((ends - np.maximum(starts, reached)).clip(0).sum())


class Timing:
    """A transfer's own time is that of the rank that came last. On the others, waiting comes before it."""

    def __init__(self, run: Run) -> None:
        self._steps, self._shown = run.steps, [trace.rank for trace in run.shown]
        self._nodes, self._meetings = run.nodes, run.meetings
        transfers = run.all_nodes[run.all_nodes["on"] == NETWORK]
        self._ends = dict(zip(map(run.places.__getitem__, transfers.index), transfers["end"], strict=True))

    def communication(self) -> pd.DataFrame:
        """By kind and group, as the mean of the ranks. Transfers of unknown size have rows of their own."""
        share = 1 / (self._steps * len(self._shown))
        found: dict[tuple[str, str, bool], dict[int, list[tuple[int, Span, Span]]]] = {}
        for meeting in self._meetings:
            micros, sized = meeting.micros, any(node.is_sized for node in meeting.nodes.values())
            largest = max(node.size for node in meeting.nodes.values())
            for rank, node in (each for each in meeting.nodes.items() if each[0] in self._shown):
                end, own = self._ends[rank, node.id], found.setdefault((node.transfer, node.group, sized), {})
                size = node.size if node.size or node.transfer == "all_to_all" else largest
                own.setdefault(rank, []).append((size, (end - micros, end), (end - node.duration, end)))
        rows: list[Row] = []
        for (kind, group, sized), ranks in found.items():
            sizes = [size for own in ranks.values() for size, _, _ in own]
            moving = sum(covered(span for _, span, _ in own) for own in ranks.values())
            whole = sum(covered(span for _, _, span in own) for own in ranks.values())
            rows.append(
                {
                    "kind": kind,
                    "group": group,
                    "calls": len(sizes) * share,
                    "bytes": sum(sizes) * share if sized else None,
                    "transfer_ms": moving * share / 1000,
                    "waiting_ms": (whole - moving) * share / 1000,
                }
            )
        rows.sort(key=lambda row: -(row["bytes"] or 0))
        return pd.DataFrame(rows, columns=["kind", "group", "calls", "bytes", "transfer_ms", "waiting_ms"])

    def by_rank(self) -> pd.DataFrame:
        """A straggler shows in how long the others' collectives last, so this needs no common clock."""
        last: Counter[int] = Counter()
        waits: dict[int, dict[int, list[Span]]] = defaultdict(lambda: defaultdict(list))
        for meeting in (each for each in self._meetings if each.first.type == Type.COLLECTIVE):
            micros, straggler = min((node.duration, rank) for rank, node in meeting.nodes.items())
            if any(node.duration > micros for node in meeting.nodes.values()):
                last[straggler] += 1
                for rank, node in (each for each in meeting.nodes.items() if each[0] != straggler):
                    end = self._ends[rank, node.id]
                    waits[straggler][rank].append((end - node.duration, end - micros))
        unit = 1000 * self._steps
        return pd.DataFrame(
            {
                "rank": rank,
                **{name: micros / unit for name, micros in _overlap(own).items()},
                "came_last": last[rank],
                "delayed_others_ms": sum(map(covered, waits[rank].values()))
                / max(len(waits[rank]), 1)
                / unit,
            }
            for rank, own in self._nodes.groupby("rank")
        )


def _overlap(nodes: pd.DataFrame) -> dict[str, float]:
    """Computation is the device's where there is one, and else the host's operators."""
    on, role = nodes["on"], nodes["role"]
    is_transfer, is_earlier = on == NETWORK, role == EARLIER
    is_work = on == DEVICE if (on == DEVICE).any() else (on == HOST) & ~role.isin(["scope", "gap"])
    spans = np.stack(
        [nodes["start"].mask(is_transfer, nodes["end"] - nodes["duration"]), nodes["end"]], axis=1
    )
    compute, communicate, either = (
        covered(spans[each]) for each in (is_work, is_transfer, is_work | is_transfer)
    )
    return {
        "compute_only_ms": either - communicate,
        "overlapped_ms": compute + communicate - either,
        "communication_only_ms": either - compute,
        "idle_ms": spans.max() - spans.min() - covered(spans[is_work | is_transfer | is_earlier]),
    }
