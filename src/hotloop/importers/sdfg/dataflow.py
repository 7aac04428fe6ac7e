"""The nodes of one state, in the order in which DaCe generates their code."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dace
from dace import SDFGState, data, dtypes, nodes
from dace.sdfg.utils import dfs_topological_sort, get_view_edge

from hotloop.codegen.sdfg.aborts import abort_message
from hotloop.importers.sdfg.memlets import block, edge_block, end_subset, like, whole
from hotloop.importers.sdfg.routines import routine_of
from hotloop.importers.sdfg.scope import Scope
from hotloop.importers.sdfg.state import outlives_call
from hotloop.importers.sdfg.tasklets import lift_tasklet, store
from hotloop.tree.affine import add, constant, mul
from hotloop.tree.blocks import element_at, nest
from hotloop.tree.expr import ONE, ZERO, Expr, Name, UnsupportedError, mentioned, op
from hotloop.tree.nodes import Body, Call, Line, Loop, Node, Operand
from hotloop.tree.routines import Abort, Outside
from hotloop.tree.walk import with_line

_DACE = os.path.dirname(dace.__file__) + os.sep
_THREADED = (dtypes.ScheduleType.Default, dtypes.ScheduleType.CPU_Multicore)
_OVERWRITING = (
    "MatMul",
    "Gemm",
    "Gemv",
    "Dot",
    "Reduce",
    "Transpose",
    "TensorTranspose",
    "Cholesky",
    "Solve",
    "MergeLibraryNode",
)


@dataclass(frozen=True)
class StateLifter:
    state: SDFGState
    lift_sdfg: Callable[[Scope], Body]

    def lift(self, scope: Scope) -> Body:
        order = list(dfs_topological_sort(self.state, self.state.source_nodes()))
        return self._nodes(scope, order, None)

    def _nodes(self, scope: Scope, order: list[Any], entry: Any) -> Body:
        body: list[Node] = []
        parents = self.state.scope_dict()
        inner = [node for node in order if parents[node] is entry]
        for node in inner:
            if isinstance(node, nodes.AccessNode):
                body += with_line(self._copies(scope, node), _line(node))
            elif isinstance(node, nodes.MapEntry):
                body += self._map(scope, order, node)
            elif isinstance(node, nodes.CodeNode):
                body += with_line(self._code(scope, node), _line(node))
            elif not isinstance(node, nodes.MapExit):
                raise UnsupportedError(f"node {type(node).__name__}")
        return tuple(body)

    def _map(self, scope: Scope, order: list[Any], entry: nodes.MapEntry) -> Body:
        if entry.map.schedule not in (*_THREADED, dtypes.ScheduleType.Sequential):
            raise UnsupportedError(f"schedule {entry.map.schedule}")
        for edge in self.state.in_edges(entry):
            if edge.dst_conn and not edge.dst_conn.startswith("IN_"):
                scope = scope.binding(edge.dst_conn, edge_block(scope, self.state, edge, written=False).first)
        headers, types = [], entry.new_symbols(scope.sdfg, self.state, scope.types())
        for parameter, (begin, end, step) in zip(entry.map.params, entry.map.range.ndrange(), strict=True):
            loop, value = _header(
                scope.tables.loop_variable(parameter), *map(scope.index, (begin, end, step))
            )
            if scope.parallel is None and entry.map.schedule in _THREADED:
                loop, scope = replace(loop, parallel=True), replace(scope, parallel=loop.var)
            scope.note_type(loop.var, types.get(parameter))
            scope = scope.binding(parameter, value)
            headers.append(loop)
        body = self._nodes(scope, order, entry)
        for loop in reversed(headers):
            body = (replace(loop, body=body),)
        return body

    def _is_view_edge(self, edge: Any) -> bool:
        return any(
            isinstance(node, nodes.AccessNode)
            and isinstance(node.desc(self.state.sdfg), data.View)
            and get_view_edge(self.state, node) is edge
            for node in (edge.src, edge.dst)
        )

    def _copies(self, scope: Scope, node: nodes.AccessNode) -> Body:
        scope.tables.maps[whole(scope, self.state, node).array].update(
            [] if isinstance(node.desc(scope.sdfg), data.View) else [scope.parallel]
        )
        edges = [e for e in self.state.in_edges(node) if isinstance(e.src, nodes.EntryNode)]
        edges += [
            e for e in self.state.out_edges(node) if isinstance(e.dst, nodes.AccessNode | nodes.ExitNode)
        ]
        body: list[Node] = []
        for edge in edges:
            if edge.data.is_empty() or self._is_view_edge(edge):
                continue
            path = self.state.memlet_path(edge)
            source, target = path[0].src, path[-1].dst
            if not (isinstance(source, nodes.AccessNode) and isinstance(target, nodes.AccessNode)):
                raise UnsupportedError("a copy between a container and a code node across a map")
            body += self._copy(scope, edge, source, target)
        return tuple(body)

    def _copy(self, scope: Scope, edge: Any, source: nodes.AccessNode, target: nodes.AccessNode) -> Body:
        if source.data == target.data:
            parts = edge.data.get_src_subset(edge, self.state), edge.data.get_dst_subset(edge, self.state)
        else:
            parts = end_subset(edge, source), end_subset(edge, target)
        read = block(scope, self.state, source, parts[0]).squeezed()
        write = block(scope, self.state, target, parts[1]).squeezed()
        # The side without a subset starts at its first element and follows the other side's shape.
        shape = write.shape if parts[0] is None else read.shape
        if len(read.shape) == len(write.shape) and None in parts:
            read, write = replace(read, shape=shape), replace(write, shape=shape)
        variables = [scope.tables.numbered("i") for _ in shape]
        index = [Name(variable) for variable in variables]
        value, element = (element_at(like(scope, side, shape), index) for side in (read, write))
        return nest(variables, shape, (store(scope, element, value, edge.data.wcr),))

    def _code(self, scope: Scope, node: nodes.CodeNode) -> Body:
        if (message := abort_message(node)) is not None:
            return (Call("Abort", (), Abort(message), label=scope.tables.numbered("abort")),)
        if isinstance(node, nodes.Tasklet) and node.has_side_effects(scope.sdfg):
            raise UnsupportedError("a tasklet with side effects")
        try:
            if isinstance(node, nodes.Tasklet):
                return lift_tasklet(scope, self.state, node)
            if isinstance(node, nodes.NestedSDFG):
                return self._nested(scope, node)
        except UnsupportedError:
            pass
        return self._call(scope, node)

    def _connected(self, node: nodes.CodeNode) -> list[tuple[str, Any, bool]]:
        """Each edge that carries data, with its connector and whether it is written."""
        reads = [(e.dst_conn or "_in", e, False) for e in self.state.in_edges(node)]
        writes = [(e.src_conn or "_out", e, True) for e in self.state.out_edges(node)]
        return [found for found in reads + writes if not found[1].data.is_empty()]

    def _nested(self, scope: Scope, node: nodes.NestedSDFG) -> Body:
        values = {name: scope.index(value) for name, value in node.symbol_mapping.items()}
        for name, value in values.items():
            if node.sdfg.symbols.get(name) == dtypes.int64:
                scope.tables.narrow -= mentioned(value)
        inner = Scope(node.sdfg, scope.tables, values, parallel=scope.parallel, home=scope.parallel)
        codes = (
            *node.sdfg.global_code.values(),
            *node.sdfg.init_code.values(),
            *node.sdfg.exit_code.values(),
        )
        if any(code.as_string.strip() for code in codes):
            raise UnsupportedError("a nested SDFG with C++ code of its own")
        for connector, edge, is_write in self._connected(node):
            path = self.state.memlet_path(edge)
            outer = path[-1].dst if is_write else path[0].src
            if not isinstance(outer, nodes.AccessNode):
                raise UnsupportedError("a nested SDFG that is fed by a code node")
            # DaCe requires a connector's descriptor to equal that of the whole container outside.
            inner.containers[connector] = whole(scope, self.state, outer)
        return self.lift_sdfg(inner)

    def _call(self, scope: Scope, node: nodes.CodeNode) -> Body:
        kind = type(node).__name__
        if isinstance(node, nodes.NestedSDFG) and outlives_call(node.sdfg):
            raise UnsupportedError("a persistent array in a node that stays whole")
        overwrites = (
            kind in _OVERWRITING
            and getattr(node, "beta", 0) == 0
            and str(getattr(node, "identity", 0)) != "None"
        )
        operands: list[Operand] = []
        after: list[Node] = []
        for connector, edge, is_write in self._connected(node):
            found = edge_block(scope, self.state, edge, is_write)
            if isinstance(node, nodes.NestedSDFG):
                path = self.state.memlet_path(edge)
                found = block(scope, self.state, path[-1].dst if is_write else path[0].src, None)
            if is_write and edge.data.wcr:
                if kind != "Tasklet" or edge.data.dynamic or found.squeezed().shape:
                    raise UnsupportedError(f"conflict resolution on the result of a {kind}")
                value = scope.scratch(scope.tables.arrays[found.element.array].dtype)
                after.append(store(scope, found.first, value, edge.data.wcr))
                found = replace(found, element=value, shape=())
            operands.append(Operand(connector, found.element, found.shape, is_write))
            if is_write and not (overwrites or _is_returned(node, edge, found.shape)):
                operands.append(Operand("", found.element, found.shape))
        dtype = next((scope.tables.arrays[o.element.array].dtype for o in operands if o.written), "")
        if dtype in scope.tables.structs:
            raise UnsupportedError("a struct that is used as a whole")
        routine = routine_of(node, self.state, dtype)
        symbols: tuple[tuple[str, Expr], ...] = ()
        if isinstance(node, nodes.NestedSDFG):
            symbols = tuple((name, scope.index(value)) for name, value in node.symbol_mapping.items())
        elif isinstance(routine, Outside):
            known = {*scope.values, *scope.sdfg.symbols, *scope.sdfg.constants_prop, *scope.sdfg.arrays}
            symbols = tuple((name, scope.lookup(name)) for name in sorted(node.free_symbols & known))
        implementation = getattr(node, "implementation", None)
        label = scope.tables.numbered(kind.lower())
        return (Call(kind, tuple(operands), routine, symbols, implementation, label), *after)


def _line(node: Any) -> Line | None:
    """DaCe notes a line of its own code where it does not know the user's."""
    info = node.debuginfo
    if not (info and info.filename and info.start_line) or info.filename.startswith(_DACE):
        return None
    return Line(info.filename, info.start_line)


def _is_returned(node: nodes.CodeNode, edge: Any, shape: tuple[Expr, ...]) -> bool:
    """Whether a tasklet gives this output by value, so that DaCe always stores it."""
    if not isinstance(node, nodes.Tasklet) or edge.data.dynamic or any(size != ONE for size in shape):
        return False
    return not isinstance(node.out_connectors.get(edge.src_conn), dtypes.pointer)


def _header(variable: str, begin: Expr, end: Expr, step: Expr) -> tuple[Loop, Expr]:
    """An empty loop over a map's inclusive range, and the value of the map's parameter in it."""
    if (stride := constant(step)) is not None:
        return Loop(variable, begin, add(end, 1 if stride > 0 else -1), (), stride), Name(variable)
    count = op("/", add(add(end, step), op("neg", begin)), step)
    return Loop(variable, ZERO, count, ()), add(begin, mul(Name(variable), step))
