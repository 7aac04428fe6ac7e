"""Traces in the formats of other viewers."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.support.files import write_text, writing
from hotloop.trace.analyse.placing import placed
from hotloop.trace.et.graph import COMMUNICATION, Node, Trace, Type
from hotloop.trace.et.values import describe_shapes

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_TYPE_NAMES = {each.value: each.name.lower() for each in Type}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def _plain(value: Any) -> Any:
    """As strict JSON can hold it."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, float) and value - value != 0 else value


def _kind(node: Node) -> str:
    return node.transfer if node.type in COMMUNICATION else _TYPE_NAMES.get(node.type, "invalid")


def perfetto(traces: list[Trace]) -> str:
    events: list[dict[str, Any]] = []
    for trace, nodes in zip(traces, placed(traces), strict=True):
        lanes: dict[str, int] = {}
        busy: dict[str, float] = {}
        ends: dict[int, float] = {}
        events.append(
            {"ph": "M", "name": "process_name", "pid": trace.rank, "args": {"name": f"rank {trace.rank}"}}
        )
        for node, start, end in sorted(nodes, key=lambda each: (each.start, each.node.id)):
            lane = node.lane
            if node.attrs.get("role") == "gap":
                continue
            if "span_micros" in node.attrs:  # Rounding must not let an op stick out of its parent.
                ends[node.id] = end = max(
                    min([end, *(ends[dep] for dep in node.ctrl_deps if dep in ends)]), start
                )
            else:  # Viewers drop slices that overlap on one track.
                while busy.get(lane, start) > start + 1:
                    lane += "+"
                start = max(start, busy.get(lane, start))
                busy[lane] = end = max(end, start)
            args = {"id": node.id, "shapes": describe_shapes(node.inputs), **_plain(node.attrs)}
            place = {
                "pid": trace.rank,
                "tid": lanes.setdefault(lane, len(lanes) + 1),
                "ts": start,
                "dur": end - start,
            }
            events.append({"ph": "X", "name": node.name, "cat": _kind(node), **place, "args": args})
        events += [
            {"ph": "M", "name": "thread_name", "pid": trace.rank, "tid": number, "args": {"name": lane}}
            for lane, number in lanes.items()
        ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def plain_json(traces: list[Trace]) -> str:
    def entry(node: Node) -> dict[str, Any]:
        own = {name: value for name, value in asdict(node).items() if name not in ("start", "duration")}
        times = {"start_time_micros": node.start, "duration_micros": node.duration}
        return (
            own
            | times
            | {"type": _TYPE_NAMES.get(node.type, node.type)}
            | {side: getattr(node, side)._asdict() for side in ("inputs", "outputs")}
        )

    keys = ("rank", "world_size", "groups", "notes", "metadata")
    ranks = [
        {key: getattr(trace, key) for key in keys} | {"nodes": list(map(entry, trace.nodes))}
        for trace in traces
    ]
    return json.dumps(_plain({"version": 1, "ranks": ranks}))


def _edges(trace: Trace) -> list[tuple[int, int, str]]:
    ids = {node.id for node in trace.nodes}
    return [
        (dep, node.id, "data" if dep in node.data_deps else "control")
        for node in trace.nodes
        for dep in sorted(node.deps)
        if dep in ids
    ]


def dot(traces: list[Trace]) -> str:
    lines = ["digraph trace {", "  node [shape=box];"]
    for trace in traces:
        lines += [f"  subgraph cluster_{trace.rank} {{", f'    label="rank {trace.rank}";']
        for node in trace.nodes:
            name = printable(node.name[:200]).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            fill = ", style=filled, fillcolor=moccasin" if node.type in COMMUNICATION else ""
            lines.append(f'    n{trace.rank}_{node.id} [label="{name}\\n{node.duration:.0f} us"{fill}];')
        lines += [
            f"    n{trace.rank}_{tail} -> n{trace.rank}_{head}{' [style=dashed]' * (kind == 'control')};"
            for tail, head, kind in _edges(trace)
        ]
        lines.append("  }")
    return "\n".join([*lines, "}\n"])


def graphml(traces: list[Trace]) -> str:
    import networkx

    graph: Any = networkx.DiGraph()
    for trace in traces:
        for node in trace.nodes:
            times = {"start_time_micros": round(node.start), "duration_micros": round(node.duration)}
            graph.add_node(
                f"{trace.rank}:{node.id}",
                label=printable(node.name),
                kind=_kind(node),
                rank=trace.rank,
                **times,
            )
        for tail, head, kind in _edges(trace):
            graph.add_edge(f"{trace.rank}:{tail}", f"{trace.rank}:{head}", kind=kind)
    return "\n".join(networkx.generate_graphml(graph, prettyprint=False))


FORMATS: dict[str, Callable[[list[Trace]], str]] = {
    "perfetto": perfetto,
    "dot": dot,
    "graphml": graphml,
    "json": plain_json,
}
_SUFFIXES = {".json": "perfetto", ".dot": "dot", ".gv": "dot", ".graphml": "graphml"}


def format_of(path: Path, name: str | None) -> str:
    if (chosen := name or _SUFFIXES.get(path.suffix.lower())) not in FORMATS:
        raise HotloopError(f"{path}: unknown format. Give --format, one of: {', '.join(FORMATS)}.")
    return str(chosen)


def write_view(traces: list[Trace], path: Path, name: str) -> None:
    with writing(path):
        write_text(path, FORMATS[name](traces))
