"""Runs a contraction as BLAS runs a matrix product, with whatever operators it has.

The rows go to threads in `chunks`. The result is cut into tiles of `rows` by `columns`, and the inner loop
into pieces of `steps` iterations. For each piece, what depends on the column alone is computed once, into
contiguous panels. A block of `height` by `width` running results then stays in registers. At an edge, the
block also computes pairs that do not exist, from valid operands, and stores only the real ones.

Legal when the pairs of a row and a column are independent. Each keeps the order of its updates.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.privatize import privatized
from hotloop.schedule.contraction import contraction_at, has_the_shape
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.panels import Sizes, Tiles
from hotloop.tree.nodes import Body, Loop, Node, Tree

_MOST_PACKED = 2**22
"""Elements."""


@dataclass(frozen=True)
class Contract(Action):
    name = "contract"
    summary = "ran {n} contraction{s} on packed panels"
    is_final = True
    loop: str
    chunks: int
    rows: int
    columns: int
    steps: int
    height: int
    width: int

    def apply(self, tree: Tree) -> Tree:
        require(min(astuple(self)[1:]) >= 1, "every size must be at least 1")
        require(self.height <= 16 and self.width <= 256, "a block has up to 16 rows of up to 256 elements")
        require(max(self.rows, self.steps, self.chunks) * self.columns <= _MOST_PACKED, "a tile is too large")
        found = contraction_at(cursor := find_loop(tree, self.loop))
        require(self.chunks == 1 or not cursor.in_parallel, f"{self.loop} is inside a parallel loop")
        # This gives twins to the scalars that other code uses too.
        cursor = find_loop(privatized(find_loop(tree, found.column.var), found.scalars), self.loop)
        return cursor.replaced((Tiles(Sizes(*astuple(self)[1:]), cursor, contraction_at(cursor)).nest(),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and has_the_shape(node):
            yield cls(node.var, 1, 256, 128, 256, 4, 8)
