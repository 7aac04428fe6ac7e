"""Nests whose iterations are independent: elementwise operations and stencils."""

import itertools
from collections.abc import Sequence
from functools import reduce

from hotloop.forge.arithmetic import Value
from hotloop.forge.draft import Axis, Draft, Space, nested, point
from hotloop.forge.plan import Block, Branch, Buffer, Store
from hotloop.forge.reductions import accumulate
from hotloop.tree.affine import add
from hotloop.tree.expr import Const, Expr, Load, Name, loads, op


def elementwise(draft: Draft, depth: int) -> Block:
    """With fewer loops than the source has dimensions, it works on one slice."""
    choices, source = draft.choices, draft.source
    fixed = len(source.shape) - depth
    space = draft.space(source.shape[fixed:])
    first = draft.load(source, (*(Const(size // 2) for size in source.shape[:fixed]), *point(space)))
    value = draft.expression(first, space)
    ranges = draft.ranges(draft.ordered(space))
    partial = draft.triangle(ranges)
    condition = _condition(draft, space) if choices.happens("scf.if") else None
    # Any other access to the source would race with the update.
    alone = all(load == first.expr for load in loads(value.expr) if load.array == source.name)
    if choices.happens("chance.inPlace") and draft.writable(source) and alone and not condition:
        assert isinstance(first.expr, Load)
        draft.written(source, value, whole=not partial and not fixed)
        return nested(ranges, (Store(first.expr, value.expr),))
    shape = [axis.extent for axis in space]
    if condition:
        other = draft.math.expression(first, lambda: draft.operand(space), share=0.4)
        either = Value(value.expr, min(value.low, other.low), max(value.high, other.high))
        target = Load(draft.output(shape, either, not partial).name, point(space))
        return nested(
            ranges, (Branch(condition, (Store(target, value.expr),), (Store(target, other.expr),)),)
        )
    second = draft.math.expression(first, lambda: draft.operand(space)) if choices.chance(0.12) else None
    results = [value, second] if second else [value]
    body = tuple(Store(Load(draft.output(shape, v, not partial).name, point(space)), v.expr) for v in results)
    return nested(ranges, body)


def _condition(draft: Draft, space: Space) -> Expr:
    axis = draft.choices.choice(space)
    if draft.choices.chance(0.4):
        return op("before", Name(axis.var), Const(axis.extent // 2))
    return draft.math.condition(draft.load(draft.input([axis.extent for axis in space]), point(space)))


def stencil(draft: Draft, depth: int) -> Block:
    """With more loops than the source has dimensions, the extra ones run over a window of weights."""
    choices, source = draft.choices, draft.source
    rank, windows = len(source.shape), depth - len(source.shape)
    radius = choices.choice((1, 1, 1, 2))
    roomy = [d for d in choices.shuffled(range(rank)) if source.shape[d] >= 2 * radius + 4]
    if not roomy:
        return elementwise(draft, rank)
    moving = sorted(roomy[: windows or choices.choice((1, 2, 3, 3))])
    halo = [radius if d in moving else 0 for d in range(rank)]
    space = draft.space([size - 2 * margin for size, margin in zip(source.shape, halo, strict=True)])
    if windows:
        return _convolution(
            draft, space, dict(zip(moving, draft.space([2 * radius + 1] * rank), strict=False))
        )

    def shifted(offset: Sequence[int]) -> tuple[Expr, ...]:
        return tuple(add(Name(a.var), h + o) for a, h, o in zip(space, halo, offset, strict=True))

    offsets = list(itertools.product(*(range(-margin, margin + 1) for margin in halo)))
    if len(offsets) > 9 or choices.chance(0.7):
        offsets = [offset for offset in offsets if sum(map(bool, offset)) <= 1]
    value = _weighted_sum(draft, [draft.load(source, shifted(offset)) for offset in offsets])
    value = draft.expression(value, space, share=0.4)
    if choices.chance(0.5):
        target = Load(draft.output(source.shape, value, whole=False).name, shifted([0] * rank))
    else:
        target = Load(draft.output([axis.extent for axis in space], value).name, point(space))
    return nested(draft.ranges(draft.ordered(space)), (Store(target, value.expr),))


def _weighted_sum(draft: Draft, taps: list[Value]) -> Value:
    math = draft.math
    if math.integer:
        taps = [math.tamed(tap) for tap in taps]
    if draft.choices.chance(0.4):
        # One negative tap makes a difference operator whose weights do not cancel.
        weights = [-1 if n == 0 else draft.choices.between(1, 4) for n in range(len(taps))]
        unit = 1 if math.integer else 1 / sum(map(abs, weights))
        taps = [math.scaled(tap, weight * unit) for tap, weight in zip(taps, weights, strict=True)]
        return reduce(lambda a, b: math.apply("add", a, b), taps)
    total = reduce(lambda a, b: math.apply("add", a, b), taps)
    return total if math.integer else math.scaled(total, 1 / len(taps))


def _convolution(draft: Draft, space: Space, window: dict[int, Axis]) -> Block:
    taps = list(window.values())
    index = [add(at, Name(window[d].var)) if d in window else at for d, at in enumerate(point(space))]
    sample = draft.math.tamed(draft.load(draft.source, index))
    weight = draft.load(draft.input([axis.extent for axis in taps]), point(taps))
    return accumulate(draft, [*space, *taps], taps, "add", draft.math.apply("mul", sample, weight))


def advance(draft: Draft, state: Buffer, steps: int) -> Block:
    """The end of a time step: moves `state` a little towards the step's result, within its interval."""
    math, result = draft.math, draft.source
    inside = all(a <= b for a, b in zip(result.shape, state.shape, strict=True))
    space = draft.space(result.shape if inside else state.shape)
    goal = math.tamed(draft.chained(draft.read(result, space), space))
    margins = [(size - axis.extent) // 2 for size, axis in zip(state.shape, space, strict=True)]
    old = draft.load(state, [add(at, margin) for at, margin in zip(point(space), margins, strict=True)])
    assert isinstance(old.expr, Load)
    if math.integer:
        new = math.within(math.apply("add", old, goal), 255)
    else:
        # A rate of 1/steps bounds the growth of rounding errors over the whole loop, however long it is.
        pull = math.apply("sub", math.within(goal, 1), old)
        new = math.apply("add", old, math.scaled(pull, 1 / steps))
    return nested(draft.ranges(space), (Store(old.expr, new.expr),))
