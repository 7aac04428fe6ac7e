"""Matrix products and convolutions.

Each thread takes a range of rows and of columns. It packs a group of panels of the right operand, which
then stays in the second cache while blocks of rows pass by. The left operand is read where it lies, unless
it is transposed. Only a very long sum is cut into pieces, so most results are finished in one visit.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from hotloop.schedule.layers.blocks import blocks
from hotloop.schedule.layers.writer import Writer, flattened, least, pieces
from hotloop.tree.affine import add, constant, mul, sub
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, op
from hotloop.tree.layers import PACKED, Product, linear, product, unflattened
from hotloop.tree.nodes import Array, Assign

_THREADED = 200_000
"""Updates."""
_LONGEST, _PIECE = 1024, 256
"""Steps."""
_SLAB, _TILE = 8, 128
"""In blocks: the rows that are transposed at once, and those for which panels are packed once."""
_WIDEST = 512
"""Columns in a group."""
_PACKING, _READING = 10, 4
"""What an element costs a thread, in updates."""


class _Split(NamedTuple):
    batches: int
    rows: int
    columns: int


class _Span(NamedTuple):
    first: Expr
    stop: Expr


def write_product(layer: Product, out: Writer) -> int | None:
    """Gives the width of the panels, if the kernel takes `PACKED`."""
    writer = _Product(layer, out)
    writer.write()
    return writer.width if layer.constant else None


class _Product:
    def __init__(self, layer: Product, out: Writer) -> None:
        self.layer, self.out = layer, out
        self.rows, self.depth = product(layer.rows), product(layer.steps)
        rows, depth, columns = map(out.size, (self.rows, self.depth, layer.columns))
        options = blocks(rows, [columns], out.lanes, out.target.vector_bytes)
        self.height, self.width = out.pick("block", options)
        self.blocks, self.panels = pieces(self.rows, self.height), pieces(layer.columns, self.width)
        self.split = _Split(*out.pick("threads", self._splits(), 0.9))
        is_matrix = len(layer.steps) == len(layer.rows) == 1
        self.transposes = is_matrix and layer.left.strides[1] == ONE != layer.left.strides[2]
        self.piece = self._piece(depth) if is_matrix else None
        self.length = Const(self.piece) if self.piece else self.depth
        panel_bytes = out.size(self.length) * self.width * itemsize(out.dtype)
        fitting = min(max(out.target.l2_bytes // 2 // panel_bytes, 1), max(_WIDEST // self.width, 1))
        own = math.ceil(out.size(self.panels) / self.split.columns)
        even = [math.ceil(own / math.ceil(own / each)) for each in (fitting, fitting // 2 or 1, 2 * fitting)]
        self.group = out.pick("panels", even, 0.7)
        stores = sum(isinstance(node, Assign) and bool(node.target.index) for node in out.fused.epilogue)
        usual = stores > 1 and rows * columns * itemsize(out.dtype) > out.target.l2_bytes
        self.prefetches = out.pick("prefetch", (usual, not usual), 0.5)

    def _splits(self) -> list[tuple[int, int, int]]:
        out, layer = self.out, self.layer
        counts = [out.size(each) for each in (layer.batch, self.blocks, self.panels)]
        work = math.prod(counts) * self.height * self.width * out.size(self.depth)
        threads = min(out.target.threads, max(work // _THREADED, 1))

        def cost(split: tuple[int, int, int]) -> float:
            batches, rows, columns = (math.ceil(n / parts) for n, parts in zip(counts, split, strict=True))
            rows, columns = rows * self.height, columns * self.width
            return batches * (
                rows * (columns + _READING) + columns * (_READING if layer.constant else _PACKING)
            )

        factors = [n for n in range(1, threads + 1) if threads % n == 0]
        splits = [(a, b, threads // a // b) for a in factors for b in factors if threads % (a * b) == 0]
        return sorted(splits, key=cost)[:2]

    def _piece(self, depth: int) -> int | None:
        """How many steps are taken at once. None is all."""
        sizes = [math.ceil(depth / math.ceil(depth / each)) for each in (_PIECE, 2 * _PIECE, _LONGEST)]
        if constant(self.depth) is None:
            return self.out.pick("steps", (_PIECE, 2 * _PIECE), 0.8)
        piece = self.out.pick("steps", sizes if self.transposes else [*sizes[::-1], depth], 0.8)
        return None if piece == depth else piece

    def write(self) -> None:
        out, layer = self.out, self.layer
        if layer.constant:
            size = product((layer.batch, self.panels, self.depth, Const(self.width)))
            out.arrays[PACKED] = Array(out.dtype, (size,), "argument")
        with out.chunks(math.prod(self.split)) as chunk:
            parts = unflattened(chunk, list(map(Const, self.split)))
            counts = layer.batch, self.blocks, self.panels
            batches, own, panels = (
                _Span(*out.share("limit", *each)) for each in zip(counts, parts, self.split, strict=True)
            )
            with (
                out.loop("batch", *batches) as batch,
                self._spans("tile", own, _TILE) as tile,
                self._spans("group", panels, self.group) as group,
                self._spans("piece", _Span(ZERO, self.depth), self.piece) as steps,
            ):
                self._piece_of_tile(batch, tile, group, steps)

    @contextmanager
    def _spans(self, stem: str, span: _Span, size: int | None) -> Iterator[_Span]:
        if size is None:
            yield span
            return
        with self.out.loop(stem, *span, size) as first:
            yield _Span(first, self.out.let(f"{stem}_end", least(add(first, size), span.stop)))

    def _piece_of_tile(self, batch: Expr, tile: _Span, group: _Span, steps: _Span) -> None:
        out, height, width = self.out, self.height, self.width
        right = self._panels(batch, group, steps)
        results = out.scratch("results", height * (_TILE if self.piece else 1), self.group * width)
        with self._spans("slab", tile, _SLAB if self.transposes else None) as slab:
            slices = self._slices(batch, slab, steps) if self.transposes else None
            with out.loop("block", *slab) as block:
                top = mul(sub(block, tile.first), height) if self.piece else ZERO
                bases = [] if slices else [self._base(batch, block, n) for n in range(height)]
                with out.loop("panel", *group) as panel:
                    for n in range(height * self.prefetches):
                        out.prefetch(
                            *self._place(batch, add(mul(block, height), n), mul(panel, width)), width
                        )
                    sums = [out.registers("sums", width, 0) for _ in range(height)]
                    with self._steps(steps) as (step, offset):
                        left = [Load(self.layer.left.array, (add(base, offset),)) for base in bases]
                        left += [slices(block, step, n) for n in range(height)] if slices else []
                        out.update(sums, left, lambda lane: right(panel, step, lane), width)
                    column = mul(sub(panel, group.first), width)
                    self._keep(sums, steps, lambda n, lane: results(add(top, n), add(column, lane)))
                with ExitStack() as stack:
                    if self.piece:
                        stack.enter_context(out.when(op("==", steps.stop, self.depth)))
                    self._finish(batch, block, group, lambda n, column: results(add(top, n), column))

    def _place(self, batch: Expr, row: Expr, column: Expr) -> tuple[Expr, Expr]:
        """Among the results."""
        if self.layer.grouped:
            return row, add(column, mul(batch, self.layer.columns))
        return add(row, mul(batch, self.rows)), column

    def _row(self, block: Expr, n: int) -> Expr:
        """Beyond the last row, the last."""
        row, rows = add(mul(block, self.height), n), constant(self.rows)
        is_real = n == 0 or (rows is not None and n <= (rows - 1) % self.height)
        return row if is_real else least(row, sub(self.rows, 1))

    def _base(self, batch: Expr, block: Expr, n: int) -> Expr:
        left, rows = self.layer.left, self.layer.rows
        index = batch, *unflattened(self._row(block, n), rows)
        offset = linear(index, left.strides[: len(index)], left.offset)
        return self.out.let("base", offset) if len(rows) > 1 else offset

    @contextmanager
    def _steps(self, steps: _Span) -> Iterator[tuple[Expr, Expr]]:
        """Gives the step, and its offset in the left operand."""
        shape, strides = self.layer.steps, self.layer.left.strides[-len(self.layer.steps) :]
        sizes, distances = [shape[0]], [strides[0]]
        for size, stride in zip(shape[1:], strides[1:], strict=True):
            if distances[-1] == mul(size, stride) or sizes[-1] == ONE:
                sizes[-1], distances[-1] = mul(sizes[-1], size), stride
            else:
                sizes.append(size)
                distances.append(stride)
        with ExitStack() as stack:
            spans = [steps] if self.piece else [_Span(ZERO, size) for size in sizes]
            index = [stack.enter_context(self.out.loop("step", *span)) for span in spans]
            yield flattened(index, sizes), linear(index, distances, ZERO)

    def _panels(self, batch: Expr, group: _Span, steps: _Span) -> Callable[[Expr, Expr, Expr], Load]:
        """Gives the element for a panel, a step and a lane."""
        out, layer, width = self.out, self.layer, self.width
        if layer.constant:
            shape = layer.batch, self.panels, self.depth, Const(width)
            return lambda *index: Load(PACKED, (flattened((batch, *index), shape),))
        memory = out.scratch("panels", self.group, self.length, width)

        def element(panel: Expr, step: Expr, lane: Expr) -> Load:
            return memory(sub(panel, group.first), sub(step, steps.first), lane)

        spans = [*([steps] if self.piece else (_Span(ZERO, size) for size in layer.steps)), group]
        distances = [out.size(stride) for stride in layer.right.strides[1:]]
        with ExitStack() as stack:
            index = {
                axis: stack.enter_context(out.loop("source", *spans[axis]))
                for axis in sorted(range(len(spans)), key=lambda axis: -distances[axis])
            }
            *place, panel = (index[axis] for axis in range(len(spans)))
            out.pack(
                lambda lane: element(panel, flattened(place, layer.steps), lane),
                lambda column: layer.right.at(batch, *place, column),
                mul(panel, width),
                layer.columns,
                width,
            )
        return element

    def _slices(self, batch: Expr, slab: _Span, steps: _Span) -> Callable[[Expr, Expr, int], Load]:
        out, left, width = self.out, self.layer.left, 1 << (self.height - 1).bit_length()
        memory = out.scratch("slices", _SLAB, self.length, width)

        def element(block: Expr, step: Expr, n: Expr | int) -> Load:
            return memory(sub(block, slab.first), sub(step, steps.first), n)

        with out.loop("step", *steps) as step, out.loop("block", *slab) as block:
            first = mul(block, self.height)
            out.pack(
                partial(element, block, step), lambda row: left.at(batch, row, step), first, self.rows, width
            )
        return element

    def _keep(self, sums: list, steps: _Span, home: Callable[[int, Expr], Load]) -> None:
        out = self.out

        def store(adds: bool) -> None:
            for n, row in enumerate(sums):
                with out.vector(self.width) as lane:
                    out.assign(home(n, lane), op("+", home(n, lane), row(lane)) if adds else row(lane))

        if not self.piece:
            return store(False)
        with out.when(op("==", steps.first, ZERO)):
            store(False)
        with out.otherwise():
            store(True)

    def _finish(self, batch: Expr, block: Expr, group: _Span, result: Callable[[Expr, Expr], Load]) -> None:
        out, layer = self.out, self.layer
        top, left = mul(block, self.height), mul(group.first, self.width)
        count = out.let("count", sub(least(mul(group.stop, self.width), layer.columns), left))
        with out.loop("line", 0, least(self.height, sub(self.rows, top))) as n:
            out.finish(*self._place(batch, add(top, n), left), count, lambda column: result(n, column))
