"""Runs a contraction as BLAS runs a matrix product, with whatever operators it has.

The rows go to threads in `chunks`. The result is cut into tiles of `rows` by `columns`, and the inner loop
into pieces of `steps` iterations. For each piece, what depends on the column alone is computed once, into
contiguous panels. A block of `height` by `width` running results then stays in registers. At an edge, the
block repeats the last row or column, and stores only the real ones.

Legal when the pairs of a row and a column are independent. Each keeps the order of its updates.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.privatize import privatized
from hotloop.schedule.contraction import Contraction, contraction_at, has_the_shape
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.affine import add, bound, coefficient, mul, sub
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node, Tree
from hotloop.tree.types import dtype_of, number
from hotloop.tree.walk import bind, used, written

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
        return cursor.replaced((_Tiles(self, cursor, contraction_at(cursor)).nest(),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and has_the_shape(node):
            yield cls(node.var, 1, 256, 128, 256, 4, 8)


class _Tiles:
    def __init__(self, sizes: Contract, cursor: Cursor, found: Contraction) -> None:
        self.sizes, self.cursor, self.found = sizes, cursor, found
        row, column, inner = found.row, found.column, found.inner
        stems = ((row, "chunk"), (row, "block"), (column, "tile"), (inner, "tile"), (column, "panel"))
        self.chunk, self.row, self.left, self.front, self.panel = (
            Name(cursor.fresh(f"{loop.var}_{stem}")) for loop, stem in stems
        )
        self.top, self.step = Name(row.var), Name(inner.var)
        self.column = add(self.left, mul(self.panel, sizes.width))
        """The first of a block."""
        self.bottom = op("min", add(self.top, sizes.rows), self._edge(add(self.chunk, 1)))
        self.right = op("min", add(self.left, sizes.columns), column.stop)
        self.back = op("min", add(self.front, sizes.steps), inner.stop)
        self.panel_count = op("/", add(sub(self.right, self.left), sizes.width - 1), Const(sizes.width))

        panels = -(-sizes.columns // sizes.width)
        self.panels = {e: self._array("panel", e, panels, sizes.steps, sizes.width) for e in found.of_columns}
        self.slices = {
            e: self._array("slice", e, sizes.height, sizes.steps)
            for e in found.of_rows
            if not self._streams(e)
        }
        self.saved = {
            e: self._array("saved", e, sizes.rows, sizes.columns) for e in found.held if not e.index
        }
        self.block = [
            {e: self._array("block", e, sizes.width) for e in found.held} for _ in range(sizes.height)
        ]

    def _array(self, stem: str, expr: Expr, *shape: int) -> str:
        name = f"{expr.array.strip('_')}_{stem}" if isinstance(expr, Load) else stem
        return self.cursor.declare(name, Array(dtype_of(expr, self.cursor.tree), tuple(map(Const, shape))))

    def _streams(self, expr: Expr) -> bool:
        """Whether the inner loop already reads it from consecutive addresses."""
        if not isinstance(expr, Load):
            return False
        *outer, last = (coefficient(index, self.step.id) for index in expr.index)
        strides = self.cursor.tree.arrays[expr.array].strides
        return set(outer) <= {0} and last == 1 and (strides is None or strides[-1] == Const(1))

    def _edge(self, chunk: Expr) -> Expr:
        row = self.found.row
        if self.sizes.chunks == 1:
            return row.start if chunk == self.chunk else row.stop
        length = op("max", sub(row.stop, row.start), ZERO)
        return add(row.start, op("/", mul(chunk, length), Const(self.sizes.chunks)))

    def _loop(self, stem: str, start: Expr, stop: Expr, body: Callable[[Name], Body]) -> Loop:
        var = self.cursor.fresh(f"{self.found.row.var}_{stem}")
        return Loop(var, start, stop, body(Name(var)))

    def _home(self, held: Load, row: Expr, column: Expr) -> Load:
        """Where a running result stays between two pieces of the inner loop."""
        if held in self.saved:
            return Load(self.saved[held], (sub(row, self.top), sub(column, self.left)))
        element = bound(held, {self.found.row.var: row, self.found.column.var: column})
        assert isinstance(element, Load)
        return element

    def _real_row(self, n: int) -> Expr:
        return op("min", add(self.row, n), sub(self.bottom, 1)) if n else self.row

    def nest(self) -> Loop:
        found, sizes = self.found, self.sizes
        blocks = Loop(self.panel.id, ZERO, self.panel_count, self._block(), private=self._registers())
        rows = Loop(self.row.id, self.top, self.bottom, (*self._slices(), blocks), sizes.height)
        pieces = Loop(
            self.front.id, found.inner.start, found.inner.stop, (*self._panels(), rows), sizes.steps
        )
        tile = (*self._each_pair(found.before, True), pieces, *self._each_pair(found.after, False))
        across = Loop(self.left.id, found.column.start, found.column.stop, tile, sizes.columns)
        start, stop = self._edge(self.chunk), self._edge(add(self.chunk, 1))
        down = Loop(self.top.id, start, stop, (across,), sizes.rows)
        own = (*sorted(found.scalars), *self.panels.values(), *self.slices.values(), *self.saved.values())
        own = tuple(name for name in own if name in used((down,)))
        if sizes.chunks == 1:
            return replace(down, private=own)
        return Loop(self.chunk.id, ZERO, Const(sizes.chunks), (down,), parallel=True, private=own)

    def _registers(self) -> tuple[str, ...]:
        return tuple(name for row in self.block for name in row.values())

    def _each_pair(self, statements: Body, saves: bool) -> Body:
        def body(row: Name, column: Name) -> Body:
            own = bind(statements, {self.found.row.var: row, self.found.column.var: column})
            homes = [(scalar, self._home(scalar, row, column)) for scalar in self.saved]
            if saves:
                return (*own, *(Assign(home, self._first_value(scalar)) for scalar, home in homes))
            return (*(Assign(scalar, home) for scalar, home in homes), *own)

        def columns(row: Name) -> Body:
            return (self._loop("column", self.left, self.right, lambda column: body(row, column)),)

        return (
            (self._loop("row", self.top, self.bottom, columns),)
            if statements or (saves and self.saved)
            else ()
        )

    def _first_value(self, scalar: Load) -> Expr:
        is_set = scalar.array in written(self.found.before)
        return scalar if is_set else number(0, dtype_of(scalar, self.cursor.tree))

    def _panels(self) -> Body:
        width = Const(self.sizes.width)

        def lanes(step: Name, panel: Name) -> Body:
            first = add(self.left, mul(panel, width))

            def copy(lane: Name, column: Expr) -> Body:
                place = (panel, sub(step, self.front), lane)
                values = {self.step.id: step, self.found.column.var: column}
                return tuple(Assign(Load(name, place), bound(e, values)) for e, name in self.panels.items())

            whole = self._loop("lane", ZERO, width, lambda lane: copy(lane, add(first, lane)))
            last = sub(self.right, 1)
            padded = self._loop(
                "lane", ZERO, width, lambda lane: copy(lane, op("min", add(first, lane), last))
            )
            return (If(op("<=", add(first, width), self.right), (whole,), (padded,)),)

        def steps(panel: Name) -> Body:
            return (self._loop("step", self.front, self.back, lambda step: lanes(step, panel)),)

        return (self._loop("panel", ZERO, self.panel_count, steps),) if self.panels else ()

    def _slices(self) -> Body:
        def copy(step: Name) -> Body:
            return tuple(
                Assign(
                    Load(name, (Const(n), sub(step, self.front))),
                    bound(expr, {self.step.id: step, self.found.row.var: self._real_row(n)}),
                )
                for n in range(self.sizes.height)
                for expr, name in self.slices.items()
            )

        return (self._loop("step", self.front, self.back, copy),) if self.slices else ()

    def _block(self) -> Body:
        height, width = self.sizes.height, Const(self.sizes.width)

        def moves(n: int, row: Expr, count: Expr, column: Callable[[Name], Expr], loads: bool) -> Loop:
            def move(lane: Name) -> Body:
                pairs = [
                    (Load(name, (lane,)), self._home(e, row, column(lane)))
                    for e, name in self.block[n].items()
                ]
                return tuple(Assign(own, home) if loads else Assign(home, own) for own, home in pairs)

            return self._loop("lane", ZERO, count, move)

        def real(lane: Name) -> Expr:
            return add(self.column, lane)

        def repeated(lane: Name) -> Expr:
            return op("min", real(lane), sub(self.right, 1))

        numbers = range(height)
        is_whole = op("<=", add(self.column, width), self.right)
        load = If(
            is_whole,
            tuple(moves(n, self._real_row(n), width, real, True) for n in numbers),
            tuple(moves(n, self._real_row(n), width, repeated, True) for n in numbers),
        )

        def stores(count: Expr) -> Body:
            rows = [add(self.row, n) for n in numbers]
            return tuple(
                If(op("<", at, self.bottom), (moves(n, at, count, real, False),)) for n, at in enumerate(rows)
            )

        updates = tuple(self._loop("lane", ZERO, width, partial(self._updates, n)) for n in numbers)
        store = If(is_whole, stores(width), stores(sub(self.right, self.column)))
        return load, Loop(self.step.id, self.front, self.back, updates), store

    def _updates(self, n: int, lane: Name) -> Body:
        step = sub(self.step, self.front)
        row = {self.found.row.var: self._real_row(n)}
        known: dict[Expr, Expr] = {e: bound(e, row) for e in self.found.of_rows}
        known |= {e: Load(name, (Const(n), step)) for e, name in self.slices.items()}
        known |= {e: Load(name, (self.panel, step, lane)) for e, name in self.panels.items()}
        known |= {e: Load(name, (lane,)) for e, name in self.block[n].items()}

        def value(expr: Expr) -> Expr:
            if expr in known:
                return known[expr]
            return Op(expr.op, tuple(map(value, expr.args))) if isinstance(expr, Op) else expr

        return tuple(
            replace(node, target=Load(self.block[n][node.target], (lane,)), value=value(node.value))
            for node in self.found.updates
        )
