"""Nests in which an iteration needs an earlier one: scans, in-place sweeps and triangular solves."""

from dataclasses import replace
from functools import reduce

from hotloop.forge.arithmetic import Value
from hotloop.forge.draft import Draft, nested, point
from hotloop.forge.plan import Block, Store
from hotloop.forge.reductions import LONGEST_F32_SUM, fold
from hotloop.tree.affine import add, simplify, sub
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, rewrite, substitute


def recurrence(draft: Draft, depth: int) -> Block:
    shape, real = draft.source.shape, not draft.math.integer
    if draft.choices.happens("chance.triangular") and real and depth == 2 and shape[0] == shape[1]:
        return _solve(draft)
    if draft.choices.chance(0.25) and real and min(shape) > 3 and draft.writable(draft.source):
        return _sweep(draft)
    return _scan(draft)


def _at(expr: Expr, var: str, index: Expr) -> Expr:
    moved = substitute(expr, {var: index})
    return rewrite(
        moved, lambda e: Load(e.array, tuple(map(simplify, e.index))) if isinstance(e, Load) else e
    )


def _scan(draft: Draft) -> Block:
    """A running sum, running maximum or damped filter along one axis, forwards or backwards."""
    choices, math, shape = draft.choices, draft.math, draft.source.shape
    space = draft.space(shape)
    along = choices.choice(space)
    term = draft.expression(draft.load(draft.source, point(space)), space, share=0.5)
    kind = choices.choice(("sum", "damped", "damped", "max"))
    if kind == "max":
        bound = term.magnitude
    elif math.integer:
        kind, term = "sum", math.within(term, (2**31 - 1) // along.extent)
        bound = term.magnitude * along.extent
    elif kind == "sum" and along.extent <= LONGEST_F32_SUM:
        bound = term.magnitude * along.extent
    else:
        kind, bound = "damped", term.magnitude * 4
    result = draft.output(shape, Value(term.expr, -bound, bound))
    target = Load(result.name, point(space))

    backwards, step = choices.chance(0.25), Name(along.var)

    def at(expr: Expr, count: Expr) -> Expr:
        return _at(expr, along.var, sub(along.extent - 1, count) if backwards else count)

    def store(count: Expr, value: Expr) -> Block:
        element = at(target, count)
        assert isinstance(element, Load)
        return (Store(element, value),)

    previous = Value(at(target, sub(step, 1)), -bound, bound)
    if kind == "damped":
        previous = math.scaled(previous, choices.between(30, 75) / 100)
    value = math.apply("max" if kind == "max" else "add", previous, replace(term, expr=at(term.expr, step)))
    order = draft.ordered(space)
    ranges, split = draft.ranges(order, [along]), order.index(along)
    first = nested(ranges[split + 1 :], store(ZERO, at(term.expr, ZERO)))
    rest = nested([replace(ranges[split], start=ONE), *ranges[split + 1 :]], store(step, value.expr))
    return nested(ranges[:split], first + rest)


def _sweep(draft: Draft) -> Block:
    """Gauss-Seidel: each element becomes the mean of its neighbours, of which some are already new."""
    math, grid = draft.math, draft.source
    space = draft.space(grid.shape)
    moving = draft.choices.shuffled(space)[: draft.choices.between(1, 2)]
    centre = Load(grid.name, point(space))
    taps = [centre, *(_at(centre, a.var, add(Name(a.var), shift)) for a in moving for shift in (-1, 1))]
    total = reduce(lambda a, b: math.apply("add", a, b), (Value(tap, grid.low, grid.high) for tap in taps))
    mean = math.scaled(total, 1 / len(taps))
    order = draft.ordered(space)
    ranges = [
        replace(loop, start=ONE, stop=Const(axis.extent - 1)) if axis in moving else loop
        for axis, loop in zip(order, draft.ranges(order, moving), strict=True)
    ]
    draft.written(grid, mean, whole=False)
    return nested(ranges, (Store(centre, mean.expr),))


def _solve(draft: Draft) -> Block:
    """Forward substitution for one right side or many, with the matrix scaled to be diagonally dominant."""
    math, matrix = draft.math, draft.source
    row, column = space = draft.space(matrix.shape)
    entry = draft.load(matrix, point(draft.ordered(space)))
    sides = draft.space([row.extent] * draft.choices.chance(0.5))
    shape = [axis.extent for axis in (row, *sides)]
    side = math.tamed(draft.load(draft.some(shape), point([row, *sides])))
    bound = 2.1 * side.magnitude
    solution = draft.output(shape, Value(side.expr, -bound, bound))
    known = Value(Load(solution.name, point([column, *sides])), -bound, bound)
    *outer, inner = draft.ranges([row, *sides, column], [*space, *sides])
    term = math.apply("mul", entry, known)
    summing, total = fold(draft, [replace(inner, stop=Name(row.var))], row.extent, "add", term)
    value = math.apply("sub", side, math.scaled(total, 0.5 / (row.extent * entry.magnitude)))
    return nested(outer, (summing, Store(Load(solution.name, point([row, *sides])), value.expr)))
