"""Depthwise convolutions and poolings. A few vectors of one pixel's channels stay in registers."""

import math
from contextlib import ExitStack

from hotloop.schedule.layers.writer import Writer, least, quotient
from hotloop.tree.affine import add, mul, simplify, sub
from hotloop.tree.expr import ZERO, Const, Expr, op
from hotloop.tree.layers import Window, product, unflattened

_THREADED = 40_000
"""Updates."""


def write_window(layer: Window, out: Writer) -> None:
    """Threads share the lines of pixels, or the pixels if there are few lines."""
    every, channels = (layer.shape[0], *map(Const, layer.pixels)), out.size(layer.shape[-1])
    work = out.size(product(every)) * channels * math.prod(layer.size)
    threads = min(out.target.threads, max(work // _THREADED, 1))
    count = out.size(product(every[:-1]))
    length = layer.pixels[-1] if count % threads == 0 or count >= 8 * threads else 1
    lines = product(shape := every[:-1] if length > 1 else every)
    vectors = sorted((6, 4, 8, 3, 2), key=lambda n: channels % (n * out.lanes) > 0)
    width = out.pick("vectors", vectors[:3]) * out.lanes
    with out.chunks(threads) as chunk, out.loop("line", *out.share("limit", lines, chunk, threads)) as line:
        results = out.scratch("results", channels)
        batch, *place = (out.let("place", each) for each in unflattened(line, shape))
        spans = [_taps(layer, out, *each) for each in enumerate(place)]
        with out.loop("pixel", 0, length) as x:
            if length > 1:
                place, spans = [*place, x], [*spans, _taps(layer, out, len(place), x)]
            full = channels // width * width
            for start, stop, count in ((0, full, width), (full, channels, channels - full)):
                if stop == start:
                    continue
                with out.loop("channel", start, stop, count) as first:
                    sums = out.registers("sums", count, -math.inf if layer.is_maximum else 0)
                    with ExitStack() as stack:
                        taps = [stack.enter_context(out.loop("tap", *span)) for span in spans]
                        channel = add(first, lane := stack.enter_context(out.vector(count)))
                        source = (_place(layer, n, place[n], tap) for n, tap in enumerate(taps))
                        term = layer.image.at(batch, *source, channel)
                        if layer.weights:
                            new = op("muladd", term, layer.weights.at(*taps, channel), sums(lane))
                        else:
                            new = op("maximum" if layer.is_maximum else "+", term, sums(lane))
                        out.assign(sums(lane), new)
                    with out.vector(count) as lane:
                        out.assign(results(add(first, lane)), sums(lane))
            out.finish(add(mul(line, length), x), ZERO, Const(channels), results)


def _place(layer: Window, axis: int, pixel: Expr, tap: Expr) -> Expr:
    return sub(add(mul(pixel, layer.stride[axis]), mul(tap, layer.dilation[axis])), layer.padding[axis])


def _taps(layer: Window, out: Writer, axis: int, pixel: Expr) -> tuple[Expr, Expr]:
    """The range of those that lie inside the image."""
    start, step = _place(layer, axis, pixel, ZERO), layer.dilation[axis]
    first = quotient(add(simplify(op("max", sub(0, start), ZERO)), step - 1), step)
    stop = least(quotient(add(sub(layer.shape[1 + axis], start), step - 1), step), layer.size[axis])
    return out.let("first", first), out.let("stop", stop)
