"""When each node ran, on one clock for all ranks."""

from typing import NamedTuple

from hotloop.trace.et.graph import Node, Trace, delays
from hotloop.trace.simulate import schedule


class Placed(NamedTuple):
    node: Node
    start: float
    end: float
    """Of an op, that of all inside it too."""


def placed(traces: list[Trace]) -> list[list[Placed]]:
    """For each rank. Without recorded start times, they come from the dependencies."""
    if not all(any(node.start for node in trace.nodes) for trace in traces):
        done = schedule.run(traces).complete(traces)
        return [
            [
                Placed(node, done.starts[trace.rank, node.id], done.ends[trace.rank, node.id])
                for node in trace.nodes
            ]
            for trace in traces
        ]
    return [
        [
            Placed(node, start, start + node.attrs.get("span_micros", node.duration))
            for node in trace.nodes
            for start in [node.start + delay]
        ]
        for trace, delay in zip(traces, delays(traces), strict=True)
    ]
