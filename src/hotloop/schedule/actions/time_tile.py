"""Runs `steps` iterations of a time loop on one tile of the grid after the other, while that is in cache.

The grid's first axis is cut into `chunks`, one for each thread. A chunk first computes the trapezoid that
needs nothing from its neighbours, in skewed tiles of `rows` by `columns`. Then the gaps between the
trapezoids are filled, with the two ends of the axis as one gap, so that the grid may wrap around. A
second axis that wraps around gets such a gap too. With `columns` of 0 it stays whole.

Legal when all statements that share an element are near each other on the grid, and no sweep is a recurrence
along the first axis or one that wraps around.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.grid import may_be_time_loop
from hotloop.schedule.skew import Dependences, TimeLoop, Window, between
from hotloop.tree.affine import add, mul, simplify, sub
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Name, op
from hotloop.tree.nodes import Body, If, Loop, Node, Tree


@dataclass(frozen=True)
class TimeTile(Action):
    name = "time_tile"
    summary = "tiled {n} stencil{s} across time steps"
    loop: str
    steps: int
    chunks: int
    rows: int
    columns: int

    def apply(self, tree: Tree) -> Tree:
        require(min(self.steps, self.chunks, self.rows) >= 1 and self.columns >= 0, "a size is too small")
        require(max(self.steps, self.chunks, self.rows, self.columns) <= 2**24, "a size is too large")
        cursor = find_loop(tree, self.loop)
        time = TimeLoop(cursor, 2 if self.columns else 1)
        tiles = _Tiles(self, time)
        phases = (*time.apart((tiles.trapezoids(),)), *cursor.copy((tiles.gaps(),)))
        return cursor.replaced(
            (Loop(tiles.block.id, cursor.loop.start, cursor.loop.stop, phases, self.steps),)
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and may_be_time_loop(node):
            yield from (cls(node.var, 8, 4, 4, columns) for columns in (0, 256))


class _Tiles:
    def __init__(self, sizes: TimeTile, time: TimeLoop) -> None:
        self.sizes, self.time, self.first = sizes, time, time.along[0]
        self.block, self.chunk, self.row, self.column = (
            Name(time.cursor.fresh(f"{sizes.loop}_{stem}")) for stem in ("block", "chunk", "row", "column")
        )
        self.step = sub(Name(sizes.loop), self.block)
        self.extent = sub(self.first.axis.stop, self.first.axis.start)
        # No chunk is narrower than the widest gap, so that no two gaps meet.
        self.gap = max(self.first.backwards.most(sizes.steps) + self.first.forwards.most(sizes.steps), 1)
        fitting = op("min", op("/", self.extent, Const(self.gap)), Const(sizes.chunks))
        self.count = simplify(op("max", fitting, ONE)) if sizes.chunks > 1 else ONE

    def _edge(self, chunk: Expr) -> Expr:
        return add(self.first.axis.start, op("/", mul(chunk, self.extent), self.count))

    def trapezoids(self) -> Loop:
        start, stop = self._edge(self.chunk), self._edge(add(self.chunk, 1))
        window = _trapezoid(self.first, self.step, self.row, self.sizes.rows, start, stop)
        end = add(stop, self.first.inside.most(self.sizes.steps) * self.first.wraps)

        def rows(*columns: Window) -> Loop:
            return Loop(self.row.id, start, end, (self._steps(window, *columns),), self.sizes.rows)

        if not self.sizes.columns:
            return self._chunks(rows())
        if not (second := self.time.along[1]).wraps:
            return self._chunks(self._strips(rows(self._skewed)))
        ends = second.axis.start, second.axis.stop
        strips = self._strips(rows(_trapezoid(second, self.step, self.column, self.sizes.columns, *ends)))
        return self._chunks(strips, *self.time.cursor.copy((rows(self._gap(second, ends[0])),)))

    def gaps(self) -> Loop:
        window = self._gap(self.first, self._edge(self.chunk))
        if not self.sizes.columns:
            return self._chunks(self._steps(window))
        if self.time.along[1].wraps:
            return self._chunks(self._steps(window, lambda _, node: node))
        return self._chunks(self._strips(self._steps(window, self._skewed)))

    def _gap(self, along: Dependences, edge: Expr) -> Window:
        def window(key: int, node: Node) -> Node:
            back, forth = (lag.at(key, self.step) for lag in (along.backwards, along.forwards))

            # Only the first gap has a second side, at the other end of the axis or where its first side ends.
            def part(side: Expr) -> Node:
                extent = sub(along.axis.stop, along.axis.start)
                at = add(edge, mul(side, op("max", extent, add(back, forth))))
                return between(along.axis, key, node, [sub(at, back)], [add(at, forth)])

            if isinstance(one := part(ZERO), If) and isinstance(other := part(ONE), If):
                return replace(one, condition=op("or", one.condition, other.condition))
            side = self.time.cursor.fresh(f"{self.sizes.loop}_side")
            return Loop(side, ZERO, Const(2), (part(Name(side)),))

        return window

    def _skewed(self, key: int, node: Node) -> Node:
        start = sub(self.column, self.time.along[1].inside.at(key, self.step))
        return between(self.time.along[1].axis, key, node, [start], [add(start, self.sizes.columns)])

    def _steps(self, *windows: Window) -> Loop:
        return self.time.steps(self.block, self.sizes.steps, windows)

    def _strips(self, strip: Loop) -> Loop:
        second = self.time.along[1]
        stop = add(second.axis.stop, second.inside.most(self.sizes.steps))
        return Loop(self.column.id, second.axis.start, stop, (strip,), self.sizes.columns)

    def _chunks(self, *body: Node) -> Loop:
        return self.time.threaded(Loop(self.chunk.id, ZERO, self.count, body), self.sizes.chunks > 1)


def _trapezoid(along: Dependences, step: Expr, tile: Expr, size: int, start: Expr, stop: Expr) -> Window:
    """One skewed tile of those positions from `start` to `stop` that need no others."""

    def window(key: int, node: Node) -> Node:
        first = sub(tile, along.inside.at(key, step))
        starts = [first, add(start, along.forwards.at(key, step))]
        stops = [add(first, size), sub(stop, along.backwards.at(key, step))]
        return between(along.axis, key, node, starts, stops)

    return window
