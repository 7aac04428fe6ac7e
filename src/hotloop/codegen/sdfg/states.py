"""One state for each statement or call."""

from dataclasses import dataclass
from typing import Any

from dace import SDFG, Memlet, SDFGState, data, dtypes, nodes, subsets
from dace.sdfg.replace import replace_properties_dict

from hotloop.codegen.sdfg.calls import dace_node
from hotloop.codegen.sdfg.descriptors import choose_storage, descriptor, span, to_sympy
from hotloop.codegen.sdfg.libraries import choose_libraries, holds_libraries
from hotloop.codegen.sdfg.spelling import python
from hotloop.codegen.sdfg.tasklets import tasklet_code
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.blocks import element_at, offset, position
from hotloop.tree.expr import ONE, ZERO, Expr, Name, Op, bare, subexpressions
from hotloop.tree.nodes import Array, Assign, Call, Operand, Tree
from hotloop.tree.routines import Reduction, Vectors

_LAPACK = ("Cholesky", "Solve", "Inv")


def conflict_resolution(assign: Assign) -> tuple[str, Expr]:
    """The lambda of an atomic update, and the value that it combines with the target."""
    value = assign.value
    if isinstance(value, Op) and len(value.args) == 2 and assign.target in value.args:
        other = value.args[1] if value.args[0] == assign.target else value.args[0]
        order = (Name("a"), Name("b")) if value.args[0] == assign.target else (Name("b"), Name("a"))
        return f"lambda a, b: {python(Op(value.op, order))}", other
    raise ValueError(f"an atomic update must combine its target with one value, not {bare(value)}")


def _origin(statement: Assign | Call) -> dtypes.DebugInfo:
    line = statement.line
    return dtypes.DebugInfo(line.number, filename=line.file) if line else dtypes.DebugInfo(0)


@dataclass(frozen=True)
class StateWriter:
    tree: Tree
    sdfg: SDFG
    state: SDFGState

    def access(self, name: str, written: bool) -> nodes.AccessNode:
        node = self.state.add_access(name)
        if (base := self.tree.arrays[name].base) is not None:
            self._view_edge(node, base, subsets.Range.from_array(self.sdfg.arrays[base]), written)
        return node

    def _view_edge(self, view: nodes.AccessNode, name: str, subset: subsets.Range, written: bool) -> None:
        viewed, memlet = self.access(name, written), Memlet(data=name, subset=subset)
        if written:
            view.add_out_connector("views")
            self.state.add_edge(view, "views", viewed, None, memlet)
        else:
            view.add_in_connector("views")
            self.state.add_edge(viewed, None, view, "views", memlet)

    def assign(self, assign: Assign) -> None:
        wcr, value = conflict_resolution(assign) if assign.atomic else (None, assign.value)
        code, connectors = tasklet_code(self.tree, value)
        tasklet = self.state.add_tasklet(
            "assign", dict.fromkeys(connectors.values()), {"__out": None}, code, debuginfo=_origin(assign)
        )
        sources: dict[str, nodes.AccessNode] = {}
        for read, connector in connectors.items():
            name = read if isinstance(read, str) else read.array
            subset = (
                subsets.Range.from_array(self.sdfg.arrays[name])
                if isinstance(read, str)
                else span(read.index, read.index, self.tree)
            )
            if name not in sources:
                sources[name] = self.access(name, written=False)
            self.state.add_edge(sources[name], None, tasklet, connector, Memlet(data=name, subset=subset))
        memlet = Memlet(
            data=assign.target.array,
            subset=span(assign.target.index, assign.target.index, self.tree),
            wcr=wcr,
        )
        self.state.add_edge(tasklet, "__out", self.access(assign.target.array, written=True), None, memlet)

    def _vectors(self, call: Call, routine: Vectors) -> None:
        ends = ({o.connector: None for o in call.operands if o.written == side} for side in (False, True))
        code = "\n".join(routine.lines)
        tasklet = self.state.add_tasklet("vectors", *ends, code, dtypes.Language.CPP, debuginfo=_origin(call))
        accesses: dict[tuple[str, bool], nodes.AccessNode] = {}
        for operand in call.operands:
            name, corners = (
                operand.element.array,
                ([ZERO] * len(operand.shape), [add(n, -1) for n in operand.shape]),
            )
            first, last = (element_at(operand.element, corner).index for corner in corners)
            if (key := (name, operand.written)) not in accesses:
                accesses[key] = self.access(*key)
            memlet = Memlet(data=name, subset=span(first, last, self.tree))
            if operand.written:
                self.state.add_edge(tasklet, operand.connector, accesses[key], None, memlet)
            else:
                self.state.add_edge(accesses[key], None, tasklet, operand.connector, memlet)

    def call(self, call: Call) -> None:
        if isinstance(call.routine, Vectors):
            return self._vectors(call, call.routine)
        node = dace_node(call, self.tree, self.state)
        node.debuginfo = _origin(call)
        self.state.add_node(node)
        if isinstance(node, nodes.NestedSDFG):
            node.symbol_mapping = {name: to_sympy(value, self.tree) for name, value in call.symbols}
        else:
            renamed = {name: python(value) for name, value in call.symbols if value != Name(name)}
            replace_properties_dict(node, renamed, sdfg=self.sdfg)
        for operand in call.operands:
            if not operand.connector:
                continue
            access, memlet = self._operand(operand)
            if operand.written:
                connector = operand.connector if operand.connector in node.out_connectors else None
                memlet.dynamic = call.kind == "Tasklet" and self._is_dynamic(call, operand)
                self.state.add_edge(node, connector, access, None, memlet)
            else:
                connector = operand.connector if operand.connector in node.in_connectors else None
                self.state.add_edge(access, None, node, connector, memlet)
        if call.kind != "MatMul" and call.implementation == "OpenBLAS" and holds_libraries(node):
            choose_libraries(self.state, call.implementation)
            return
        if call.kind == "MatMul" and call.implementation not in (None, "specialize"):
            # A MatMul only decides which BLAS routine it is. The implementation belongs to that routine.
            node.expand(self.state, "specialize")
            (node,) = (n for n in self.state.nodes() if isinstance(n, nodes.LibraryNode))
        if isinstance(node, nodes.LibraryNode):
            node.implementation = None if self._would_lose_nan(call) else call.implementation
        if call.kind in _LAPACK and call.implementation == "OpenBLAS":
            # Their work arrays get the storage of our own temporaries.
            node.expand(self.state, call.implementation)
            for nested in (n.sdfg for n in self.state.nodes() if isinstance(n, nodes.NestedSDFG)):
                for array in (each for each in nested.arrays.values() if type(each) is data.Array):
                    if array.transient:
                        choose_storage(array)

    def _would_lose_nan(self, call: Call) -> bool:
        """OpenMP's minimum and maximum depend on how the threads divide the terms."""
        if not isinstance(call.routine, Reduction) or call.implementation != "OpenMP":
            return False
        floats = any("float" in self.tree.arrays[operand.element.array].dtype for operand in call.operands)
        return floats and any(
            isinstance(p, Op) and p.op in ("min", "max") for p in subexpressions(call.routine.combine)
        )

    @staticmethod
    def _is_dynamic(call: Call, operand: Operand) -> bool:
        return Operand("", operand.element, operand.shape) in call.operands

    def _operand(self, operand: Operand) -> tuple[nodes.AccessNode, Any]:
        """Anything but a whole array or one element is handed over as a view with the block's own strides."""
        name, rank = operand.element.array, len(operand.shape)
        array = self.tree.arrays[name]
        first = element_at(operand.element, (ZERO,) * rank)
        if operand.element.index == position(rank) and operand.shape == array.shape:
            return self.access(name, operand.written), Memlet.from_array(name, self.sdfg.arrays[name])
        if not operand.shape or not array.shape:
            return self.access(name, operand.written), Memlet(
                data=name, subset=span(first.index, first.index, self.tree)
            )
        steps: list[Expr] = []
        for axis in reversed(range(rank)):
            moved = element_at(operand.element, [ONE if other == axis else ZERO for other in range(rank)])
            step = offset([sub(a, b) for a, b in zip(moved.index, first.index, strict=True)], array)
            dense = mul(steps[0], operand.shape[axis + 1]) if steps else ONE
            steps.insert(0, dense if step == ZERO and operand.shape[axis] == ONE else step)
        last = element_at(operand.element, [add(size, -1) for size in operand.shape])
        view = descriptor(Array(array.dtype, operand.shape, "alias", tuple(steps)), self.tree)
        view_name = self.sdfg.add_datadesc(f"{name.strip('_')}_block", view, find_new_name=True)
        node = self.state.add_access(view_name)
        self._view_edge(node, name, span(first.index, last.index, self.tree), operand.written)
        return node, Memlet.from_array(view_name, view)
