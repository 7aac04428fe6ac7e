"""Writes the loops of a contraction on packed panels, for the action `contract`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.contraction import Contraction
from hotloop.schedule.cursor import Cursor
from hotloop.schedule.grid import extreme
from hotloop.tree.affine import add, bound, coefficient, mul, simplify, sub
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node
from hotloop.tree.types import dtype_of, number
from hotloop.tree.walk import bind, used, written

Place = Mapping[str, Expr]
"""A value for the variable of the inner loop, and of each loop of the window."""


class Sizes(NamedTuple):
    chunks: int
    rows: int
    columns: int
    steps: int
    height: int
    width: int


class Tiles:
    def __init__(self, sizes: Sizes, cursor: Cursor, found: Contraction) -> None:
        self.sizes, self.cursor, self.found = sizes, cursor, found
        row, column, inner = found.row, found.column, found.inner
        stems = ((row, "chunk"), (row, "block"), (column, "tile"), (inner, "tile"), (column, "panel"))
        self.chunk, self.row, self.left, self.front, self.panel = (
            Name(cursor.fresh(f"{loop.var}_{stem}")) for loop, stem in stems
        )
        self.top = Name(row.var)
        self.column = add(self.left, mul(self.panel, sizes.width))
        """The first of a block."""
        self.turns = sizes.chunks if found.is_triangular else 1
        """The rows of a triangle differ in length, so the threads take turns at its blocks."""
        self.first, self.stop = self._own_rows()
        self.bottom = op("min", add(self.top, sizes.rows), self.stop)
        self.columns, self.steps = (self._any(loop, self.top, self.bottom) for loop in (column, inner))
        self.right = op("min", add(self.left, sizes.columns), self.columns[1])
        self.back = op("min", add(self.front, sizes.steps), self.steps[1])
        self.end = op("min", add(self.row, sizes.height), self.bottom)
        """Of a block's rows."""

        panels = Const(-(-sizes.columns // sizes.width))
        depth = (Const(sizes.steps), *(largest(sub(each.stop, each.start), ()) for each in found.window))
        rows, columns, height, width = map(Const, (sizes.rows, sizes.columns, sizes.height, sizes.width))
        self.panels = {e: self._array("panel", e, panels, *depth, width) for e in found.of_columns}
        self.slices = {
            e: self._array("slice", e, height, *depth) for e in found.of_rows if not self._streams(e)
        }
        self.saved = {e: self._array("saved", e, rows, columns) for e in found.held if not e.index}
        self.block = [{e: self._array("block", e, width) for e in found.held} for _ in range(sizes.height)]

    def _array(self, stem: str, expr: Expr, *shape: Expr) -> str:
        name = f"{expr.array.strip('_')}_{stem}" if isinstance(expr, Load) else stem
        return self.cursor.declare(name, Array(dtype_of(expr, self.cursor.tree), shape))

    def _streams(self, expr: Expr) -> bool:
        """Whether the innermost loop already reads it from consecutive addresses."""
        if not isinstance(expr, Load):
            return False
        innermost = (self.found.inner, *self.found.window)[-1]
        *outer, last = (coefficient(index, innermost.var) for index in expr.index)
        strides = self.cursor.tree.arrays[expr.array].strides
        return set(outer) <= {0} and last == 1 and (strides is None or strides[-1] == Const(1))

    def _own_rows(self) -> tuple[Expr, Expr]:
        """Those of one chunk. A row without columns is left out, as its operands may not exist."""
        row, column = self.found.row, self.found.column
        length = sub(column.stop, column.start)
        slope, least = coefficient(length, row.var), self._at(length, ZERO)
        if slope == 1:
            return extreme("max", [row.start, sub(1, least)]), row.stop
        if slope == -1:
            return row.start, extreme("min", [row.stop, least])
        if self.sizes.chunks == self.turns:
            return row.start, row.stop
        count, chunks = op("max", sub(row.stop, row.start), ZERO), Const(self.sizes.chunks)
        first, stop = (add(row.start, op("/", mul(add(self.chunk, n), count), chunks)) for n in (0, 1))
        return first, stop

    def _at(self, limit: Expr, row: Expr) -> Expr:
        return simplify(bound(limit, {self.found.row.var: row}))

    def _any(self, loop: Loop, first: Expr, stop: Expr) -> tuple[Expr, Expr]:
        """The iterations of `loop` that one of these rows has."""
        return self._reach(loop, first, sub(stop, 1))

    def _all(self, loop: Loop, first: Expr, stop: Expr) -> tuple[Expr, Expr]:
        """Those that each of them has."""
        return self._reach(loop, sub(stop, 1), first)

    def _reach(self, loop: Loop, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        start, stop = (coefficient(limit, self.found.row.var) == 1 for limit in (loop.start, loop.stop))
        return self._at(loop.start, low if start else high), self._at(loop.stop, high if stop else low)

    def _loop(self, stem: str, start: Expr, stop: Expr, body: Callable[[Name], Body], step: int = 1) -> Loop:
        var = self.cursor.fresh(f"{self.found.row.var}_{stem}")
        return Loop(var, start, stop, body(Name(var)), step)

    def _places(self, start: Expr, stop: Expr, body: Callable[[Place], Body], var: str = "") -> Loop:
        """A loop over these steps, around the window."""
        var = var or self.cursor.fresh(f"{self.found.row.var}_step")
        window = [replace(each, var=self.cursor.fresh(each.var), private=()) for each in self.found.window]
        place = {old.var: Name(new.var) for old, new in zip(self.found.window, window, strict=True)}
        inner = body({self.found.inner.var: Name(var), **place})
        for loop in reversed(window):
            inner = (replace(loop, body=inner),)
        return Loop(var, start, stop, inner)

    def _index(self, place: Place) -> tuple[Expr, ...]:
        window = (sub(place[each.var], each.start) for each in self.found.window)
        return sub(place[self.found.inner.var], self.front), *window

    def _home(self, held: Load, row: Expr, column: Expr) -> Load:
        """Where a running result stays between two pieces of the inner loop."""
        if held in self.saved:
            return Load(self.saved[held], (sub(row, self.top), sub(column, self.left)))
        element = bound(held, {self.found.row.var: row, self.found.column.var: column})
        assert isinstance(element, Load)
        return element

    def _real_row(self, n: int) -> Expr:
        return op("min", add(self.row, n), sub(self.bottom, 1)) if n else self.row

    def _columns_of(self, row: Expr, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
        if not self.found.follows_row(column := self.found.column):
            return start, stop
        return op("max", start, self._at(column.start, row)), op("min", stop, self._at(column.stop, row))

    def _panels_to(self, column: Expr) -> Expr:
        return op("/", add(sub(column, self.left), self.sizes.width - 1), Const(self.sizes.width))

    def _unless_empty(self, loop: Loop, node: Node) -> Node:
        """Rows that are each empty would span a range, if both of their ends move."""
        length = sub(loop.stop, loop.start)
        is_band = self.found.follows_row(loop) and not coefficient(length, self.found.row.var)
        return If(op(">", length, ZERO), (node,)) if is_band else node

    def nest(self) -> Loop:
        found, sizes = self.found, self.sizes
        first: Expr = ZERO
        stop = self._panels_to(self.right)
        if found.follows_row(found.column):
            low, high = self._any(found.column, self.row, self.end)
            first = op("/", op("max", sub(low, self.left), ZERO), Const(sizes.width))
            stop = self._panels_to(op("min", high, self.right))
        blocks = Loop(self.panel.id, first, stop, self._block(), private=self._registers())
        body = (*self._slices(), blocks)
        rows = Loop(self.row.id, self._first_block(), self.bottom, body, sizes.height * self.turns)
        pieces = self._unless_empty(
            found.inner, Loop(self.front.id, *self.steps, (*self._panels(), rows), sizes.steps)
        )
        for loop in found.window:
            pieces = If(op(">", loop.stop, loop.start), (pieces,))
        tile = (*self._each_pair(found.before, True), pieces, *self._each_pair(found.after, False))
        across = self._unless_empty(found.column, Loop(self.left.id, *self.columns, tile, sizes.columns))
        down = Loop(self.top.id, self.first, self.stop, (across,), sizes.rows)
        own = (*sorted(found.scalars), *self.panels.values(), *self.slices.values(), *self.saved.values())
        own = tuple(name for name in own if name in used((down,)))
        if sizes.chunks == 1:
            return replace(down, private=own)
        return Loop(self.chunk.id, ZERO, Const(sizes.chunks), (down,), parallel=True, private=own)

    def _first_block(self) -> Expr:
        return add(self.top, mul(self.chunk, self.sizes.height)) if self.turns > 1 else self.top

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
            return (self._loop("column", *self._columns_of(row, self.left, self.right), partial(body, row)),)

        def rows(first: Name) -> Body:
            return (self._loop("row", first, op("min", add(first, height), self.bottom), columns),)

        if not (statements or (saves and self.saved)):
            return ()
        if self.turns == 1:
            return (self._loop("row", self.top, self.bottom, columns),)
        height = self.sizes.height
        return (self._loop("turn", self._first_block(), self.bottom, rows, height * self.turns),)

    def _first_value(self, scalar: Load) -> Expr:
        is_set = scalar.array in written(self.found.before)
        return scalar if is_set else number(0, dtype_of(scalar, self.cursor.tree))

    def _panels(self) -> Body:
        width = Const(self.sizes.width)

        def lanes(panel: Name, place: Place) -> Body:
            first = add(self.left, mul(panel, width))

            def copy(lane: Name, column: Expr) -> Body:
                index, values = (panel, *self._index(place), lane), {**place, self.found.column.var: column}
                return tuple(Assign(Load(name, index), bound(e, values)) for e, name in self.panels.items())

            whole = self._loop("lane", ZERO, width, lambda lane: copy(lane, add(first, lane)))
            last = sub(self.right, 1)
            padded = self._loop(
                "lane", ZERO, width, lambda lane: copy(lane, op("min", add(first, lane), last))
            )
            return (If(op("<=", add(first, width), self.right), (whole,), (padded,)),)

        def steps(panel: Name) -> Body:
            return (self._places(self.front, self.back, partial(lanes, panel)),)

        return (self._loop("panel", ZERO, self._panels_to(self.right), steps),) if self.panels else ()

    def _steps(self, of_row: Callable[[int, Place], Body], var: str = "") -> Body:
        """Loops over a piece's steps, for a block's rows. In a triangle, not all have the first and last."""
        inner, rows = self.found.inner, range(self.sizes.height)

        def every(place: Place) -> Body:
            return tuple(node for n in rows for node in of_row(n, place))

        def some(place: Place) -> Body:
            def has(row: Expr) -> Expr:
                start, stop = (self._at(limit, row) for limit in (inner.start, inner.stop))
                return op("and", op(">=", place[inner.var], start), op("<", place[inner.var], stop))

            return tuple(If(has(self._real_row(n)), of_row(n, place)) for n in rows)

        if not self.found.follows_row(inner):
            return (self._places(self.front, self.back, every, var),)
        (first, stop), (low, high) = (reach(inner, self.row, self.end) for reach in (self._any, self._all))
        parts = [(first, low, some), (low, high, every), (op("max", low, high), stop, some)]
        return tuple(
            self._places(op("max", start, self.front), op("min", end, self.back), body)
            for start, end, body in parts
            if start != end and (body is every or start == first or high != stop)
        )

    def _slices(self) -> Body:
        def copy(n: int, place: Place) -> Body:
            index, values = (Const(n), *self._index(place)), {**place, self.found.row.var: self._real_row(n)}
            return tuple(Assign(Load(name, index), bound(e, values)) for e, name in self.slices.items())

        return self._steps(copy) if self.slices else ()

    def _if_updated(self, row: Expr, node: Node) -> Node:
        """A row that has no step in this piece may name a result that does not exist, or is another's."""
        if not self.found.follows_row(inner := self.found.inner):
            return node
        start, stop = (self._at(limit, row) for limit in (inner.start, inner.stop))
        return If(op("<", op("max", start, self.front), op("min", stop, self.back)), (node,))

    def _block(self) -> Body:
        numbers, width = range(self.sizes.height), Const(self.sizes.width)
        stop, is_ragged = add(self.column, width), self.found.follows_row(self.found.column)

        def moves(n: int, row: Expr, lanes: tuple[Expr, Expr], loads: bool, last: Expr | None = None) -> Node:
            def move(lane: Name) -> Body:
                column = op("min", add(self.column, lane), last) if last else add(self.column, lane)
                pairs = [
                    (Load(name, (lane,)), self._home(e, row, column)) for e, name in self.block[n].items()
                ]
                return tuple(Assign(own, home) if loads else Assign(home, own) for own, home in pairs)

            return self._if_updated(row, self._loop("lane", *lanes, move))

        def real_lanes(row: Expr) -> tuple[Expr, Expr]:
            low, high = self._columns_of(
                row, self.column, op("min", stop, self.right) if is_ragged else self.right
            )
            return sub(low, self.column), sub(high, self.column)

        def edge_loads(n: int) -> Body:
            if not is_ragged:
                return (moves(n, self._real_row(n), (ZERO, width), True, sub(self.right, 1)),)
            zeros = {name: number(0, dtype_of(e, self.cursor.tree)) for e, name in self.block[n].items()}
            clear = self._loop(
                "lane", ZERO, width, lambda lane: tuple(Assign(Load(k, (lane,)), v) for k, v in zeros.items())
            )
            return clear, moves(n, self._real_row(n), real_lanes(self._real_row(n)), True)

        def stores(lanes: Callable[[Expr], tuple[Expr, Expr]]) -> Body:
            rows = [add(self.row, n) for n in numbers]
            return tuple(
                If(op("<", at, self.bottom), (moves(n, at, lanes(at), False),)) for n, at in enumerate(rows)
            )

        is_whole = op("<=", stop, self.right)
        if is_ragged:
            low, high = self._all(self.found.column, self.row, self.end)
            is_whole = op("and", is_whole, op(">=", self.column, low), op("<=", stop, high))
        load = If(
            is_whole,
            tuple(moves(n, self._real_row(n), (ZERO, width), True) for n in numbers),
            tuple(node for n in numbers for node in edge_loads(n)),
        )
        updates = self._steps(
            lambda n, place: (self._loop("lane", ZERO, width, partial(self._updates, n, place)),),
            self.found.inner.var,
        )
        return load, *updates, If(is_whole, stores(lambda _: (ZERO, width)), stores(real_lanes))

    def _updates(self, n: int, place: Place, lane: Name) -> Body:
        index, values = self._index(place), {**place, self.found.row.var: self._real_row(n)}
        known: dict[Expr, Expr] = {e: bound(e, values) for e in self.found.of_rows}
        known |= {e: Load(name, (Const(n), *index)) for e, name in self.slices.items()}
        known |= {e: Load(name, (self.panel, *index, lane)) for e, name in self.panels.items()}
        known |= {e: Load(name, (lane,)) for e, name in self.block[n].items()}

        def value(expr: Expr) -> Expr:
            if expr in known:
                return known[expr]
            return Op(expr.op, tuple(map(value, expr.args))) if isinstance(expr, Op) else bound(expr, place)

        return tuple(
            replace(node, target=Load(self.block[n][node.target], (lane,)), value=value(node.value))
            for node in self.found.updates
        )
