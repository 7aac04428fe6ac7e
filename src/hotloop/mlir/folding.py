"""Folding SSA values into the statements that use them, so that a store becomes one expression."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from hotloop.tree.affine import simplify
from hotloop.tree.expr import Expr, Load, Op, loads, subexpressions
from hotloop.tree.nodes import Assign, Body, If, Loop, Node, Tree
from hotloop.tree.walk import accesses, map_bodies, storage, transform, used, walk, written

_MAX_NODES = 120
"""Python's parser, which DaCe runs on every tasklet, takes 200 levels of parentheses."""

_IN_INDICES = frozenset(("+", "-", "*", "min", "max"))


def fold(tree: Tree, bound: Collection[str]) -> Tree:
    """`bound` names the scalars that are written once, before all their uses."""
    body = _prune(tree, tree.body)
    body = _prune(tree, _Folder(tree, bound, _reads(body)).block(body))
    live = used(body)
    live |= {storage(tree, name) for name in live}

    def tidy(node: Node) -> Body:
        if isinstance(node, Loop):
            node = replace(node, private=tuple(name for name in node.private if name in live))
        return (node,)

    arrays = {name: array for name, array in tree.arrays.items() if name in live or array.role == "argument"}
    return replace(tree, arrays=arrays, body=transform(body, tidy))


def _reads(body: Body) -> Counter[str]:
    return Counter(load.array for node, _ in walk(body) for load, stored in accesses(node) if not stored)


def _prune(tree: Tree, body: Body) -> Body:
    """Drops the scalars that nothing reads, last first, and the loops and branches that this empties."""
    reads = _reads(body)

    def block(nodes: Body) -> Body:
        kept = []
        for node in reversed(nodes):
            node = map_bodies(node, block)
            if isinstance(node, Assign):
                array = tree.arrays[node.target.array]
                local = array.role == "temporary" and not array.shape
                dead = node.value == node.target or (local and not reads[node.target.array])
            else:
                dead = isinstance(node, Loop | If) and not (node.body or getattr(node, "orelse", ()))
            if dead:
                reads.subtract(_reads((node,)))
            else:
                kept.append(node)
        return tuple(reversed(kept))

    return block(body)


@dataclass(frozen=True)
class _Folder:
    tree: Tree
    bound: Collection[str]
    reads: Counter[str]

    def block(self, body: Body) -> Body:
        """A value never moves into a loop or a branch, and never past a write to anything that it reads."""
        ready: dict[str, Expr] = {}
        readers: dict[str, list[str]] = {}
        result = []

        def forget(names: set[str]) -> None:
            for name in names:
                for reader in readers.pop(storage(self.tree, name), ()):
                    ready.pop(reader, None)

        for node in body:
            if isinstance(node, Loop):
                # A sequential loop reads its bounds again in every iteration.
                forget(written(node.body))
            node = map_bodies(_inline(node, ready), self.block)
            forget(written((node,)))
            if isinstance(node, Assign) and node.target.array in self.bound and self.may_move(node):
                ready[node.target.array] = node.value
                for load in loads(node.value):
                    readers.setdefault(storage(self.tree, load.array), []).append(node.target.array)
            result.append(node)
        return tuple(result)

    def may_move(self, node: Assign) -> bool:
        """Only a plain load is cheap enough to repeat."""
        if self.reads[node.target.array] > 1:
            return loads(node.value) == [node.value]
        return sum(1 for _ in subexpressions(node.value)) <= _MAX_NODES


def _inline(node: Node, ready: dict[str, Expr]) -> Node:
    def value(expr: Expr, in_index: bool = False) -> Expr:
        if isinstance(expr, Op):
            return Op(expr.op, tuple(value(arg, in_index) for arg in expr.args))
        if not isinstance(expr, Load):
            return expr
        if expr.array in ready and (not in_index or _fits_index(ready[expr.array])):
            return ready[expr.array]
        return element(expr)

    def index(expr: Expr) -> Expr:
        return simplify(value(expr, in_index=True))

    def element(load: Load) -> Load:
        return Load(load.array, tuple(map(index, load.index)))

    match node:
        case Assign():
            return Assign(element(node.target), value(node.value), node.atomic)
        case Loop():
            return replace(node, start=index(node.start), stop=index(node.stop))
        case If():
            return replace(node, condition=value(node.condition))
    return node


def _fits_index(expr: Expr) -> bool:
    """Anything else stays in a scalar, since DaCe hands indices and bounds to SymPy."""
    if isinstance(expr, Op) and expr.op == "dace.int64":
        return isinstance(expr.args[0], Load)
    return not isinstance(expr, Op) or (expr.op in _IN_INDICES and all(map(_fits_index, expr.args)))
