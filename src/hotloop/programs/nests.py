"""What kind of work each loop nest of a tree does, for the workload profile."""

from collections.abc import Iterator
from dataclasses import dataclass

from hotloop.tree.affine import coefficient, terms
from hotloop.tree.expr import ONE, Load, Op, loads, names, subexpressions
from hotloop.tree.influence import Influence
from hotloop.tree.nodes import Assign, Body, Call, Loop, Node, Tree, While
from hotloop.tree.walk import accesses, expressions, walk

_PRODUCTS = frozenset({"MatMul", "Gemm", "Gemv", "Dot", "BatchedMatMul", "Einsum", "TensorDot"})


@dataclass(frozen=True)
class Nest:
    """The statements that share an innermost loop, or one library call."""

    loops: tuple[Loop, ...]
    """Outermost first, without time loops."""
    statements: tuple[Assign | Call, ...]

    @property
    def variables(self) -> list[str]:
        return [loop.var for loop in self.loops]

    @property
    def call(self) -> Call | None:
        return self.statements[0] if isinstance(self.statements[0], Call) else None

    @property
    def depth(self) -> int:
        if not self.call:
            return len(self.loops)
        ranks = [sum(size != ONE for size in operand.shape) for operand in self.call.operands]
        matrices = self.call.kind in _PRODUCTS and min(ranks) > 1
        return len(self.loops) + max(ranks, default=0) + matrices

    def elements(self, written: bool) -> list[Load]:
        found = (access for statement in self.statements for access in accesses(statement))
        return [load for load, store in found if store == written and load.index]

    def moving(self, load: Load) -> list[str]:
        """The nest's variables in the order in which the element's axes use them."""
        used = (name for index in load.index for name in self.variables if name in names(index))
        return list(dict.fromkeys(used))


def is_time_loop(node: Node) -> bool:
    """A loop around other nests whose counter selects no row or column."""
    if not isinstance(node, Loop | While):
        return False
    inner = [child for child, _ in walk(node.body)]
    if not any(isinstance(child, Loop | Call) for child in inner):
        return False
    parts = (part for child in inner for expr in expressions(child) for part in loads(expr))
    return isinstance(node, While) or not any(node.var in names(load) for load in parts)


def find_nests(tree: Tree) -> list[Nest]:
    repeating = {id(node) for node, _ in walk(tree.body) if is_time_loop(node)}
    groups: dict[int, tuple[tuple[Loop, ...], list[Assign | Call]]] = {}
    for node, around in walk(tree.body):
        outer = tuple(loop for loop in around if isinstance(loop, Loop) and id(loop) not in repeating)
        if isinstance(node, Call):
            groups[id(node)] = outer, [node]
        elif isinstance(node, Assign) and outer and _innermost(outer[-1].body):
            groups.setdefault(id(outer[-1]), (outer, []))[1].append(node)
    return [Nest(outer, tuple(statements)) for outer, statements in groups.values()]


def _innermost(body: Body) -> bool:
    return not any(isinstance(node, Loop | Call) for node, _ in walk(body))


def operations(nest: Nest) -> Iterator[tuple[Op, Assign]]:
    """The operations on values; those inside indices are left out."""
    for statement in nest.statements:
        stack = [statement.value] if isinstance(statement, Assign) else []
        while stack:
            if isinstance(expr := stack.pop(), Op) and isinstance(statement, Assign):
                stack.extend(expr.args)
                yield expr, statement


class Classifier:
    def __init__(self, tree: Tree, nests: list[Nest]) -> None:
        self._tree, self._influence = tree, Influence.of(tree, through_loops=False)
        self._carried: dict[int, tuple[set[str], set[str]]] = {}
        self._reduced = {load.array for nest in nests for load in self.accumulators(nest)}

    def _dependences(self, loop: Loop) -> tuple[set[str], set[str]]:
        """The arrays that the loop accumulates into, and those of which it reads what earlier turns wrote."""
        if id(loop) not in self._carried:
            found = [access for node, _ in walk(loop.body) for access in accesses(node)]
            first = {load.array: store for load, store in reversed(found)}
            stores = {load for load, store in found if store and load.array not in loop.private}
            sums = {load.array for load in stores if loop.var not in names(load) and not first[load.array]}
            recurrent = {
                target.array
                for target in stores
                for load, store in found
                if not store and load.array == target.array
                if any(
                    a != b and coefficient(a, loop.var) for a, b in zip(target.index, load.index, strict=True)
                )
            }
            self._carried[id(loop)] = sums, set() if loop.parallel else recurrent
        return self._carried[id(loop)]

    def accumulators(self, nest: Nest) -> list[Load]:
        """The elements into which the nest reduces."""
        stores = [load for statement in nest.statements for load, store in accesses(statement) if store]
        if nest.call:
            return stores if nest.call.kind == "Reduce" else []
        return [
            load
            for load in stores
            if any(
                load.array in self._dependences(loop)[0] and loop.var not in names(load)
                for loop in nest.loops
            )
        ]

    def kind(self, nest: Nest) -> str:
        if nest.call:
            return (
                "contraction"
                if nest.call.kind in _PRODUCTS
                else "reduction"
                if self.accumulators(nest)
                else "other"
            )
        reads = nest.elements(written=False)
        if self.accumulators(nest):
            product = any(op.op == "*" for op, _ in operations(nest))
            return (
                "contraction"
                if product and len({tuple(nest.moving(load)) for load in reads}) > 2
                else "reduction"
            )
        if not any(operations(nest)):
            return "copy"
        touched = {load.array for load in reads + nest.elements(written=True)}
        if any(touched & self._dependences(loop)[1] for loop in nest.loops):
            return "recurrence"
        if any(self.pattern(nest, load) == "shifted" for load in reads):
            return "stencil"
        shared = [
            load
            for statement in nest.statements
            for load, store in accesses(statement)
            if not store
            and len(nest.moving(load)) < len(nest.loops)
            and load.array not in nest.loops[-1].private
        ]
        return "normalisation" if self._influence.behind(shared) & self._reduced else "elementwise"

    def pattern(self, nest: Nest, load: Load) -> str:
        """How a read moves, compared with the element that the nest writes."""
        counters = set(nest.variables)
        behind = self._influence.behind(part for index in load.index for part in subexpressions(index))
        if any(name in self._tree.arrays and self._tree.arrays[name].shape for name in behind):
            return "indirect"
        factors = [coefficient(index, name) for index in load.index for name in counters & names(index)]
        if any(factor is not None and factor < 0 for factor in factors):
            return "reversed"
        if any(factor != 1 for factor in factors):
            return "strided"
        target = max(nest.elements(written=True), key=lambda store: len(nest.moving(store)), default=load)
        order, wanted = nest.moving(load), nest.moving(target)
        if [name for name in order if name in wanted] != [name for name in wanted if name in order]:
            return "transposed"
        offsets = {frozenset(names(index) & counters): terms(index).get(ONE, 0) for index in target.index}
        for index in load.index:
            moving = frozenset(names(index) & counters)
            if moving and (
                offsets.get(moving, 0) != terms(index).get(ONE, 0)
                or (len(moving) > 1 and moving not in offsets)
            ):
                return "shifted"
        return "broadcast" if set(wanted) - set(order) else "identity"
