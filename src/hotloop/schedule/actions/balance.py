"""Hands a parallel loop's iterations out `chunk` at a time, to whichever thread is free. Always legal."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.tree.nodes import Body, Loop, Node, Tree


@dataclass(frozen=True)
class Balance(Action):
    name = "balance"
    summary = "balanced the load of {n} parallel loop{s}"
    loop: str
    chunk: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        require(
            cursor.loop.parallel and not cursor.loop.chunk, f"{self.loop} is not split evenly among threads"
        )
        require(0 < self.chunk < 2**31, "the chunk must be positive and fit 32 bits")
        return cursor.replaced((replace(cursor.loop, chunk=self.chunk),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and node.parallel and not node.chunk:
            yield cls(node.var, 8)
