"""When each rank computes, communicates and waits. Time in which several transfers run counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from hotloop.trace.analyse.placing import Placed, placed
from hotloop.trace.et.graph import COMMUNICATION, EARLIER, Trace, Type
from hotloop.trace.et.matching import meetings

Span = tuple[float, float]
Row = dict[str, Any]


def covered(spans: Iterable[Span]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


class Timing:
    """A transfer's own time is that of the rank that came last. On the others, waiting comes before it."""

    def __init__(self, traces: list[Trace]) -> None:
        self._placed = {trace.rank: own for trace, own in zip(traces, placed(traces), strict=True)}
        self._ends = {(rank, each.node.id): each.end for rank, own in self._placed.items() for each in own}
        self._meetings = meetings(traces)

    def communication(self, steps: int) -> list[Row]:
        """By kind and group, as the mean of the ranks. Transfers of unknown size have rows of their own."""
        share = 1 / (steps * len(self._placed))
        found: dict[tuple[str, str, bool], dict[int, list[tuple[int, Span, Span]]]] = {}
        for meeting in self._meetings:
            micros, sized = meeting.micros, any(node.is_sized for node in meeting.nodes.values())
            largest = max(node.size for node in meeting.nodes.values())
            for rank, node in meeting.nodes.items():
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
        return sorted(rows, key=lambda row: -(row["bytes"] or 0))

    def by_rank(self, steps: int) -> list[Row]:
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
        unit = 1000 * steps
        return [
            {
                "rank": rank,
                **{name: micros / unit for name, micros in _overlap(own).items()},
                "came_last": last[rank],
                "delayed_others_ms": sum(map(covered, waits[rank].values()))
                / max(len(waits[rank]), 1)
                / unit,
            }
            for rank, own in self._placed.items()
        ]


def _overlap(nodes: list[Placed]) -> dict[str, float]:
    """Computation is the device's where there is one, and else the host's operators."""
    transfers = [
        (each.end - each.node.duration, each.end) for each in nodes if each.node.type in COMMUNICATION
    ]
    computed = [each for each in nodes if each.node.type == Type.COMPUTE and not each.node.is_stall]
    chosen = [each for each in computed if not each.node.on_host] or [
        each for each in computed if each.node.attrs.get("role") not in ("scope", "gap")
    ]
    work = [(each.start, each.end) for each in chosen]
    earlier = [(each.start, each.end) for each in nodes if each.node.attrs.get("role") == EARLIER]
    compute, communicate, either = covered(work), covered(transfers), covered(work + transfers)
    spans = [(each.start, each.end) for each in nodes] + transfers
    whole = max(end for _, end in spans) - min(start for start, _ in spans)
    return {
        "compute_only_ms": either - communicate,
        "overlapped_ms": compute + communicate - either,
        "communication_only_ms": either - compute,
        "idle_ms": whole - covered(work + transfers + earlier),
    }
