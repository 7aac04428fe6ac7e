"""Gives each iteration of a loop its own temporaries, shrunk to what one iteration uses.

Legal for a temporary that every iteration writes before it reads, and whose values nothing reads afterwards.
A dimension goes when all accesses use the same index in it and that index is fixed within an iteration.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import Cursor, find_loop, renamed
from hotloop.tree.dependences import marked_private
from hotloop.tree.expr import Expr, Load, mentioned
from hotloop.tree.nodes import Body, Call, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import loops, map_expressions, shape_names, storage, usage, used, written


@dataclass(frozen=True)
class Privatize(Action):
    name = "privatize"
    summary = "gave {n} loop{s} private temporaries"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        changed = privatized(cursor, written(cursor.loop.body) - marked_private(cursor.loop))
        require(changed is not tree, f"nothing can be private to {self.loop}")
        return changed

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop):
            yield cls(node.var)


def privatized(cursor: Cursor, candidates: set[str], shrinking_only: bool = False) -> Tree:
    """The tree with as many of `candidates` private to the loop at `cursor` as can be."""
    tree, loop = cursor.tree, cursor.loop
    everywhere, inside = (reads + writes for reads, writes in (usage(tree.body), usage((loop,))))
    dropped = {name: _fixed_axes(tree, loop, name) for name in sorted(candidates)}
    chosen = cursor.privatizable({name for name, axes in dropped.items() if axes or not shrinking_only})
    # A name that other code uses too gets a twin, which an array shaped by that name could not follow.
    shared = {name for name in chosen if everywhere[name] != inside[name]}
    chosen -= shared & shape_names(tree, used(tree.body)) if shared else set()
    if not chosen:
        return tree
    new = {name: cursor.twin(name) if name in shared else name for name in sorted(chosen)}
    for name in new:
        if dropped[name]:
            shape = _without(tree.arrays[name].shape, dropped[name])
            cursor.arrays[new[name]] = replace(tree.arrays[name], shape=shape, strides=None)

    def shrink(part: Expr) -> Expr:
        if isinstance(part, Load) and part.array in new:
            return Load(part.array, _without(part.index, dropped[part.array]))
        return part

    body = map_expressions(loop.body, shrink) if any(dropped[name] for name in new) else loop.body
    body = renamed(body, {name: own for name, own in new.items() if name != own})
    private = tuple(dict.fromkeys((*loop.private, *new.values())))
    return cursor.replaced((replace(loop, body=body, private=private),))


def _without(parts: tuple[Expr, ...], axes: set[int]) -> tuple[Expr, ...]:
    return tuple(part for axis, part in enumerate(parts) if axis not in axes)


def _fixed_axes(tree: Tree, loop: Loop, name: str) -> set[int]:
    array = tree.arrays.get(name)
    if array is None or array.role != "temporary" or not array.shape:
        return set()
    found = list(sites(tree, loop.body, {name}))
    if not found or any(site.element.array != name for site in found):
        return set()
    moving = {storage(tree, each) for each in written(loop.body)} | {inner.var for inner in loops(loop.body)}
    moving |= {
        f"_d{axis}" for site in found if isinstance(site.node, Call) for axis in range(len(site.block))
    }
    return {
        axis
        for axis, index in enumerate(found[0].element.index)
        if not {storage(tree, each) for each in mentioned(index)} & moving
        and all(site.element.index[axis] == index for site in found)
    }
