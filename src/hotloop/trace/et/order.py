"""The order in which a trace's nodes can run."""

import heapq
from collections import defaultdict

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import Node, Trace


def runnable(nodes: list[Node]) -> list[Node]:
    """Each after its dependencies, lowest id first. Those on or behind a cycle are left out.

    A dependency on an absent id, or of a node on itself, is ignored.
    """
    by_id = {node.id: node for node in nodes}
    if all(dep <= node.id for node in nodes for dep in (*node.data_deps, *node.ctrl_deps)):
        return [by_id[each] for each in sorted(by_id)]
    blocked, dependants = {}, defaultdict(list)
    for node in by_id.values():
        deps = [dep for dep in node.deps if dep in by_id and dep != node.id]
        blocked[node.id] = len(deps)
        for dep in deps:
            dependants[dep].append(node.id)
    ready, order = sorted(each for each, count in blocked.items() if not count), []
    while ready:
        order.append(by_id[heapq.heappop(ready)])
        for each in dependants[order[-1].id]:
            blocked[each] -= 1
            if not blocked[each]:
                heapq.heappush(ready, each)
    return order


def find_cycle(nodes: list[Node]) -> list[Node]:
    """One of them, or an empty list."""
    free = {node.id for node in runnable(nodes)}
    stuck = {node.id: node for node in nodes if node.id not in free}
    if not stuck:
        return []
    path: dict[int, int] = {}
    current = min(stuck)
    while current not in path:
        path[current] = len(path)
        current = min(dep for dep in stuck[current].deps if dep in stuck and dep != current)
    return [stuck[each] for each in list(path)[path[current] :]]


def in_order(trace: Trace) -> list[Node]:
    if len(order := runnable(trace.nodes)) < len(trace.nodes):
        raise HotloopError(
            f"{trace.origin}: has a cycle or repeats an id. `hotloop trace validate` says where."
        )
    return order
