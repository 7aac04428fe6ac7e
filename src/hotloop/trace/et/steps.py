"""The steps of a run's loop."""

from statistics import median
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import STEP, Node, Trace


def step_number(node: Node) -> int | None:
    """Of the scope around a step."""
    if "step" in node.attrs:
        return node.attrs["step"]
    if node.name.startswith(STEP) and node.on_host:
        return int(number) if (number := node.name[len(STEP) :][:18]).isdecimal() else 0
    return None


def recorded_steps(nodes: list[Node]) -> list[Node]:
    marked = (n for n, node in enumerate(nodes) if "step" in node.attrs or node.name.startswith(STEP))
    steps = [n for n in marked if step_number(nodes[n]) is not None]
    # The profiler begins a step at each `step()`, so a loop that ends before it does leaves an empty one.
    if steps and all(node.attrs.get("role") in ("scope", "gap") for node in nodes[steps[-1] :]):
        steps.pop()
    return [nodes[n] for n in steps]


def count_steps(traces: list[Trace]) -> int:
    """A synthetic or obfuscated trace says how many it stands for. One without any is one step."""
    if isinstance(said := traces[0].metadata.get("steps"), int) and said > 0:
        return said
    counts = {count for trace in traces if (count := len(recorded_steps(trace.nodes)))}
    if len(counts) > 1:
        raise HotloopError(
            f"The ranks recorded between {min(counts)} and {max(counts)} steps, so no figure per step would "
            "be right. Record the same steps on every rank, or give the files of ranks that agree."
        )
    return max(counts, default=1)


def recorded(traces: list[Trace], steps: int) -> dict[str, Any]:
    """A step's recorded time: the median of the ranks, and their range, as they may have begun apart."""
    timed = [trace.nodes for trace in traces if any(node.start for node in trace.nodes)]
    spans = [max(n.start + n.duration for n in nodes) - min(n.start for n in nodes) for nodes in timed]
    each = [micros / steps / 1000 for micros in spans]
    return {
        "recorded_ms": median(each) if each else None,
        "recorded_range_ms": [min(each), max(each)] if each else None,
    }
