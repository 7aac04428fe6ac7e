"""Nests whose addresses come from a table: look-ups, sparse products and histograms."""

from hotloop.forge.arithmetic import Value
from hotloop.forge.draft import Draft, nested, point, volume
from hotloop.forge.plan import Block, Store
from hotloop.forge.reductions import LONGEST_F32_SUM, accumulate
from hotloop.tree.expr import Const, Load, op


def gather(draft: Draft) -> Block:
    choices, math, source = draft.choices, draft.math, draft.source
    space = draft.space(source.shape)
    length = choices.log_uniform(min(16, volume(space)), volume(space))
    table = draft.load(draft.input(source.shape, "i32"), point(space))
    position = op("clamp", table.expr, Const(length))
    element = math.tamed(draft.chained(draft.load(source, point(space)), space))
    kind = choices.choice(("look-up", "product", "product", "histogram"))
    if kind == "histogram" and (draft.dtype != "f32" or volume(space) <= LONGEST_F32_SUM):
        # Every term may fall into one bin.
        term = math.within(element, (2**31 - 1) // volume(space))
        total = Value(term.expr, min(term.low, 0) * volume(space), max(term.high, 0) * volume(space))
        name, bins = draft.output([length], total, steers=False).name, draft.space([length])
        clear = nested(draft.ranges(bins), (Store(Load(name, point(bins)), math.number(0).expr),))
        target = Load(name, (position,))
        count = Store(target, op(math.name("add"), target, term.expr))
        return clear + nested(draft.ranges(space, space), (count,))
    found = draft.load(draft.input([length]), (position,))
    if kind == "product" and len(space) > 1:
        return accumulate(draft, space, space[-1:], "add", math.apply("mul", element, found))
    value = math.combined(element, found)
    target = Load(draft.output(source.shape, value).name, point(space))
    return nested(draft.ranges(space), (Store(target, value.expr),))
