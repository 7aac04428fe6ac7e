"""Control flow: loop regions, branches, and a map around a nested SDFG for each parallel loop."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from dace import SDFG, InterstateEdge, Memlet, dtypes, nodes, subsets
from dace.properties import CodeBlock
from dace.sdfg.state import ConditionalBlock, ControlFlowRegion, LoopRegion

from hotloop.codegen.sdfg.descriptors import dace_type, descriptor, to_sympy
from hotloop.codegen.sdfg.spelling import python
from hotloop.codegen.sdfg.states import StateWriter, conflict_resolution
from hotloop.tree.affine import add
from hotloop.tree.blocks import position
from hotloop.tree.expr import Name, names
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Tree, While
from hotloop.tree.walk import (
    children,
    fresh_name,
    loops,
    needs,
    read,
    rename_arrays,
    shape_names,
    storage,
    used,
    walk,
    written,
)


class _Chain:
    """Appends blocks to a region."""

    def __init__(self, region: Any) -> None:
        self.region = region
        self.last: Any = None
        self.assignment: dict[str, str] = {}

    def append(self, block: Any) -> Any:
        if block.parent_graph is not self.region or block not in self.region.nodes():
            self.region.add_node(block, is_start_block=self.last is None)
        if self.last is not None:
            self.region.add_edge(self.last, block, InterstateEdge(assignments=self.assignment))
        self.last, self.assignment = block, {}
        return block

    def state(self, label: str) -> Any:
        return self.append(self.region.add_state(label, is_start_block=self.last is None))


class Builder:
    """Fills one SDFG: the program, or the body of a map."""

    def __init__(self, tree: Tree, sdfg: SDFG, labels: Any, threaded: bool) -> None:
        self.tree, self.sdfg, self.labels, self.threaded = tree, sdfg, labels, threaded
        self.dynamic: list[str] = []

    @classmethod
    def outermost(cls, tree: Tree) -> SDFG:
        builder = cls(tree, SDFG(tree.name), count(), threaded=False)
        arguments = [name for name, array in tree.arrays.items() if array.role == "argument"]
        builder.declare_symbols(
            name for name in tree.symbols if name in {*tree.free, *shape_names(tree, arguments)}
        )
        for name in arguments:
            own = descriptor(tree.arrays[name], tree)
            if tree.arrays[name].persistent:
                own.transient, own.lifetime = True, dtypes.AllocationLifetime.Persistent
                own.storage = dtypes.StorageType.CPU_Heap if tree.arrays[name].shape else own.storage
            builder.sdfg.add_datadesc(name, own)
        builder.fill(tree.body, set(arguments))
        return builder.sdfg

    def declare_symbols(self, symbols: Iterable[str]) -> None:
        for name in symbols:
            if name not in self.sdfg.symbols:
                self.sdfg.add_symbol(name, dace_type(self.tree.symbols.get(name, "int64")))

    def fill(self, body: Body, given: set[str]) -> None:
        """Declares what `body` needs beyond `given` and the maps' own variables, then emits it."""
        tree = self.tree
        inner = {name for loop in loops(body) if loop.parallel for name in _own(tree, loop)}
        local = sorted(_needs(tree, body) - inner - given)
        variables = [loop.var for loop in loops(body) if loop.var not in inner]
        self.declare_symbols([*(name for name in local if name not in tree.arrays), *variables])
        moving = written(body) | set(variables)
        for name in (name for name in local if name in tree.arrays):
            array = tree.arrays[name]
            own = descriptor(array, tree)
            if array.role == "constant":
                # DaCe would print a table of bools as True and False, which C++ does not know.
                table = array.value.astype("uint8") if array.dtype == "bool" else array.value
                self.sdfg.add_constant(name, table if array.shape else array.value[()], own)
            elif array.role == "temporary" and shape_names(tree, [name]) & moving:
                self.dynamic.append(name)
            elif array.role == "temporary":
                own.lifetime = dtypes.AllocationLifetime.SDFG
            self.sdfg.add_datadesc(name, own)
        self.region(self.sdfg, body, self.dynamic)

    def label(self, stem: str) -> str:
        return f"{stem}{next(self.labels)}"

    def region(self, region: Any, body: Body, unplaced: list[str]) -> None:
        chain = _Chain(region)
        users = {name: [n for n in body if name in needs(self.tree, (n,))] for name in unplaced}
        for node in body:
            deeper = [name for name in unplaced if self._belongs_inside(name, users[name], node)]
            self.anchor(
                chain, [n for n in unplaced if n not in deeper and users[n][:1] and users[n][0] is node]
            )
            self.node(chain, node, deeper)
            self.anchor(
                chain, [n for n in unplaced if n not in deeper and users[n][:1] and users[n][-1] is node]
            )
        if chain.last is None or chain.assignment:
            chain.state(self.label("end"))

    def _belongs_inside(self, name: str, users: list[Any], node: Any) -> bool:
        if len(users) != 1 or users[0] is not node:
            return False
        defined = written(children(node)) | {loop.var for loop in loops((node,))}
        return bool(shape_names(self.tree, [name]) & defined)

    def anchor(self, chain: _Chain, arrays: list[str]) -> None:
        """DaCe keeps an array of changing size from the first state that names it to the last."""
        if arrays:
            # DaCe's dominator trees skip the first and the last state of a region, so this is neither.
            _, state, _ = (chain.state(self.label(stem)) for stem in ("before", "lifetime", "after"))
            for name in arrays:
                state.add_nedge(
                    state.add_tasklet("lifetime", {}, {}, "pass"), state.add_access(name), Memlet()
                )

    def node(self, chain: _Chain, node: Any, unplaced: list[str]) -> None:
        match node:
            case Assign():
                StateWriter(self.tree, self.sdfg, chain.state(self.label("s"))).assign(node)
            case Call():
                StateWriter(self.tree, self.sdfg, chain.state(self.label("call"))).call(node)
            case Let():
                if chain.last is None or chain.assignment:
                    chain.state(self.label("let"))
                chain.assignment = {node.name: python(node.value)}
            case Loop(parallel=True):
                self.map(chain.state(self.label("map")), node)
            case Loop(var=var):
                test = f"{var} {'<' if node.step > 0 else '>'} {python(node.stop)}"
                start, update = f"{var} = {python(node.start)}", f"{var} = {var} + {node.step}"
                loop = chain.append(LoopRegion(self.label("for"), test, var, start, update, sdfg=self.sdfg))
                self.region(loop, node.body, unplaced)
            case While():
                loop = chain.append(LoopRegion(self.label("while"), python(node.condition), sdfg=self.sdfg))
                self.region(loop, node.body, unplaced)
            case If():
                block = chain.append(ConditionalBlock(self.label("if"), sdfg=self.sdfg))
                branches = [(CodeBlock(python(node.condition)), node.body), (None, node.orelse)]
                for condition, body in branches[: 2 if node.orelse else 1]:
                    branch = ControlFlowRegion(self.label("branch"), sdfg=self.sdfg)
                    block.add_branch(condition, branch)
                    self.region(branch, body, unplaced)

    def map(self, state: Any, loop: Loop) -> None:
        tree, band = self.tree, [loop]
        while (
            len(band[-1].body) == 1
            and isinstance(inner := band[-1].body[0], Loop)
            and inner.parallel
            and not (names(inner.start) | names(inner.stop)) & {outer.var for outer in band}
        ):
            band.append(inner)
        body = band[-1].body
        outside = _needs(tree, body) - _own(tree, loop)
        arrays = sorted(
            n for n in outside if n in tree.arrays and tree.arrays[n].role in ("argument", "temporary")
        )
        symbols = sorted(outside - set(tree.arrays)) + [each.var for each in band]

        # DaCe reserves the names of results for the outermost SDFG.
        connector = {
            n: fresh_name(n.strip("_") + "ed", tree.arrays) if n.startswith("__return") else n for n in arrays
        }
        inner_tree = rename_arrays(replace(tree, body=body), {k: v for k, v in connector.items() if k != v})
        builder = Builder(inner_tree, SDFG(self.label("body")), self.labels, threaded=True)
        builder.declare_symbols(symbols)
        for name in arrays:
            shared = copy.deepcopy(self.sdfg.arrays[name])
            shared.transient, shared.lifetime = False, dtypes.AllocationLifetime.Scope
            builder.sdfg.add_datadesc(connector[name], shared)
        builder.fill(inner_tree.body, {*connector.values(), *symbols})

        changed = {storage(tree, name) for name in written(body)}
        loaded = {storage(tree, name) for name in read(body)}
        inputs = [name for name in arrays if name in loaded or name not in changed]
        outputs = [name for name in arrays if name in changed]
        mapping = {name: to_sympy(Name(name), tree) for name in symbols}
        ends = [{connector[name]: None for name in side} for side in (inputs, outputs)]
        nested = nodes.NestedSDFG(builder.sdfg.name, builder.sdfg, *ends, mapping)
        state.add_node(nested)
        ranges = [(to_sympy(n.start, tree), to_sympy(add(n.stop, -1), tree), n.step) for n in band]
        schedule = dtypes.ScheduleType.Sequential if self.threaded else dtypes.ScheduleType.CPU_Multicore
        scope = nodes.Map(self.label("map"), [each.var for each in band], subsets.Range(ranges), schedule)
        if loop.chunk and not self.threaded:
            scope.omp_schedule, scope.omp_chunk_size = dtypes.OMPScheduleType.Dynamic, loop.chunk
        entry, leave = nodes.MapEntry(scope), nodes.MapExit(scope)
        state.add_nodes_from([entry, leave])
        atomic = {
            n.target.array: conflict_resolution(n)[0]
            for n, _ in walk(body)
            if isinstance(n, Assign) and n.atomic
        }

        def whole(name: str, wcr: str | None = None) -> Memlet:
            return Memlet(
                data=name, subset=subsets.Range.from_array(self.sdfg.arrays[name]), wcr=wcr, dynamic=True
            )

        for name in inputs:
            entry.add_scope_connectors(name)
            state.add_edge(state.add_access(name), None, entry, f"IN_{name}", whole(name))
            state.add_edge(entry, f"OUT_{name}", nested, connector[name], whole(name))
        for name in outputs:
            leave.add_scope_connectors(name)
            state.add_edge(nested, connector[name], leave, f"IN_{name}", whole(name, atomic.get(name)))
            state.add_edge(leave, f"OUT_{name}", state.add_access(name), None, whole(name, atomic.get(name)))
        if not inputs:
            state.add_nedge(entry, nested, Memlet())
        if not outputs:
            state.add_nedge(nested, leave, Memlet())


def _needs(tree: Tree, body: Body) -> set[str]:
    """Without the names of positions in a call's blocks, which are no symbols."""
    ranks = (len(o.shape) for node, _ in walk(body) if isinstance(node, Call) for o in node.operands)
    return needs(tree, body) - set().union(*map(names, position(max(ranks, default=0))))


def _own(tree: Tree, loop: Loop) -> set[str]:
    """The names that exist only inside a loop."""
    inside = {name for inner in loops((loop,)) for name in (inner.var, *inner.private)}
    return inside | {name for name in used((loop,)) if storage(tree, name) in inside}
