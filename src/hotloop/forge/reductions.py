"""Nests that combine many elements into one: reductions, contractions and normalisations."""

from collections.abc import Sequence
from dataclasses import replace

from hotloop.forge.arithmetic import Value
from hotloop.forge.draft import Axis, Draft, Space, nested, point, volume
from hotloop.forge.plan import Block, Fold, Range, Store
from hotloop.tree.affine import add
from hotloop.tree.expr import Load, Name, op

LONGEST_F32_SUM = 4096
"""Beyond this many terms, the order of an f32 sum shows in the fifth digit."""


def _total(draft: Draft, operation: str, term: Value, count: int) -> tuple[Value, Value, Value]:
    """The initial value, the term (cut down where a sum might overflow) and the interval of the result."""
    math = draft.math
    if operation != "add":
        initial = math.number(-2 * term.magnitude - 1 if operation == "max" else 2 * term.magnitude + 1)
        return initial, term, term
    if math.integer:
        term = math.within(term, (2**31 - 1) // count)
    return math.number(0), term, Value(term.expr, min(term.low * count, 0), max(term.high * count, 0))


def fold(
    draft: Draft, ranges: Sequence[Range], count: int, operation: str, term: Value
) -> tuple[Fold, Value]:
    """A reduction of at most `count` terms into a loop-carried value."""
    initial, term, total = _total(draft, operation, term, count)
    wide = operation == "add" and draft.dtype == "f32" and count > LONGEST_F32_SUM
    if draft.choices.happens("scf.reduce") and draft.form == "scf.parallel":
        ranges = [replace(loop, form="scf.parallel") for loop in ranges]
    node = Fold(draft.fresh("r"), tuple(ranges), draft.math.name(operation), initial.expr, term.expr, wide)
    return node, Value(Name(node.name), total.low, total.high)


def accumulate(draft: Draft, space: Space, reduced: Space, operation: str, term: Value) -> Block:
    """Reduces `term` over some axes of the space into a new buffer, in one of the ways people write that."""
    choices, count = draft.choices, volume(reduced)
    kept = [axis for axis in space if axis not in reduced]
    shape = [axis.extent for axis in kept]
    if choices.chance(0.45) or (draft.dtype == "f32" and count > LONGEST_F32_SUM):
        ranges = draft.ranges([*draft.ordered(kept), *reduced], reduced)
        # Only a reduced loop may be cut short, or part of the result would stay unwritten.
        cut = list(ranges)
        if draft.triangle(cut) and cut[: len(kept)] == ranges[: len(kept)]:
            ranges = cut
        node, total = fold(draft, ranges[len(kept) :], count, operation, term)
        target = Load(draft.output(shape, total).name, point(kept))
        return nested(ranges[: len(kept)], (node, Store(target, total.expr)))
    initial, term, total = _total(draft, operation, term, count)
    order = draft.ordered(space)
    ranges = draft.ranges(order, reduced)
    shared = next(n for n, axis in enumerate(order) if axis in reduced) if choices.chance(0.5) else 0
    inner = ranges[shared:]
    if operation == "add":
        draft.triangle(inner)
    target = Load(draft.output(shape, total).name, point(kept))
    clear = nested(draft.ranges([a for a in order[shared:] if a in kept]), (Store(target, initial.expr),))
    update = nested(inner, (Store(target, op(draft.math.name(operation), target, term.expr)),))
    return nested(ranges[:shared], clear + update)


def reduction(draft: Draft, depth: int) -> Block:
    choices, math = draft.choices, draft.math
    space = draft.space(draft.source.shape)
    chosen = choices.shuffled(space)[: choices.choice((1, 1, 1, 1, 2, depth))]
    reduced = [axis for axis in space if axis in chosen]
    term = draft.expression(draft.load(draft.source, point(space)), space, share=0.4)
    operation = choices.choice(("add",) * 6 + ("max", "max", "min"))
    if len(reduced) == depth and operation == "add" and term.low < 0 and not math.integer:
        # A lone signed sum may cancel to almost nothing, and then has no correct digit to compare.
        term = math.apply("mul", term, term)
    return accumulate(draft, space, reduced, operation, term)


def contraction(draft: Draft, depth: int) -> Block:
    """The source times a vector or, with one loop more than it has dimensions, times a matrix."""
    choices, math, source = draft.choices, draft.math, draft.source
    space = draft.space(source.shape)
    if depth > len(space) > 1 and min(source.shape[:-1]) > 4 and choices.happens("chance.window"):
        return _convolution(draft, space)
    inner = space[-1] if choices.chance(0.7) else choices.choice(space)
    left = math.tamed(draft.chained(draft.load(source, point(space)), space))
    axes = [inner]
    if depth > len(space):
        extent = int(choices.pick("extent"))
        square = draft.timed or (choices.chance(0.5) and len(space) > 1)
        (column,) = draft.space([inner.extent if square else min(extent + extent // 2, inner.extent)])
        axes = choices.choice(([inner, column], [inner, column], [column, inner]))
        space.insert(space.index(inner) + 1, column)
    right = math.tamed(draft.load(draft.some([axis.extent for axis in axes]), point(axes)))
    if len(axes) == 2 and choices.happens("chance.semiring"):
        # Shortest paths, widest paths or squared distances.
        operation, pairing = choices.choice((("min", "add"), ("max", "min"), ("add", "sub")))
        term = math.apply(pairing, left, right)
        term = math.apply("mul", term, term) if pairing == "sub" else term
        return accumulate(draft, space, [inner], operation, term)
    term = math.apply("mul", left, right)
    if len(space) == 1 and not math.integer:
        term = math.apply("add", term, math.number(0.5))
    return accumulate(draft, space, [inner], "add", term)


def _convolution(draft: Draft, space: list[Axis]) -> Block:
    """The last axis holds the channels, and a window moves along the one or two before it."""
    *rows, channel = space
    moving = min(
        len(rows), 2, int(draft.choices.config["_gen.regionDepthLimit"]) - len(space) - 1 - draft.timed
    )
    taps = draft.space([3] * moving)
    window = dict(zip(rows[::-1], taps[::-1], strict=False))
    index = [
        add(Name(axis.var), Name(window[axis].var)) if axis in window else Name(axis.var) for axis in space
    ]
    rows = [replace(axis, extent=axis.extent - 2 * (axis in window)) for axis in rows]
    (column,) = draft.space([min(channel.extent, draft.choices.choice((8, 16, 24, 32, 64)))])
    axes = [*taps, channel, column]
    weight = draft.load(draft.input([axis.extent for axis in axes]), point(axes))
    term = draft.math.apply("mul", draft.math.tamed(draft.load(draft.source, index)), weight)
    return accumulate(draft, [*rows, *axes], axes[:-1], "add", term)


def normalisation(draft: Draft, depth: int) -> Block:
    """An imperfect nest that reduces each row and then uses the result on that row."""
    choices, math, source = draft.choices, draft.math, draft.source
    space = draft.space(source.shape)
    *rows, along = draft.ordered(space)
    *outer, loop = draft.ranges([*rows, along], [along])
    count, element = along.extent, draft.load(source, point(space))
    x = math.tamed(draft.chained(element, space))
    kind = "range" if math.integer else choices.choice(("softmax", "standardise", "length"))
    if kind == "softmax":
        peak, top = fold(draft, [loop], count, "max", x)
        weight = Value(op("math.exp", math.apply("sub", x, top).expr), 0, 1)
        target = Load(draft.output(source.shape, weight).name, point(space))
        summing, total = fold(draft, [loop], count, "add", Value(target, 0, 1))
        divide = nested([loop], (Store(target, op("arith.divf", target, total.expr)),))
        return nested(outer, (peak, *nested([loop], (Store(target, weight.expr),)), summing, *divide))
    body: Block = ()
    if kind == "range":
        least, bottom = fold(draft, [loop], count, "min", x)
        body, value = (least,), math.apply("add", math.apply("sub", x, bottom), math.constant())
    else:
        if kind == "standardise":
            summing, total = fold(draft, [loop], count, "add", x)
            # Only part of the mean goes: on a nearly constant row nothing but rounding errors would be left.
            body, x = (summing,), math.apply("sub", x, math.scaled(total, 0.8 / count))
        squares, total = fold(draft, [loop], count, "add", math.apply("mul", x, x))
        spread = op("math.sqrt", math.apply("add", math.scaled(total, 1 / count), math.number(0.25)).expr)
        body, value = (
            (*body, squares),
            Value(op("arith.divf", x.expr, spread), -2 * x.magnitude, 2 * x.magnitude),
        )
    target = Load(draft.output(source.shape, value).name, point(space))
    return nested(outer, body + nested([loop], (Store(target, value.expr),)))
