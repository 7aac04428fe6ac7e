"""Adds `factor` times an outer loop's variable to a loop's own, which skews the nest.

Always legal: the iterations and their order stay, and only their numbers change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.tree.affine import add, coefficient, mul, sub
from hotloop.tree.expr import Name
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.walk import accesses, bind, needs, shape_names, walk


@dataclass(frozen=True)
class Shift(Action):
    name = "shift"
    summary = "skewed {n} loop{s}"
    loop: str
    outer: str
    factor: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, by = cursor.loop, mul(Name(self.outer), self.factor)
        is_around = any(isinstance(node, Loop) and node.var == self.outer for node in cursor.around)
        require(is_around, f"{self.outer} is no loop around {self.loop}")
        require(0 < abs(self.factor) <= 1024, "the factor must be between -1024 and 1024, and not 0")
        require(
            loop.var not in shape_names(tree, needs(tree, loop.body)), "an array's shape follows the loop"
        )
        body = bind(loop.body, {loop.var: sub(Name(loop.var), by)})
        return cursor.replaced(
            (replace(loop, start=add(loop.start, by), stop=add(loop.stop, by), body=body),)
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        """Those that make an index follow one loop in place of two."""
        if isinstance(node, Loop) and around and isinstance(outer := around[-1], Loop):
            indices = (i for each, _ in walk(node.body) for load, _ in accesses(each) for i in load.index)
            factors = {coefficient(i, outer.var) for i in indices if coefficient(i, node.var) == 1}
            yield from (cls(node.var, outer.var, factor) for factor in (1, -1) if factor in factors)
