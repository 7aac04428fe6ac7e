"""Runs `steps` iterations of a time loop on a private copy of each tile of `rows`, with a halo around it.

Neighbouring tiles both compute their halos, so all tiles are independent. The halos are saved first, since
each tile then overwrites its own rows. Only the grid's first axis is cut.

Legal under the conditions of `time_tile`, if the axis does not wrap around and every array that changes has a
dimension along it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.grid import extreme, may_be_time_loop
from hotloop.schedule.skew import TimeLoop, between
from hotloop.tree.affine import add, constant, is_size, mul, sub
from hotloop.tree.blocks import nest
from hotloop.tree.distances import REACH
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import changing_names, map_expressions, storage, written


@dataclass(frozen=True)
class TimeOverlap(Action):
    name = "time_overlap"
    summary = "tiled {n} stencil{s} across time steps, with overlap"
    loop: str
    steps: int
    rows: int

    def apply(self, tree: Tree) -> Tree:
        require(
            1 <= min(self.steps, self.rows) <= max(self.steps, self.rows) <= 2**24, "a size is out of range"
        )
        cursor = find_loop(tree, self.loop)
        time = TimeLoop(cursor, 1, inside=False)
        require(not time.along[0].wraps, "the first axis wraps around")
        return cursor.replaced((_Tiles(self, time).blocks(),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and may_be_time_loop(node):
            yield cls(node.var, 16, 1024)


class _Tiles:
    def __init__(self, sizes: TimeOverlap, time: TimeLoop) -> None:
        self.sizes, self.time, self.cursor, self.along = sizes, time, time.cursor, time.along[0]
        tree = self.cursor.tree
        changed = sorted({storage(tree, name) for name in written(self.cursor.loop.body)} - time.private)
        found = {name: self._dimension(name) for name in changed}
        self.dimensions = {name: dimension for name, (dimension, _) in found.items()}
        self.reach = max((reach for _, reach in found.values()), default=0)
        """How far from its position a statement touches them."""
        self.lean = self.reach + max(
            lag.most(sizes.steps) for lag in (self.along.backwards, self.along.forwards)
        )
        self.halo = self.lean + self.reach
        lengths = [tree.arrays[name].shape[at] for name, at in self.dimensions.items()]
        length = extreme("max", [*lengths, ONE])
        self.count = op("/", add(length, sizes.rows - 1), Const(sizes.rows))
        settable = changing_names(tree)
        names = mentioned(self.count).union(*(tree.arrays[name].layout for name in changed))
        require(is_size(self.count) and not names & settable, "the grid's size changes")
        self.copies = {name: self._array(name, "tile", (), sizes.rows + 2 * self.halo) for name in changed}
        self.halos = {
            name: self._array(name, "halos", (add(self.count, 1),), 2 * self.halo) for name in changed
        }

    def _dimension(self, name: str) -> tuple[int, int]:
        """The array's dimension along the axis, and how far an index there is from its position."""
        tree, axis = self.cursor.tree, self.along.axis
        found = list(sites(tree, self.cursor.loop.body, {name}))
        require(all(site.element.array == name for site in found), f"{name} has an alias")
        for dimension in range(len(tree.arrays[name].shape)):
            sweeps = (
                (site.element.index[dimension], axis.sweeps[axis.sweep_of(site) or 0]) for site in found
            )
            offsets = [constant(sub(index, sweep.position)) for index, sweep in sweeps]
            if all(each is not None and abs(each) <= REACH for each in offsets):
                return dimension, max(abs(each or 0) for each in offsets)
        raise IllegalError(f"{name} has no dimension along the axis")

    def _array(self, name: str, stem: str, outer: tuple[Expr, ...], length: int) -> str:
        array, at = self.cursor.tree.arrays[name], self.dimensions[name]
        shape = (*outer, *array.shape[:at], Const(length), *array.shape[at + 1 :])
        return self.cursor.declare(f"{name.strip('_')}_{stem}", Array(array.dtype, shape))

    def _edge(self, tile: Expr) -> Expr:
        return mul(tile, self.sizes.rows)

    def _moved(self, element: Load, array: str, edge: Expr, *outer: Expr) -> Load:
        """The element in a copy that begins a halo before `edge`."""
        index = list(element.index)
        index[self.dimensions[element.array]] = add(
            sub(index[self.dimensions[element.array]], edge), self.halo
        )
        return Load(array, (*outer, *index))

    def _each(self, start: Expr, stop: Expr, statement: Callable[[Load], Assign]) -> Body:
        """For the elements of every array that lie in this range along the axis."""
        result: list[Node] = []
        for name, at in self.dimensions.items():
            shape = self.cursor.tree.arrays[name].shape
            variables = [self.cursor.fresh(f"{self.sizes.loop}_copy") for _ in shape]
            inner = nest(
                variables[at + 1 :], shape[at + 1 :], (statement(Load(name, tuple(map(Name, variables)))),)
            )
            rows = Loop(
                variables[at], extreme("max", [start, ZERO]), extreme("min", [stop, shape[at]]), inner
            )
            result += nest(variables[:at], shape[:at], (rows,))
        return tuple(result)

    def blocks(self) -> Loop:
        block, border, tile = (
            Name(self.cursor.fresh(f"{self.sizes.loop}_{s}")) for s in ("block", "border", "tile")
        )

        def saved(element: Load, number: Expr) -> Load:
            return self._moved(element, self.halos[element.array], self._edge(number), number)

        def own(element: Load) -> Load:
            return self._moved(element, self.copies[element.array], start)

        def redirect(part: Expr) -> Expr:
            return own(part) if isinstance(part, Load) and part.array in self.copies else part

        def window(key: int, node: Node) -> Node:
            step = sub(Name(self.sizes.loop), block)
            low = add(sub(start, self.lean), self.along.forwards.at(key, step))
            high = sub(add(stop, self.lean), self.along.backwards.at(key, step))
            return between(self.along.axis, key, node, [low], [high])

        edge, start, stop = self._edge(border), self._edge(tile), self._edge(add(tile, 1))
        save = self._each(sub(edge, self.halo), add(edge, self.halo), lambda e: Assign(saved(e, border), e))
        body = (
            *self._each(sub(start, self.halo), start, lambda e: Assign(own(e), saved(e, tile))),
            *self._each(start, stop, lambda e: Assign(own(e), e)),
            *self._each(stop, add(stop, self.halo), lambda e: Assign(own(e), saved(e, add(tile, 1)))),
            *map_expressions((self.time.steps(block, self.sizes.steps, [window]),), redirect),
            *self._each(start, stop, lambda e: Assign(e, own(e))),
        )
        tiles = self.time.threaded(Loop(tile.id, ZERO, self.count, body))
        tiles = replace(tiles, private=(*tiles.private, *self.copies.values()))
        phases = (Loop(border.id, ZERO, add(self.count, 1), save, parallel=True), *self.time.apart((tiles,)))
        return Loop(block.id, self.cursor.loop.start, self.cursor.loop.stop, phases, self.sizes.steps)
