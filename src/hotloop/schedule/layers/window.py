"""Depthwise convolutions and poolings. A few vectors of one pixel's channels stay in registers."""

import math

from hotloop.schedule.layers.writer import Writer, least, quotient
from hotloop.tree.affine import add, mul, simplify, sub
from hotloop.tree.expr import ZERO, Const, Expr, op
from hotloop.tree.layers import Window, product, unflattened

_THREADED = 40_000
"""Updates."""


def write_window(layer: Window, out: Writer) -> None:
    shape, channels = (layer.shape[0], Const(layer.pixels[0])), out.size(layer.shape[3])
    work = out.size(lines := product(shape)) * layer.pixels[1] * channels * math.prod(layer.size)
    threads = min(out.target.threads, max(work // _THREADED, 1))
    vectors = sorted((6, 4, 8, 3, 2), key=lambda n: channels % (n * out.lanes) > 0)
    width = out.pick("vectors", vectors[:3]) * out.lanes
    with out.chunks(threads) as chunk, out.loop("line", *out.share("limit", lines, chunk, threads)) as line:
        results = out.scratch("results", channels)
        batch, y = (out.let("place", each) for each in unflattened(line, shape))
        down = _taps(layer, out, 0, y)
        with out.loop("pixel", 0, layer.pixels[1]) as x:
            across = _taps(layer, out, 1, x)
            full = channels // width * width
            for start, stop, count in ((0, full, width), (full, channels, channels - full)):
                if stop == start:
                    continue
                with out.loop("channel", start, stop, count) as first:
                    sums = out.registers("sums", count, -math.inf if layer.is_maximum else 0)
                    with (
                        out.loop("tap", *down) as i,
                        out.loop("tap", *across) as j,
                        out.vector(count) as lane,
                    ):
                        channel = add(first, lane)
                        term = layer.image.at(batch, _place(layer, 0, y, i), _place(layer, 1, x, j), channel)
                        if layer.weights:
                            new = op("muladd", term, layer.weights.at(i, j, channel), sums(lane))
                        else:
                            new = op("maximum" if layer.is_maximum else "+", sums(lane), term)
                        out.assign(sums(lane), new)
                    with out.vector(count) as lane:
                        out.assign(results(add(first, lane)), sums(lane))
            out.finish(add(mul(line, layer.pixels[1]), x), ZERO, Const(channels), results)


def _place(layer: Window, axis: int, pixel: Expr, tap: Expr) -> Expr:
    return sub(add(mul(pixel, layer.stride[axis]), mul(tap, layer.dilation[axis])), layer.padding[axis])


def _taps(layer: Window, out: Writer, axis: int, pixel: Expr) -> tuple[Expr, Expr]:
    """The range of those that lie inside the image."""
    start, step = _place(layer, axis, pixel, ZERO), layer.dilation[axis]
    first = quotient(add(simplify(op("max", sub(0, start), ZERO)), step - 1), step)
    stop = least(quotient(add(sub(layer.shape[1 + axis], start), step - 1), step), layer.size[axis])
    return out.let("first", first), out.let("stop", stop)
