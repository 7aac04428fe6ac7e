"""Repairs for the invalid graphs that DaCe's frontend builds from valid NumPy code."""

from typing import Any

import dace
from dace.sdfg.nodes import AccessNode


def mended(sdfg: dace.SDFG) -> dace.SDFG:
    for nested in list(sdfg.all_sdfgs_recursive()):
        _rename_returns(nested)
        for state in nested.states():
            for edge in state.edges():
                if edge.data.wcr and isinstance(edge.src, AccessNode) and isinstance(edge.dst, AccessNode):
                    _broadcast_update(state, edge)
    return sdfg


def _rename_returns(sdfg: dace.SDFG) -> None:
    """DaCe keeps `__return` and `__return_N` for results, yet gives such names to other data too."""
    names = [name for name in sdfg.arrays if name.startswith("__return")]
    node, state = sdfg.parent_nsdfg_node, sdfg.parent
    regular = set(names) in ({"__return"}, {f"__return_{position}" for position in range(len(names))})
    for name in names:
        if not sdfg.arrays[name].transient and (regular or node is None):
            continue
        new = dace.utils.find_new_name("returned", {*sdfg.arrays, *sdfg.symbols})
        sdfg.replace(name, new)
        if node is not None:
            node.in_connectors = {
                new if key == name else key: kind for key, kind in node.in_connectors.items()
            }
            node.out_connectors = {
                new if key == name else key: kind for key, kind in node.out_connectors.items()
            }
            for edge in state.in_edges_by_connector(node, name):
                edge.dst_conn = new
            for edge in state.out_edges_by_connector(node, name):
                edge.src_conn = new


def _broadcast_update(state: dace.SDFGState, edge: Any) -> None:
    """`matrix += row` becomes a copy of unequal sizes, which plain DaCe applies to the first row only."""
    source, target = edge.data.get_src_subset(edge, state), edge.data.get_dst_subset(edge, state)
    whole = dace.subsets.Range.from_array(state.sdfg.arrays[edge.src.data])
    if source != whole or target is None or source.num_elements() == target.num_elements():
        return
    if (axes := _alignment(source.size(), target.size())) is None:
        return
    counters = [f"__i{axis}" for axis in range(len(target))]
    read = ", ".join("0" if axis is None else counters[axis] for axis in axes)
    write = ", ".join(
        f"{start} + {i} * ({step})" for i, (start, _, step) in zip(counters, target, strict=True)
    )
    state.remove_edge(edge)
    state.add_mapped_tasklet(
        "broadcast",
        {counter: f"0:{size}" for counter, size in zip(counters, target.size(), strict=True)},
        {"__in": dace.Memlet(f"{edge.src.data}[{read}]")},
        "__out = __in",
        {"__out": dace.Memlet(f"{edge.dst.data}[{write}]", wcr=edge.data.wcr)},
        input_nodes={edge.src.data: edge.src},
        output_nodes={edge.dst.data: edge.dst},
        external_edges=True,
    )


def _alignment(source: list[Any], target: list[Any]) -> tuple[int | None, ...] | None:
    """The target's axis for each of the source's, unless an axis of size 1 makes that ambiguous."""
    found = set()
    for axes in (range(len(target)), [axis for axis, size in enumerate(target) if size != 1]):
        pairs = list(zip(reversed(source), reversed(axes), strict=False))[::-1]
        if len(pairs) == len(source) and all(size in (1, target[axis]) for size, axis in pairs):
            found.add(tuple(None if size == 1 else axis for size, axis in pairs))
    return found.pop() if len(found) == 1 else None
