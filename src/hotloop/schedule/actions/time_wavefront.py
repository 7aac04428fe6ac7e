"""Lets threads work on several blocks of `steps` time steps at once, each some `rows` behind the last.

This is for sweeps that update the grid in place, where no two rows of one step can run at the same time.
Legal when all statements that share an element are near each other along the grid's first axis, and that
axis does not wrap around.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.grid import may_be_time_loop
from hotloop.schedule.skew import TimeLoop, between
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.expr import ZERO, Const, Expr, Name, op
from hotloop.tree.nodes import Body, Loop, Node, Tree


@dataclass(frozen=True)
class TimeWavefront(Action):
    name = "time_wavefront"
    summary = "ran the time steps of {n} stencil{s} as a wavefront"
    loop: str
    steps: int
    rows: int

    def apply(self, tree: Tree) -> Tree:
        steps, rows = self.steps, self.rows
        require(1 <= min(steps, rows) <= max(steps, rows) <= 2**24, "a size is too small or too large")
        cursor = find_loop(tree, self.loop)
        time, loop = TimeLoop(cursor, 1), cursor.loop
        require(not time.along[0].wraps, "the first axis wraps around")
        axis, lag = time.along[0].axis, time.along[0].backwards
        wave, block = (Name(cursor.fresh(f"{self.loop}_{stem}")) for stem in ("wave", "block"))
        # A tile needs the block before it to have finished the rows that its steps lean into.
        delay = -(-lag.slope * steps // rows) + 1
        blocks = _covering(sub(loop.stop, loop.start), steps)
        tiles = _covering(add(sub(axis.stop, axis.start), lag.most(steps)), rows)
        first = add(loop.start, mul(block, steps))

        def window(key: int, node: Node) -> Node:
            row = add(axis.start, mul(sub(wave, mul(block, delay)), rows))
            start = sub(row, lag.at(key, sub(Name(loop.var), first)))
            return between(axis, key, node, [start], [add(start, rows)])

        unfinished = _covering(add(sub(wave, tiles), 1), delay)
        begun = op("min", _covering(add(wave, 1), delay), blocks)
        front = time.threaded(Loop(block.id, unfinished, begun, (time.steps(first, steps, [window]),)))
        return cursor.replaced(
            (Loop(wave.id, ZERO, add(tiles, mul(sub(blocks, 1), delay)), time.apart((front,))),)
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and may_be_time_loop(node):
            yield cls(node.var, 2, 32)


def _covering(length: Expr, size: int) -> Expr:
    """How many pieces of `size` it takes."""
    return op("/", add(op("max", length, ZERO), size - 1), Const(size))
