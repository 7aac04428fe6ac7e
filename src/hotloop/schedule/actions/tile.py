"""Cuts `depth` perfectly nested loops into blocks of `size` iterations each.

Cutting one loop keeps the order and is always legal. Several must be free to run in any order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.interchange import permutable
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.cursor import find_loop
from hotloop.tree.affine import add
from hotloop.tree.expr import Name, mentioned, op
from hotloop.tree.nodes import Body, Loop, Node, Tree


@dataclass(frozen=True)
class Tile(Action):
    name = "tile"
    summary = "tiled {n} nest{s}"
    loop: str
    depth: int
    size: int

    def apply(self, tree: Tree) -> Tree:
        require(
            self.size >= 2 and self.depth >= 1, "a tile needs a size of at least 2 and a depth of at least 1"
        )
        cursor = find_loop(tree, self.loop)
        band = permutable(cursor, self.depth)
        bounds = {name for loop in band for name in mentioned(loop.start) | mentioned(loop.stop)}
        require_none(bounds & {loop.var for loop in band}, "the nest's bounds follow")
        tiles = [
            replace(loop, var=cursor.fresh(f"{loop.var}_tile"), step=loop.step * self.size) for loop in band
        ]
        points = [
            replace(
                loop,
                start=Name(tile.var),
                stop=op("min" if loop.step > 0 else "max", add(Name(tile.var), tile.step), loop.stop),
            )
            for loop, tile in zip(band, tiles, strict=True)
        ]
        body = band[-1].body
        for loop in reversed(tiles + points):
            body = (replace(loop, body=body),)
        return still_parallel(cursor.replaced(body), cursor.loop, tiles[0].var)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        inner, depth = node, 1
        while isinstance(node, Loop) and isinstance(inner, Loop) and len(inner.body) == 1 and depth < 3:
            inner, depth = inner.body[0], depth + 1
            if isinstance(inner, Loop):
                yield from (cls(node.var, depth, size) for size in (32, 128))
