"""Splits a loop in two before the statement at `position`. Private temporaries that cross get a dimension.

Legal when the second part never touches an element that the first touches in a later iteration, one of them
writing it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.cursor import find_loop
from hotloop.tree.affine import is_size, sub
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import Expr, Load, Name, mentioned
from hotloop.tree.nodes import Array, Body, Loop, Node, Tree
from hotloop.tree.walk import bind, map_expressions, written


@dataclass(frozen=True)
class Fission(Action):
    name = "fission"
    summary = "split {n} loop{s} in two"
    loop: str
    position: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.movable()
        require(
            0 < self.position < len(loop.body), f"{self.loop} has no statement {self.position} to split at"
        )
        first, second = (
            replace(loop, body=loop.body[: self.position]),
            replace(loop, body=loop.body[self.position :]),
        )
        crossing = conflicts(tree, cursor.around, (first,), (second,), [(loop, 1)])
        expandable = cursor.privatizable(crossing & set(tree.arrays)) if loop.step == 1 else set()
        require_none(crossing - expandable, "that would reverse a dependence through")
        length = largest(sub(loop.stop, loop.start), cursor.around)
        if expandable:
            require(is_size(length), f"data decides the length of {self.loop}")
            require_none(mentioned(length) & written(tree.body), "the loop's length follows")
        rows = {
            name: cursor.declare(name, Array(tree.arrays[name].dtype, (length, *tree.arrays[name].shape)))
            for name in sorted(expandable)
        }

        def expand(part: Expr) -> Expr:
            if isinstance(part, Load) and part.array in rows:
                return Load(rows[part.array], (sub(Name(loop.var), loop.start), *part.index))
            return part

        var = cursor.fresh(loop.var)
        first = replace(first, body=map_expressions(first.body, expand))
        second = replace(
            second, var=var, body=bind(map_expressions(second.body, expand), {loop.var: Name(var)})
        )
        return still_parallel(cursor.replaced((first, second)), cursor.loop, first.var, var)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop):
            yield from (cls(node.var, position) for position in range(1, min(len(node.body), 4)))
