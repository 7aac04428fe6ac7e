"""NumPy reads all of `a` before `b[1:] += a[:-1]` writes to `b`. DaCe does not, which overlap shows."""

import copy
from typing import Any

from dace import SDFG, Memlet, data, nodes
from dace.sdfg.utils import get_last_view_node, get_view_edge


def stage_reads(sdfg: SDFG) -> None:
    """Where one operation reads an argument and writes another, it reads a copy."""
    for state in sdfg.states():
        outermost = state.scope_children()[None]
        for nested in (node.sdfg for node in outermost if isinstance(node, nodes.NestedSDFG)):
            stage_reads(nested)
        accesses = [node for node in outermost if isinstance(node, nodes.AccessNode)]
        written = {_argument(state, node) for node in accesses if _data_edges(state, state.in_edges(node))}
        for node in accesses:
            if (name := _argument(state, node)) and written - {name, None}:
                for edge in _data_edges(state, state.out_edges(node)):
                    _stage(state, edge)


def _argument(state: Any, node: nodes.AccessNode) -> str | None:
    """The array argument behind a node, unless it is a result."""
    base = get_last_view_node(state, node) if isinstance(node.desc(state.sdfg), data.View) else node
    array = base and base.desc(state.sdfg)
    is_argument = isinstance(array, data.Array) and not array.transient
    return base.data if is_argument and not base.data.startswith("__return") else None


def _data_edges(state: Any, edges: list[Any]) -> list[Any]:
    views = (node for node in state.data_nodes() if isinstance(node.desc(state.sdfg), data.View))
    defining = [get_view_edge(state, node) for node in views]
    return [edge for edge in edges if not edge.data.is_empty() and all(edge is not e for e in defining)]


def _stage(state: Any, edge: Any) -> None:
    source, sdfg = edge.src, state.sdfg
    subset = edge.data.get_src_subset(edge, state)
    is_map = isinstance(edge.dst, nodes.MapEntry) and edge.dst_conn.startswith("IN_")
    if subset is None or subset.num_elements() == 1 or not (is_map or isinstance(edge.dst, nodes.AccessNode)):
        return
    # A nested SDFG is the body of a loop that the user wrote, with an order of its own.
    if is_map and any(isinstance(node, nodes.NestedSDFG) for node in state.scope_subgraph(edge.dst)):
        return
    array = source.desc(sdfg)
    name, _ = sdfg.add_transient("staged", array.shape, array.dtype, find_new_name=True)
    for memlet in (each.data for each in state.memlet_tree(edge)):
        if memlet.data == source.data:
            memlet.data = name
    copied = Memlet(data=source.data, subset=copy.deepcopy(subset), other_subset=copy.deepcopy(subset))
    state.remove_edge(edge)
    state.add_nedge(source, staged := state.add_access(name), copied)
    state.add_edge(staged, None, edge.dst, edge.dst_conn, edge.data)
