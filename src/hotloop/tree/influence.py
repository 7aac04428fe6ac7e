"""Which arguments flow into indices, loop bounds, divisors and the like."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hotloop.tree.expr import Const, Expr, Load, Name, Op, operands, subexpressions, uncast
from hotloop.tree.nodes import Assign, Call, Let, Loop, Tree, While
from hotloop.tree.walk import accesses, expressions, storage, walk, written

_NEEDS_POSITIVE = frozenset({"sqrt", "log", "log2", "log10"})
_FACTORISATIONS = frozenset({"Cholesky", "Solve", "Inv", "Getrf", "Getri", "Getrs", "Potrf"})


@dataclass(frozen=True)
class Influence:
    """For each array, symbol and loop variable, everything that its value is computed from."""

    tree: Tree
    sources: dict[str, set[str]]

    @classmethod
    def of(cls, tree: Tree, *, through_loops: bool) -> "Influence":
        """With `through_loops`, a counter also depends on whatever ends its loop."""
        direct: dict[str, set[str]] = defaultdict(set)
        for node, _ in walk(tree.body):
            if isinstance(node, While):
                targets = written(node.body) if through_loops else set()
            elif isinstance(node, Loop):
                targets = {node.var} if through_loops else set()
            else:
                targets = written((node,)) if isinstance(node, Assign | Let | Call) else set()
            read = {storage(tree, name) for expr in expressions(node) for name in _read(expr)}
            for target in targets:
                direct[storage(tree, target)] |= read
        return cls(tree, direct)

    def behind(self, exprs: Iterable[Expr]) -> set[str]:
        found = {storage(self.tree, name) for expr in exprs for name in _read(expr)}
        stack = list(found)
        while stack:
            new = self.sources.get(stack.pop(), set()) - found
            found |= new
            stack.extend(new)
        return found


def _read(expr: Expr) -> Iterator[str]:
    """Leaves out conditions: in `i if x > best else j` the value of x never becomes the result."""
    if isinstance(expr, Name | Load):
        yield expr.id if isinstance(expr, Name) else expr.array
    for part in operands(expr)[1:] if isinstance(expr, Op) and expr.op == "if" else operands(expr):
        yield from _read(part)


def elements(tree: Tree) -> list[Load]:
    """Every distinct array element that the program reads or writes."""
    return list(
        dict.fromkeys(load for node, _ in walk(tree.body) for load, _ in accesses(node) if load.index)
    )


def _operations(tree: Tree) -> Iterator[Op]:
    for node, _ in walk(tree.body):
        for expr in expressions(node):
            yield from (part for part in subexpressions(expr) if isinstance(part, Op))


def positive_operands(tree: Tree) -> Iterator[Expr]:
    """The values that roots, logarithms, fractional powers and divisions need away from zero and below."""
    for op in _operations(tree):
        if op.op in ("**", "pow"):
            exponent = uncast(op.args[1])
            if not (isinstance(exponent, Const) and exponent.value in range(64)):
                yield op.args[0]
        elif op.op in _NEEDS_POSITIVE or op.op == "/":
            yield op.args[-1]


def pivots(influence: Influence) -> list[Expr]:
    """The matrices that are factorised, or whose diagonal is divided by."""
    tree = influence.tree
    delicate = influence.behind(positive_operands(tree))
    found: list[Expr] = [
        Load(load.array)
        for load in elements(tree)
        if len(load.index) > 1
        and load.index[-1] == load.index[-2]
        and not isinstance(load.index[-1], Const)
        and storage(tree, load.array) in delicate
    ]
    for node, _ in walk(tree.body):
        if isinstance(node, Call) and node.kind in _FACTORISATIONS:
            found.extend(operand.element for operand in node.operands)
    return found
