"""Repairs for the invalid or wrong graphs that DaCe's frontend builds from valid NumPy code."""

import re
from typing import Any

import dace
from dace.sdfg.nodes import AccessNode, Tasklet

_PAIR = "_val_and_idx"
_RANKING = re.compile(rf"{_PAIR}\(val=(min|max)\(x\.val, y\.val\), idx=")


def mended(sdfg: dace.SDFG) -> dace.SDFG:
    for nested in list(sdfg.all_sdfgs_recursive()):
        _rename_returns(nested)
        _rank_as_numpy(nested)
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


def _rank_as_numpy(sdfg: dace.SDFG) -> None:
    """`np.argmax` and `np.argmin` give the first NaN, or else the first of the extreme values.

    With DaCe's update, ties and NaN go to whichever thread came first, and the index stays -1 where all
    values are the type's lowest. Its pairs of value and index also share one name, whatever their types.
    """
    for name, array in sdfg.arrays.items():
        if not (isinstance(array.dtype, dace.struct) and array.dtype.name == _PAIR):
            continue
        fields = array.dtype.fields
        pair = "_".join([_PAIR, *(each.to_string() for each in fields.values())])
        array.dtype = dace.struct(pair, **fields)
        for edge in (edge for state in sdfg.states() for edge in state.edges() if edge.data.data == name):
            if isinstance(edge.src, Tasklet):
                edge.src.code.as_string = edge.src.code.as_string.replace(f"{_PAIR}(", f"{pair}(")
            for node, connector in ((edge.src, edge.src_conn), (edge.dst, edge.dst_conn)):
                if isinstance(node, Tasklet):
                    (node.out_connectors if node is edge.src else node.in_connectors)[connector] = array.dtype
            if found := _RANKING.search(edge.data.wcr or ""):
                loses = f"y.val {'<' if found[1] == 'max' else '>'} x.val"
                ties = "x.val == y.val or (x.val != x.val and y.val != y.val)"
                wins = f"x.idx < 0 or (not {loses} and (y.idx < x.idx if {ties} else x.val == x.val))"
                parts = ", ".join(f"{field}=y.{field} if {wins} else x.{field}" for field in fields)
                edge.data.wcr = f"lambda x, y: {pair}({parts})"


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
