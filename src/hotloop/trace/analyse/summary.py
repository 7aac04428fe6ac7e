"""The figures of `hotloop trace analyze`. Times are in milliseconds per step."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from hotloop.trace.analyse.placing import Placed, placed
from hotloop.trace.et.graph import COMMUNICATION, Trace, Type, world_size
from hotloop.trace.et.matching import meetings
from hotloop.trace.et.operators import operators
from hotloop.trace.et.values import describe_shapes
from hotloop.trace.simulate import schedule
from hotloop.trace.simulate.estimate import count_steps, recorded

VERSION = 1
OUTSIDE = "[outside operators]"
Row = dict[str, Any]


def analyse(traces: list[Trace]) -> dict[str, Any]:
    steps = count_steps(traces)
    done, unit = schedule.run(traces).complete(traces), 1000 * steps
    by_shape = by_operator(traces)
    return {
        "version": VERSION,
        "ranks": len(traces),
        "world_size": world_size(traces),
        "steps": steps,
        "nodes": len(done.nodes),
        **recorded(traces),
        "critical_path_ms": done.micros / unit,
        "operators": _merged(by_shape),
        "shapes": by_shape,
        "critical_path": _critical_path(traces, done, unit),
        "communication": _communication(traces, steps),
        "by_rank": _by_rank(traces, unit),
        "notes": list(dict.fromkeys(note for trace in traces for note in trace.notes)),
    }


def by_operator(traces: list[Trace]) -> list[Row]:
    """By name and input shapes, as the mean of the ranks."""
    share = 1 / (count_steps(traces) * len(traces))
    totals: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for operator in (each for trace in traces for each in operators(trace)):
        own = totals[operator.node.name, describe_shapes(operator.node.inputs)]
        own["calls"] += share
        own["host_ms"] += operator.host_micros * share / 1000
        own["device_ms"] += operator.device_micros * share / 1000
        own["flops"] += operator.total("num_ops") * share
        own["bytes"] += operator.total("tensor_size") * share
    return _slowest_first({"name": name, "shapes": shapes, **own} for (name, shapes), own in totals.items())


def _slowest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row["host_ms"] - row["device_ms"])


def _merged(rows: list[Row]) -> list[Row]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        totals[row["name"]].update({key: value for key, value in row.items() if not isinstance(value, str)})
    return _slowest_first({"name": name, **own} for name, own in totals.items())


def _critical_path(traces: list[Trace], done: schedule.Schedule, unit: float) -> list[Row]:
    names = {
        (trace.rank, node.id): each.node.name
        for trace in traces
        for each in operators(trace)
        for node in each.nodes
    }
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for place in done.critical_path():
        node = done.nodes[place]
        if node.type in COMMUNICATION:
            key = node.transfer, "network"
        else:
            key = names.get(place, OUTSIDE), "host" if node.on_host else "device"
        totals[key] += (done.ends[place] - done.starts[place]) / unit
    rows = [{"name": name, "on": on, "ms": ms} for (name, on), ms in totals.items() if ms]
    return sorted(rows, key=lambda row: -totals[str(row["name"]), str(row["on"])])


def _communication(traces: list[Trace], steps: int) -> list[Row]:
    """As the mean of the ranks. A transfer's own time is that of the rank that came last."""
    share = 1 / (steps * len(traces))
    totals: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for meeting in meetings(traces):
        micros = meeting.micros
        for node in meeting.nodes.values():
            own = totals[node.transfer, node.group]
            own["calls"] += share
            own["bytes"] += node.size * share
            own["transfer_ms"] += micros * share / 1000
            own["waiting_ms"] += (node.duration - micros) * share / 1000
    rows: list[Row] = [{"kind": kind, "group": group, **own} for (kind, group), own in totals.items()]
    return sorted(rows, key=lambda row: -row["bytes"])


def _by_rank(traces: list[Trace], unit: float) -> list[Row]:
    """A straggler shows in how long the others' collectives last, so this needs no common clock."""
    last: Counter[int] = Counter()
    caused: dict[int, float] = defaultdict(float)
    for meeting in meetings(traces):
        times = sorted((node.duration, rank) for rank, node in meeting.nodes.items())
        if meeting.first.type == Type.COLLECTIVE and len(times) > 1 and times[0][0] < times[-1][0]:
            last[times[0][1]] += 1
            caused[times[0][1]] += sum(micros - times[0][0] for micros, _ in times) / (len(times) - 1)
    return [
        {
            "rank": trace.rank,
            **{name: micros / unit for name, micros in _overlap(own).items()},
            "came_last": last[trace.rank],
            "delayed_others_ms": caused[trace.rank] / unit,
        }
        for trace, own in zip(traces, placed(traces), strict=True)
    ]


def _overlap(nodes: list[Placed]) -> dict[str, float]:
    """Computation is the device's where there is one, and else the host's operators."""
    transfers = [each for each in nodes if each.node.type in COMMUNICATION]
    computed = [each for each in nodes if each.node.type == Type.COMPUTE]
    work = [each for each in computed if not each.node.on_host] or [
        each for each in computed if each.node.attrs.get("role") not in ("scope", "gap")
    ]
    compute, communicate, either = _covered(work), _covered(transfers), _covered(work + transfers)
    whole = max(each.end for each in nodes) - min(each.start for each in nodes)
    return {
        "compute_only_ms": either - communicate,
        "overlapped_ms": compute + communicate - either,
        "communication_only_ms": either - compute,
        "idle_ms": whole - either,
    }


def _covered(nodes: list[Placed]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted((each.start, each.end) for each in nodes):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def difference(old: list[Trace], new: list[Trace]) -> dict[str, Any]:
    """Operators by name and shapes, and transfers by kind, with the largest change first."""
    summaries = {"old": analyse(old), "new": analyse(new)}
    fields = ("calls", "ms", "bytes")
    rows: dict[tuple[str, str], Row] = defaultdict(
        lambda: {f"{side}_{key}": 0.0 for side in summaries for key in fields}
    )
    for side, summary in summaries.items():
        found = [
            ((row["name"], row["shapes"]), row["host_ms"] + row["device_ms"], row)
            for row in summary["shapes"]
        ]
        found += [
            ((row["kind"], f"group {row['group']}"), row["transfer_ms"], row)
            for row in summary["communication"]
        ]
        for key, ms, row in found:
            rows[key] |= {f"{side}_calls": row["calls"], f"{side}_ms": ms, f"{side}_bytes": row["bytes"]}
    changes = [
        {"name": name, "shapes": shapes, **row, "change_ms": row["new_ms"] - row["old_ms"]}
        for (name, shapes), row in rows.items()
        if any(row[f"old_{key}"] != row[f"new_{key}"] for key in fields)
    ]
    totals = ("ranks", "steps", "recorded_ms", "critical_path_ms")
    return {
        "version": VERSION,
        **{side: {key: summary[key] for key in totals} for side, summary in summaries.items()},
        "changes": sorted(changes, key=lambda row: -abs(row["change_ms"])),
    }
