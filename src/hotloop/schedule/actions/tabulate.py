"""Computes a scalar that runs along with a loop, such as a clock, for all iterations ahead of it.

Each iteration then looks up its value, and no longer waits for the one before. Legal when the scalar follows
only itself, the loop's variable and what the loop leaves alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.cursor import find_loop, renamed
from hotloop.tree.affine import is_size, sub
from hotloop.tree.expr import Load, Name, loads, mentioned
from hotloop.tree.nodes import Array, Assign, Body, Loop, Node, Tree
from hotloop.tree.speculation import is_harmless
from hotloop.tree.walk import changing_names, loops, spellings, storage, usage, written


@dataclass(frozen=True)
class Tabulate(Action):
    name = "tabulate"
    summary = "computed {n} running scalar{s} ahead of a loop"
    loop: str
    scalar: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, scalar = cursor.movable(), Load(self.scalar)
        require(
            self.scalar in clocks(loop) and loop.step == 1, f"{self.scalar} does not run along with the loop"
        )
        require(spellings(tree, {self.scalar}) == {self.scalar}, f"{self.scalar} has an alias")
        updates = tuple(node for node in loop.body if isinstance(node, Assign) and node.target == scalar)
        changed = {storage(tree, name) for name in written(loop.body)} - {self.scalar}
        is_own = all(changed.isdisjoint(storage(tree, name) for name in mentioned(n.value)) for n in updates)
        is_safe = all(is_harmless(tree, (*cursor.around, loop), node.value, ()) for node in updates)
        require(
            is_own and is_safe and not cursor.loop.parallel, f"{self.scalar} follows what the loop computes"
        )
        length = largest(sub(loop.stop, loop.start), cursor.around)
        settable = changing_names(tree)
        require(is_size(length) and not mentioned(length) & settable, "the loop's length has no bound")
        table = cursor.declare(
            f"{self.scalar.strip('_')}_table", Array(tree.arrays[self.scalar].dtype, (length,))
        )
        entry, own = Load(table, (sub(Name(loop.var), loop.start),)), cursor.twin(self.scalar)
        ahead = cursor.copy((replace(loop, body=(Assign(entry, scalar), *updates)),))
        body = (Assign(Load(own), entry), *renamed(loop.body, {self.scalar: own}))
        return cursor.replaced((*ahead, replace(cursor.loop, body=body)))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and loops(node.body):
            yield from (cls(node.var, name) for name in clocks(node))


def clocks(loop: Loop) -> list[str]:
    """The scalars that only plain statements of the loop itself set, the first of them from its old value."""
    stores = [
        node for node in loop.body if isinstance(node, Assign) and not (node.target.index or node.atomic)
    ]
    names, counts = [node.target.array for node in stores], usage(loop.body)[1]
    return [
        name
        for name in dict.fromkeys(names)
        if names.count(name) == counts[name] and Load(name) in loads(stores[names.index(name)].value)
    ]
