"""Runs a parallel loop on one thread, without atomic updates. Always legal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop, sequential
from hotloop.tree.nodes import Body, Loop, Node, Tree


@dataclass(frozen=True)
class Serialize(Action):
    name = "serialize"
    summary = "took {n} loop{s} off the threads"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        require(cursor.loop.parallel, f"{self.loop} is not parallel")
        return cursor.replaced((sequential(cursor.loop, cursor.in_parallel),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and node.parallel:
            yield cls(node.var)
