"""Merges two sibling loops of the same length, and contracts the temporaries that pass between them.

Legal when the second loop never touches an element that the first touches in a later iteration, one of them
writing it, and every statement between the two can move before the first or after the second.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require, require_none
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.actions.privatize import privatized
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.affine import add, sub
from hotloop.tree.dependences import conflicts, meetings
from hotloop.tree.expr import Name, mentioned
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.walk import aborts, bind, read, storage, written


@dataclass(frozen=True)
class Fuse(Action):
    name = "fuse"
    summary = "fused {n} pair{s} of loops"
    first: str
    second: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.first)
        between, other = sibling(cursor, self.second)
        require(same_length(cursor.loop, other), f"{self.first} and {self.second} differ in length")
        first, second = cursor.movable(), aligned(cursor.loop, cursor.movable(other))
        changed = {storage(tree, name) for name in written((first, second))}
        bounds = {name for loop in (first, other) for name in mentioned(loop.start) | mentioned(loop.stop)}
        require_none(
            {storage(tree, name) for name in bounds} & (changed | written(between)), "the bounds read"
        )
        require_none(
            conflicts(tree, cursor.around, (first,), (second,), [(first, 1)]),
            "that would reverse a dependence through",
        )
        before, after = stepped_aside(cursor, between, other)
        fused = replace(first, body=first.body + second.body)
        tree = cursor.replaced((*before, fused, *after), len(between) + 2)
        tree = privatized(
            find_loop(tree, self.first), written((first,)) & read((second,)), shrinking_only=True
        )
        return still_parallel(tree, cursor.loop if cursor.loop.parallel else other, self.first)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop):
            yield from (
                cls(node.var, n.var) for n in after[:4] if isinstance(n, Loop) and same_length(node, n)
            )


def sibling(cursor: Cursor, var: str) -> tuple[Body, Loop]:
    """What stands between the loop at `cursor` and a later one, and that one."""
    later = cursor.siblings[cursor.position + 1 :]
    for gap, node in enumerate(later):
        if isinstance(node, Loop) and node.var == var:
            return later[:gap], node
    raise IllegalError(f"{var} is not a later sibling of {cursor.loop.var}")


def same_length(first: Loop, second: Loop) -> bool:
    return first.step == second.step and sub(first.stop, first.start) == sub(second.stop, second.start)


def aligned(first: Loop, second: Loop) -> Loop:
    """`second` over the variable and range of `first`."""
    value = add(Name(first.var), sub(second.start, first.start))
    return replace(
        second, var=first.var, start=first.start, stop=first.stop, body=bind(second.body, {second.var: value})
    )


def stepped_aside(cursor: Cursor, between: Body, second: Loop) -> tuple[Body, Body]:
    """Splits the statements between the loops into those that go before both and those that go after."""
    before: list[Node] = []
    after: list[Node] = []
    meeting = partial(meetings, cursor.tree, cursor.around)
    for node in between:
        if any(any(meeting((earlier,), (node,))) for earlier in reversed((cursor.loop, *after))):
            require_none(
                conflicts(cursor.tree, cursor.around, (node,), (second,)), "a statement between them uses"
            )
            require(not aborts(node), "a check between them has to stay before the second")
            after.append(node)
        else:
            before.append(node)
    return tuple(before), tuple(after)
