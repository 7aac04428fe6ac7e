"""The recordings of a profiler's cycles as one trace, without the time between them."""

from dataclasses import replace

from hotloop.trace.et import memory
from hotloop.trace.et.graph import Node, Trace, Type
from hotloop.trace.et.steps import recorded_steps


def joined(cycles: list[Trace]) -> Trace:
    """Their nodes are taken over."""
    first, *later = cycles
    if not later:
        return first
    nodes, samples = list(_without_empty_step(first)), memory.samples(first)
    for cycle in later:
        count, end = nodes[-1].id + 1, max(node.start + node.duration for node in nodes)
        last = sorted({node.lane: node.id for node in nodes}.values())
        taken = {node.attrs["step"] for node in nodes if "step" in node.attrs}
        for node in (own := _without_empty_step(cycle)):
            node.id, node.start = node.id + count, node.start + end
            node.data_deps = [dep + count for dep in node.data_deps] or list(last)
            node.ctrl_deps = [dep + count for dep in node.ctrl_deps]
        steps = [node for node in own if "step" in node.attrs]
        if any(node.attrs["step"] in taken for node in steps):
            for number, node in enumerate(steps, max(taken) + 1):
                node.attrs["step"] = number
        nodes += own
        samples += (each._replace(micros=each.micros + round(end)) for each in memory.samples(cycle))
    notes = [note for cycle in cycles for note in cycle.notes]
    notes.append(f"{len(cycles)} cycles of the profiler were joined, without the time between them.")
    metadata = first.metadata | memory.stored(samples)
    groups = {name: ranks for cycle in cycles for name, ranks in cycle.groups.items()}
    files = [file for cycle in cycles for file in cycle.files]
    return replace(
        first, files=files, nodes=nodes, notes=list(dict.fromkeys(notes)), metadata=metadata, groups=groups
    )


def _without_empty_step(trace: Trace) -> list[Node]:
    counted = recorded_steps(trace.nodes)
    empty = next(
        (n for n in trace.nodes if n.type == Type.COMPUTE and "step" in n.attrs and n not in counted), None
    )
    return trace.nodes[: empty.id] if empty and empty.id else trace.nodes
