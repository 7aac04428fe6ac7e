"""Shares a loop's iterations out among threads.

Legal when no iteration writes what another touches, after privatising what can be.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require, require_none
from hotloop.schedule.actions.privatize import privatized
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.dependences import carried, marked_private
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.walk import loops, needs, shape_names, written


@dataclass(frozen=True)
class Parallelize(Action):
    name = "parallelize"
    summary = "ran {n} loop{s} in parallel"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor, shared = isolated(tree, self.loop)
        require_none(shared, f"iterations of {self.loop} depend on each other through")
        return cursor.replaced((replace(cursor.loop, parallel=True),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not any(getattr(n, "parallel", False) for n in (*around, node)):
            yield cls(node.var)


def isolated(tree: Tree, var: str) -> tuple[Cursor, set[str]]:
    """The loop made ready for threads, and what its iterations still share."""
    cursor = find_loop(tree, var)
    loop = cursor.loop
    require(not cursor.in_parallel, f"{var} is inside a parallel loop")
    require(not any(inner.parallel for inner in loops((loop,))), f"{var} is or holds a parallel loop")
    moving = written(loop.body) | {inner.var for inner in loops((loop,))}
    reshaped = {name for name in needs(tree, loop.body) if shape_names(tree, [name]) & moving}
    reshaped = {name for name in reshaped if tree.arrays[name].role != "alias"} - marked_private(loop)
    # A map keeps to itself the symbols that it sets, even where only one iteration does.
    symbols = (moving & set(tree.symbols)) - marked_private(loop)
    shared = carried(tree, cursor.around, loop) | reshaped | symbols
    cursor = find_loop(privatized(cursor, shared), var)
    shared = (shared & needs(cursor.tree, cursor.loop.body)) - marked_private(cursor.loop)
    require_none(shared & reshaped, "each iteration has another shape for")
    return cursor, shared


def still_parallel(tree: Tree, before: Loop, *variables: str) -> Tree:
    """Makes the loops that replace a reshaped parallel loop parallel again, where that is legal."""
    for var in variables if before.parallel else ():
        with suppress(IllegalError):
            tree = Parallelize(var).apply(tree)
    return tree
