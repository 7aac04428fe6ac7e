"""Peels iterations off an innermost loop until its first store is aligned to a vector.

With `streaming` of 1, that store then bypasses the caches, which saves reading the memory that it overwrites.
Always legal. A parallel loop is first cut into blocks, so that it has an inner one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add, coefficient
from hotloop.tree.expr import Name, loads, op
from hotloop.tree.nodes import Assign, Body, Loop, Node, Tree
from hotloop.tree.walk import first_store, needs, shape_names

_BLOCK = 2**15


@dataclass(frozen=True)
class Align(Action):
    name = "align"
    summary = "aligned the stores of {n} loop{s}"
    loop: str
    streaming: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.loop
        require(self.streaming in (0, 1), "streaming is 0 or 1")
        require(stores_a_row(loop) and not loop.stores, f"{self.loop} is no plain loop that stores a row")
        require(
            loop.var not in shape_names(tree, needs(tree, loop.body)), "an array's shape follows the loop"
        )
        inner = replace(loop, stores="streaming" if self.streaming else "aligned", parallel=False, chunk=0)
        if not loop.parallel:
            return cursor.replaced((inner,))
        first = Name(cursor.fresh(f"{self.loop}_block"))
        inner = replace(inner, start=first, stop=op("min", add(first, _BLOCK), loop.stop), private=())
        return cursor.replaced((replace(loop, var=first.id, step=_BLOCK, body=(inner,), chunk=0),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and stores_a_row(node) and not node.stores:
            yield from (cls(node.var, streaming) for streaming in (0, 1))


def stores_a_row(loop: Loop) -> bool:
    if loop.step != 1 or loop.simd or not is_innermost(loop):
        return False
    if not all(isinstance(node, Assign) and not node.atomic for node in loop.body):
        return False
    target = first_store(loop)
    return bool(target and loads(target) == [target] and coefficient(target.index[-1], loop.var) == 1)
