"""Copies the rows and elements of an array that every iteration of a loop reads, ahead of that loop.

In `a[:] = a - a[0]`, only the reads of the first row keep the result from being stored in place. Once they go
to a copy, the loop can be fused with the one that overwrites the array.

Legal when the loop does not write the array.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.nests import perfect_nest
from hotloop.tree.affine import is_size, may_trap, sub
from hotloop.tree.bounds import in_bounds
from hotloop.tree.expr import Expr, Load, Name, certain_loads, loads, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node, Tree
from hotloop.tree.walk import aborts, loops, map_expressions, storage, written


@dataclass(frozen=True)
class Snapshot(Action):
    name = "snapshot"
    summary = "copied the broadcast rows of {n} array{s} ahead of use"
    loop: str
    array: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        band, changed = perfect_nest(cursor.loop), {storage(tree, name) for name in written((cursor.loop,))}
        require(storage(tree, self.array) not in changed, f"{self.loop} writes {self.array}")
        require(not aborts(cursor.loop), "a check may be what keeps an element in bounds")
        ends = [end for loop in band for end in (loop.start, loop.stop)]
        moving = written(tree.body) | {loop.var for loop in band}
        is_plain = all(is_size(end) and not may_trap(end) and not mentioned(end) & moving for end in ends)
        require(is_plain and all(loop.step == 1 for loop in band), "the nest is not rectangular")
        found = [load for load in broadcast_loads(cursor.loop) if load.array == self.array]
        require(found, f"no element of {self.array} is read by every iteration")
        copies: dict[Expr, Load] = {}
        steps: list[Node] = []
        for load in found:
            own = [loop for loop in band if loop.var in mentioned(load)]
            shape = tuple(largest(sub(loop.stop, loop.start), cursor.around) for loop in own)
            require(
                not any(mentioned(n) & {e.var for e in loops(tree.body)} for n in shape),
                "its size has no bound",
            )
            name = cursor.declare(
                f"{self.array.strip('_')}_copy", Array(tree.arrays[self.array].dtype, shape)
            )
            copies[load] = Load(name, tuple(sub(Name(loop.var), loop.start) for loop in own))
            body: Body = (Assign(copies[load], load),)
            for loop in reversed(own):
                body = (Loop(loop.var, loop.start, loop.stop, body),)
            steps += cursor.copy(body)
        nest = map_expressions((cursor.loop,), lambda part: copies.get(part, part))
        # An empty nest may name elements that do not exist.
        if all(
            in_bounds(tree, (*cursor.around, *(n for n in band if n.var in mentioned(e))), e) for e in found
        ):
            return cursor.replaced((*steps, *nest))
        runs = reduce(partial(op, "and"), (op(">", loop.stop, loop.start) for loop in band))
        return cursor.replaced((If(runs, tuple(steps)), *nest))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop):
            arrays = {load.array for load in broadcast_loads(node)} & written(after[:2])
            yield from (cls(node.var, name) for name in sorted(arrays))


def broadcast_loads(loop: Loop) -> list[Load]:
    """The elements that each iteration of a perfect nest reads, whatever its outermost variable is."""
    statements = (node for node in perfect_nest(loop)[-1].body if isinstance(node, Assign))
    found = dict.fromkeys(load for node in statements for load in certain_loads(node.value) if load.index)
    moving = written(loop.body) | {loop.var}
    return [load for load in found if not any(loads(i) or mentioned(i) & moving for i in load.index)]
