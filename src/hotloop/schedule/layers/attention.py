"""Attention. A head's keys and values are packed once, and only a block of queries has scores at a time."""

import math
from collections.abc import Callable

from hotloop.schedule.layers.blocks import blocks
from hotloop.schedule.layers.writer import Writer, least, pieces, quotient
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.expr import ZERO, Const, Expr, Load, op
from hotloop.tree.layers import Attention, linear, product, unflattened

_THREADED = 50_000
"""Updates."""
_NEGLIGIBLE = {"float32": -80.0, "float64": -700.0}
"""A score this far below the largest gets no weight. Beyond it, `exp` and the products would be slow."""
Element = Callable[..., Load]


def write_attention(layer: Attention, out: Writer) -> None:
    _Attention(layer, out).write()


class _Attention:
    def __init__(self, layer: Attention, out: Writer) -> None:
        self.layer, self.out = layer, out
        self.queries, self.features = layer.shape[2:]
        queries, features, keys = map(out.size, (self.queries, self.features, layer.keys))
        options = blocks(queries, [keys, features], out.lanes, out.target.vector_bytes)
        self.height, self.width = out.pick("block", options)
        heads = out.size(product(layer.shape[:2]))
        self.threads = min(out.target.threads, max(heads * queries * features * keys // _THREADED, 1))
        is_even = heads % self.threads == 0 or heads >= 8 * self.threads or queries <= self.height
        self.turns = 1 if is_even else self.threads // math.gcd(heads, self.threads)
        """So many threads take turns at a head's blocks."""

    def write(self) -> None:
        out, layer, height = self.out, self.layer, self.height
        shape = *layer.shape[:2], Const(self.turns)
        with (
            out.chunks(self.threads) as chunk,
            out.loop("task", *out.share("limit", product(shape), chunk, self.threads)) as task,
        ):
            batch, head, turn = (out.let("place", each) for each in unflattened(task, shape))
            keys, values = self._packed(batch, quotient(head, layer.sharing))
            scores = out.scratch("scores", height, mul(pieces(layer.keys, self.width), self.width))
            totals = out.scratch("totals", height)
            results = out.scratch("results", height, mul(pieces(self.features, self.width), self.width))
            with out.loop("top", mul(turn, height), self.queries, height * self.turns) as top:
                rows = [least(add(top, n), sub(self.queries, 1)) for n in range(height)]
                seen = out.let("seen", least(add(rows[-1], 1), layer.keys)) if layer.is_causal else layer.keys
                self._product(
                    scores,
                    seen,
                    self.features,
                    lambda n, step: layer.query.at(batch, head, rows[n], step),
                    keys,
                    layer.scale,
                )
                real = out.let("real", least(height, sub(self.queries, top)))
                with out.loop("line", 0, real) as n:
                    place = batch, head, add(top, n)
                    out.assign(totals(n), self._softmax(lambda key: scores(n, key), place, seen))
                self._product(results, self.features, seen, scores, values, 1)
                with out.loop("line", 0, real) as n:
                    share = out.scalar("share", op("/", out.number(1), totals(n)))
                    row = linear((batch, head, add(top, n)), layer.row_strides, ZERO)
                    out.finish(row, ZERO, self.features, lambda column: op("*", results(n, column), share))

    def _packed(self, batch: Expr, head: Expr) -> tuple[Element, Element]:
        out, layer, width = self.out, self.layer, self.width
        keys = out.scratch("keys", pieces(layer.keys, width), self.features, width)
        with (
            out.loop("panel", 0, pieces(layer.keys, width)) as panel,
            out.loop("step", 0, self.features) as d,
        ):
            out.pack(
                lambda lane: keys(panel, d, lane),
                lambda key: layer.key.at(batch, head, key, d),
                mul(panel, width),
                layer.keys,
                width,
            )
        values = out.scratch("values", pieces(self.features, width), layer.keys, width)
        with out.loop("step", 0, layer.keys) as key, out.loop("panel", 0, pieces(self.features, width)) as at:
            out.pack(
                lambda lane: values(at, key, lane),
                lambda feature: layer.value.at(batch, head, key, feature),
                mul(at, width),
                self.features,
                width,
            )
        return keys, values

    def _product(
        self, results: Element, columns: Expr, steps: Expr, left: Element, right: Element, scale: float
    ) -> None:
        out, width = self.out, self.width
        with out.loop("panel", 0, pieces(columns, width)) as panel:
            sums = [out.registers("sums", width, 0) for _ in range(self.height)]
            with out.loop("step", 0, steps) as step:
                factors = [left(n, step) for n in range(self.height)]
                out.update(sums, factors, lambda lane: right(panel, step, lane), width)
            for n, row in enumerate(sums):
                with out.vector(width) as lane:
                    value = row(lane) if scale == 1 else op("*", row(lane), out.number(scale))
                    out.assign(results(n, add(mul(panel, width), lane)), value)

    def _softmax(self, score: Element, place: tuple[Expr, ...], seen: Expr) -> Load:
        """Turns scores into weights, and gives their sum. As in PyTorch, a row that sees no key gives 0."""
        out, layer, lanes = self.out, self.layer, self.out.lanes
        zero, hidden, floor = map(out.number, (0, -math.inf, _NEGLIGIBLE[out.dtype]))
        own = out.let("own", least(add(place[2], 1), layer.keys)) if layer.is_causal else layer.keys
        if layer.mask:
            with out.loop("key", 0, own) as key:
                out.assign(score(key), op("+", score(key), out.read(layer.mask.at(*place, key))))
        stop = out.let("stop", mul(pieces(seen, lanes), lanes))
        with out.loop("key", own, stop) as key:
            out.assign(score(key), hidden)
        # A NaN reaches the whole row through the sum.
        largest = out.registers("largest", lanes, -math.inf)
        with out.loop("key", 0, stop, lanes) as key, out.vector(lanes) as lane:
            out.assign(largest(lane), op("max", score(add(key, lane)), largest(lane)))
        shift = out.scalar("shift", _folded("max", [largest(Const(n)) for n in range(lanes)]))
        out.assign(shift, op("where", op("==", shift, hidden), zero, shift))
        sums = out.registers("sums", lanes, 0)
        with out.loop("key", 0, stop, lanes) as key, out.vector(lanes) as lane:
            below = op("-", weight := score(add(key, lane)), shift)
            out.assign(weight, op("where", op("<", below, floor), zero, op("exp", op("max", floor, below))))
            out.assign(sums(lane), op("+", sums(lane), weight))
        total = out.scalar("total", _folded("+", [sums(Const(n)) for n in range(lanes)]))
        out.assign(total, op("where", op("==", total, zero), out.number(1), total))
        out.assign(layer.totals.at(*place), op("+", shift, op("log", total)))
        return total


def _folded(operator: str, values: list[Expr]) -> Expr:
    half = len(values) // 2
    return (
        op(operator, _folded(operator, values[:half]), _folded(operator, values[half:]))
        if half
        else values[0]
    )
