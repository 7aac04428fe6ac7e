"""Folding SSA values into the statements that use them, so that a store becomes one expression."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeGuard

from hotloop.tree.affine import simplify
from hotloop.tree.expr import Const, Expr, Load, Op, loads, names, subexpressions
from hotloop.tree.nodes import Assign, Body, If, Loop, Node, Tree
from hotloop.tree.walk import accesses, map_bodies, storage, transform, used, walk, written

_MAX_NODES = 120
"""Python's parser, which DaCe runs on every tasklet, takes 200 levels of parentheses."""

_IN_INDICES = frozenset(("+", "-", "*", "min", "max"))
_IN_TESTS = _IN_INDICES | {"<", "<=", ">", ">=", "==", "!=", "and", "or", "not"}


def fold(tree: Tree, bound: Collection[str], apart: bool) -> Tree:
    """`bound` names the scalars that are written once, before all their uses.

    Unless the arguments are `apart`, a store to one may change any other.
    """
    body = _prune(tree, tree.body)
    memrefs = (name for name in tree.arguments if name in tree.arrays and tree.arrays[name].shape)
    body = _prune(tree, _Folder(tree, bound, _reads(body), frozenset(() if apart else memrefs)).block(body))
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
    overlapping: frozenset[str]

    def block(self, body: Body) -> Body:
        """A value never moves into a loop or a branch, and never past a write to anything that it reads."""
        ready: dict[str, Expr] = {}
        readers: dict[str, list[str]] = {}
        result = []

        def forget(arrays: set[str]) -> None:
            owners = {storage(self.tree, name) for name in arrays}
            for name in owners | self.overlapping if owners & self.overlapping else owners:
                for reader in readers.pop(name, ()):
                    ready.pop(reader, None)

        for node in body:
            if isinstance(node, Loop):
                # A sequential loop reads its bounds again in every iteration.
                forget(written(node.body))
            node = map_bodies(_inline(node, ready, self.tree), self.block)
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


def _inline(node: Node, ready: dict[str, Expr], tree: Tree) -> Node:
    def value(expr: Expr, allowed: frozenset[str] | None = None) -> Expr:
        if isinstance(expr, Op):
            args = tuple(value(arg, allowed) for arg in expr.args)
            return args[0] if expr.op == "int64" and _is_wide(args[0], tree) else Op(expr.op, args)
        if not isinstance(expr, Load):
            return expr
        if expr.array in ready and (allowed is None or _is_plain(ready[expr.array], allowed, tree)):
            return ready[expr.array]
        return element(expr)

    def index(expr: Expr) -> Expr:
        return simplify(_without_widening(value(expr, _IN_INDICES)))

    def element(load: Load) -> Load:
        return Load(load.array, tuple(map(index, load.index)))

    match node:
        case Assign():
            return replace(node, target=element(node.target), value=value(node.value))
        case Loop():
            return replace(node, start=index(node.start), stop=index(node.stop))
        case If():
            return replace(node, condition=value(node.condition, _IN_TESTS))
    return node


def _is_wide(expr: Expr, tree: Tree) -> bool:
    """Symbols have 64 bits, so casting arithmetic on one would only hide that it is affine."""
    return not loads(expr) and _is_plain(expr, _IN_INDICES, tree) and bool(names(expr) & set(tree.symbols))


def _is_widened(expr: Expr) -> TypeGuard[Op]:
    return isinstance(expr, Op) and expr.op == "int64" and isinstance(expr.args[0], Load)


def _is_plain(expr: Expr, allowed: frozenset[str], tree: Tree) -> bool:
    """The rest stays in a scalar: DaCe hands indices and tests to SymPy, which has no NaN or wrapping."""
    if isinstance(expr, Load):
        return not tree.arrays[expr.array].dtype.startswith("float")
    if isinstance(expr, Op):
        return (expr.op in allowed or _is_widened(expr)) and all(
            _is_plain(a, allowed, tree) for a in expr.args
        )
    return not (isinstance(expr, Const) and isinstance(expr.value, float))


def _without_widening(expr: Expr) -> Expr:
    """`A[B[i]]` for `A[int64(B[i])]`, where no arithmetic needs the extra bits."""
    if isinstance(expr, Op) and expr.op in ("min", "max"):
        return Op(expr.op, tuple(map(_without_widening, expr.args)))
    return expr.args[0] if _is_widened(expr) else expr
