"""Cuts the inner loops of a nest into strips, and runs the whole nest for one strip after the other.

Legal when different iterations of the inner loops share nothing but reductions and private temporaries,
whatever the outer loop does. The strips can then go to threads, or keep their part of the data in cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.privatize import privatized
from hotloop.schedule.columns import independent_columns
from hotloop.schedule.cursor import find_loop
from hotloop.tree.affine import add
from hotloop.tree.expr import Name, op
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.walk import written


@dataclass(frozen=True)
class Strips(Action):
    name = "strips"
    summary = "cut {n} nest{s} into column strips"
    loop: str
    inner: str
    width: int

    def apply(self, tree: Tree) -> Tree:
        require(self.width >= 1, "a strip needs a width of at least 1")
        cursor = find_loop(tree, self.loop)
        columns = independent_columns(cursor, self.inner)
        inner, strip = columns.inner, Name(cursor.fresh(f"{self.inner}_strip"))

        def part(loop: Loop) -> Body:
            if self.width == 1:
                return columns.at(loop, strip)
            stop = op("min", add(strip, self.width), inner.stop)
            return (replace(loop, start=strip, stop=stop, body=columns.at(loop, Name(loop.var))),)

        nest = Loop(strip.id, inner.start, inner.stop, (columns.rebuilt(part),), self.width)
        return privatized(
            find_loop(cursor.replaced((nest,)), strip.id), written((nest,)), shrinking_only=True
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and (inner := [each for each in node.body if isinstance(each, Loop)]):
            yield from (cls(node.var, inner[-1].var, width) for width in (1, 8, 256))
