"""Runs `width` iterations of a loop at once, in the lanes of vectors. A second loop runs the rest.

Branches become masks, and an inner loop goes on until its last lane has finished. What a mask cannot make
safe, such as an integer division, runs for one lane after the other.

Legal when the iterations are independent, apart from reductions, private scalars and short private arrays.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.actions.unroll import blocked
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.masks import Masker
from hotloop.schedule.nests import height
from hotloop.tree.affine import constant
from hotloop.tree.dependences import carried, marked_private
from hotloop.tree.dtypes import component, itemsize
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.reductions import reductions
from hotloop.tree.types import read_as
from hotloop.tree.walk import loops, storage, used, written

_LONGEST_PRIVATE = 64


@dataclass(frozen=True)
class Simd(Action):
    name = "simd"
    summary = "ran {n} loop{s} in SIMD lanes, under masks"
    is_final = True
    loop: str
    width: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.loop
        require(self.width <= 256 and loop.step == 1, "that needs a step of 1 and a width up to 256")
        require(not any(inner.parallel for inner in loops(loop.body)), f"{self.loop} holds a parallel loop")
        scalars = {
            name for name in written(loop.body) if not (name in tree.arrays and tree.arrays[name].shape)
        }
        own = cursor.privatizable(scalars)
        shared = carried(tree, cursor.around, loop) | {storage(tree, name) for name in scalars}
        marked = marked_private(loop) & used(loop.body)
        own |= cursor.privatizable({name for name in (shared | marked) - scalars if _is_short(tree, name)})
        require_none(marked - own, "it has private arrays:")
        require_none(shared - own - set(reductions(tree, loop.body)), "the iterations share")
        main, rest = blocked(cursor, self.width)
        types = (
            tree.arrays[n].dtype if n in tree.arrays else read_as(tree.symbols[n]) for n in written(loop.body)
        )
        size = max((itemsize(component(dtype)) for dtype in types), default=8)
        body, private = Masker(cursor, main.body, own, self.width, f"int{8 * max(size, 4)}").block()
        changed = cursor.replaced((replace(main, body=body, private=private), *rest))
        return still_parallel(changed, loop, self.loop)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and height(node) <= 2 and not node.simd:
            yield cls(node.var, 8)


def _is_short(tree: Tree, name: str) -> bool:
    sizes = [constant(each) for each in tree.arrays[name].shape] if name in tree.arrays else []
    return len(sizes) == 1 and 0 < (sizes[0] or 0) <= _LONGEST_PRIVATE
