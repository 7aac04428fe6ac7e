"""The figures of `hotloop trace analyze`. Times are in milliseconds per step."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hotloop.support.formats import Format
from hotloop.trace.analyse.overlap import Timing
from hotloop.trace.analyse.uncounted import is_uncounted
from hotloop.trace.et.graph import COMMUNICATION, Trace, world_size
from hotloop.trace.et.operators import operators
from hotloop.trace.et.values import describe_shapes
from hotloop.trace.simulate import schedule
from hotloop.trace.simulate.estimate import count_steps, recorded

FORMAT = Format("a trace's analysis", "Analyse the trace again.")
OUTSIDE = "[outside operators]"
Row = dict[str, Any]


def analyse(traces: list[Trace]) -> dict[str, Any]:
    steps = count_steps(traces)
    done, unit = schedule.run(traces).complete(traces), 1000 * steps
    by_shape, timing = by_operator(traces), Timing(traces)
    return {
        "version": FORMAT.version,
        "ranks": len(traces),
        "world_size": world_size(traces),
        "steps": steps,
        "nodes": len(done.nodes),
        **recorded(traces),
        "critical_path_ms": done.micros / unit,
        "operators": _merged(by_shape),
        "shapes": by_shape,
        "critical_path": _critical_path(traces, done, unit),
        "communication": timing.communication(steps),
        "by_rank": timing.by_rank(steps),
        "notes": list(dict.fromkeys(note for trace in traces for note in trace.notes)),
    }


def by_operator(traces: list[Trace]) -> list[Row]:
    """By name and input shapes, as the mean of the ranks."""
    share = 1 / (count_steps(traces) * len(traces))
    totals: dict[tuple[str, str], Row] = defaultdict(dict)
    for operator in (each for trace in traces for each in operators(trace)):
        unknown = is_uncounted(operator)
        own = {
            "calls": share,
            "host_ms": operator.host_micros * share / 1000,
            "device_ms": operator.device_micros * share / 1000,
            "flops": None if unknown else operator.total("num_ops") * share,
            "bytes": None if unknown else operator.total("tensor_size") * share,
        }
        _add(totals[operator.node.name, describe_shapes(operator.node.inputs)], own)
    return _slowest_first({"name": name, "shapes": shapes, **own} for (name, shapes), own in totals.items())


def _add(total: Row, row: Row) -> None:
    """A sum with an unknown part is unknown."""
    for key, value in row.items():
        if not isinstance(value, str):
            so_far = total.get(key, 0.0)
            total[key] = None if so_far is None or value is None else so_far + value


def _slowest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row["host_ms"] - row["device_ms"])


def _merged(rows: list[Row]) -> list[Row]:
    totals: dict[str, Row] = defaultdict(dict)
    for row in rows:
        _add(totals[row["name"]], row)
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
        elif node.is_stall:
            key = node.name, "waiting"
        else:
            key = names.get(place, OUTSIDE), "host" if node.on_host else "device"
        totals[key] += (done.ends[place] - done.starts[place]) / unit
    rows = [{"name": name, "on": on, "ms": ms} for (name, on), ms in totals.items() if ms]
    return sorted(rows, key=lambda row: -totals[str(row["name"]), str(row["on"])])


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
            ((row["kind"], f"group {row['group']}{unsized}"), row["transfer_ms"], row)
            for row in summary["communication"]
            for unsized in [", of unknown size" if row["bytes"] is None else ""]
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
        "version": FORMAT.version,
        **{side: {key: summary[key] for key in totals} for side, summary in summaries.items()},
        "changes": sorted(changes, key=lambda row: -abs(row["change_ms"])),
    }
