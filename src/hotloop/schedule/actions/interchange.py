"""Swaps a loop with the only loop in its body. The inner bounds may follow the outer variable.

Legal when no dependence runs forwards in one loop and backwards in the other, apart from reductions and what
is private to an inner iteration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.cursor import Cursor, find_loop, only_loop
from hotloop.tree.affine import add, coefficient, simplify, sub
from hotloop.tree.dependences import marked_private, reversed_by_interchange
from hotloop.tree.expr import ZERO, Expr, Name, mentioned, op, substitute
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import storage, written


@dataclass(frozen=True)
class Interchange(Action):
    name = "interchange"
    summary = "swapped {n} pair{s} of loops"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        outer, inner = permutable(cursor, 2)
        private = only_loop(cursor.loop).private
        moved = replace(outer, body=inner.body, private=private)
        if outer.var in mentioned(inner.start) | mentioned(inner.stop):
            inner, moved = _triangular(moved, inner)
        changed = cursor.replaced((replace(inner, body=(moved,)),))
        return still_parallel(changed, cursor.loop, inner.var)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and len(node.body) == 1 and isinstance(node.body[0], Loop):
            yield cls(node.var)


def permutable(cursor: Cursor, depth: int) -> list[Loop]:
    """The `depth` perfectly nested loops at `cursor`, made sequential, if they may run in any order."""
    tree, band = cursor.tree, [cursor.loop]
    while len(band) < depth:
        band.append(only_loop(band[-1]))
    changed = {storage(tree, name) for name in written(band[0].body)}
    bounds = {storage(tree, name) for loop in band for name in mentioned(loop.start) | mentioned(loop.stop)}
    require_none(bounds & changed, "the nest's bounds read")
    blocking = reversed_by_interchange(tree, cursor.around, band) - marked_private(band[-1])
    blocking -= set(reductions(tree, band[-1].body))
    require_none(
        blocking - cursor.privatizable(blocking, *band[1:]), "that would reverse a dependence through"
    )
    plain = [cursor.movable()]
    while len(plain) < depth:
        plain.append(cursor.movable(only_loop(plain[-1])))
    return plain


def _triangular(outer: Loop, inner: Loop) -> Sequence[Loop]:
    """The new outer and inner bounds, by solving the inner loop's two inequalities for the outer variable."""
    slopes = [coefficient(bound, outer.var) for bound in (inner.start, inner.stop)]
    require(outer.step == inner.step == 1 and set(slopes) <= {-1, 0, 1}, "the bounds are not triangular")

    def at(bound: Expr, value: Expr) -> Expr:
        return simplify(substitute(bound, {outer.var: value}))

    here, last = Name(inner.var), sub(outer.stop, 1)
    low, high = at(inner.start, ZERO), at(inner.stop, ZERO)
    starts, stops = [outer.start], [outer.stop]
    if slopes[0]:
        (stops if slopes[0] == 1 else starts).append(
            add(sub(here, low), 1) if slopes[0] == 1 else sub(low, here)
        )
    if slopes[1]:
        (starts if slopes[1] == 1 else stops).append(
            add(sub(here, high), 1) if slopes[1] == 1 else sub(high, here)
        )
    start = at(inner.start, outer.start if slopes[0] == 1 else last)
    stop = at(inner.stop, last if slopes[1] == 1 else outer.start)
    first, end = (
        simplify(op(name, *ends)) if len(ends) > 1 else ends[0]
        for name, ends in (("max", starts), ("min", stops))
    )
    return replace(inner, start=start, stop=stop), replace(outer, start=first, stop=end)
