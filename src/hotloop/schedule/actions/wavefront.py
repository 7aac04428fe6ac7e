"""Interleaves `factor` rows of a two-dimensional recurrence, each `skew` columns behind the one before.

The rows' chains of dependent operations then overlap. Legal when no row touches an element that an earlier
row of its group touches in a later step, one of them writing it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.unroll import blocked
from hotloop.schedule.cursor import find_loop, only_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add, sub
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import Name, mentioned, op
from hotloop.tree.nodes import Body, If, Loop, Node, Tree
from hotloop.tree.walk import bind, storage, written


@dataclass(frozen=True)
class Wavefront(Action):
    name = "wavefront"
    summary = "overlapped the rows of {n} two-dimensional recurrence{s}"
    loop: str
    factor: int
    skew: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        require(self.factor <= 16 and 0 <= self.skew <= 16, "the factor and the skew go up to 16")
        require(not cursor.loop.parallel and not only_loop(cursor.loop).parallel, "the nest is parallel")
        main, rest = blocked(cursor, self.factor)
        inner = cursor.movable(only_loop(main))
        require(is_innermost(inner) and inner.step == 1, f"{inner.var} is not innermost with a step of 1")
        moving = {main.var} | {storage(tree, name) for name in written(inner.body)}
        bounds = {storage(tree, name) for name in mentioned(inner.start) | mentioned(inner.stop)}
        require_none(bounds & moving, "the inner bounds read")

        def row(number: int) -> Loop:
            lag, step = number * self.skew, main.step // self.factor
            at = {main.var: add(Name(main.var), number * step), inner.var: sub(Name(inner.var), lag)}
            return replace(
                inner, start=add(inner.start, lag), stop=add(inner.stop, lag), body=bind(inner.body, at)
            )

        rows = [row(number) for number in range(self.factor)]
        private = cursor.privatizable(written(inner.body), only_loop(cursor.loop))
        # Comparing the first row with each other covers every pair, as the group may start at any row.
        for later in rows[1:]:
            found = conflicts(tree, cursor.around, (rows[0],), (later,), [(inner, 1)], private)
            require_none(found, "that would reverse a dependence through")

        column = Name(inner.var)
        guarded = tuple(
            If(op("and", op(">=", column, r.start), op("<", column, r.stop)), r.body) for r in rows
        )
        full, end = rows[-1].start, rows[-1].stop
        steady = replace(inner, start=full, body=tuple(node for each in rows for node in each.body))
        filling = replace(inner, stop=full, body=guarded)
        draining = replace(inner, start=op("max", full, inner.stop), stop=end, body=guarded)
        body = (*cursor.copy((filling,)), steady, *cursor.copy((draining,))) if self.skew else (steady,)
        return cursor.replaced((replace(main, body=body), *rest))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and len(node.body) == 1 and is_innermost(node.body[0]):
            yield cls(node.var, 4, 2)
