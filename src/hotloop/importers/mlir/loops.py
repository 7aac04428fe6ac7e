"""Counted loops, sequential and parallel, whichever dialect spells them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir.carried import assign, carry
from hotloop.importers.mlir.integers import arithmetic, divide, extreme, resize
from hotloop.importers.mlir.memory import ATOMIC_OPERATORS, allocate, is_fixed
from hotloop.importers.mlir.translator import Translator, terminator
from hotloop.importers.mlir.values import INDEX_RANGE, Scalar, UnconvertibleError, Value, View, constant
from hotloop.tree.expr import Const, Load, Name, op
from hotloop.tree.nodes import Assign, Body, Loop


@dataclass(frozen=True)
class Counter:
    """A loop with a constant step, and the MLIR induction variable in its terms."""

    var: str
    start: Scalar
    stop: Scalar
    step: int
    induction: Scalar

    @property
    def trips(self) -> Scalar:
        return _trips(self.start, self.stop, constant(self.step))

    @property
    def iteration(self) -> Scalar:
        """Counts from 0."""
        passed = arithmetic("-", Scalar(Name(self.var), "int64", INDEX_RANGE), self.start)
        return divide("/", Scalar(passed.expr, "int64", (0, INDEX_RANGE[1])), constant(self.step))


def _trips(start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
    return divide("ceil", extreme("max", arithmetic("-", stop, start), constant(0)), step)


def counter(t: Translator, start: Scalar, stop: Scalar, step: Scalar, is_signed: bool = True) -> Counter:
    dtype, var = start.dtype, t.fresh("i")
    start, stop, step = (t.bind(resize(value, "int64", is_signed)) for value in (start, stop, step))
    span = start.span[0], max(stop.span[1] - 1, start.span[0])
    if isinstance(step.expr, Const):
        if step.span[0] <= 0:
            raise UnconvertibleError("the step is not positive")
        return Counter(var, start, stop, step.span[0], resize(Scalar(Name(var), "int64", span), dtype))
    trips = t.bind(_trips(start, stop, step))
    moved = op("+", start.expr, op("*", Name(var), step.expr))
    return Counter(var, constant(0), trips, 1, resize(Scalar(moved, "int64", span), dtype))


def _nest(
    counters: Sequence[Counter], body: Body, parallel: bool = False, private: Sequence[str] = ()
) -> Body:
    for loop in reversed(counters):
        body = (Loop(loop.var, loop.start.expr, loop.stop.expr, body, loop.step, parallel, tuple(private)),)
        private = ()
    return body


def sequential(t: Translator, source: Any, loop: Counter, initial: Sequence[Value]) -> list[Value]:
    region = source.regions[0]
    arguments, passed = list(region.blocks[0].arguments)[1:], list(terminator(region).operands)
    slots = carry(t, initial, [old != new for old, new in zip(arguments, passed, strict=True)])
    operands = list(source.operands)[len(source.operands) - len(initial) :]
    for slot, operand, value in zip(slots, operands, initial, strict=True):
        if _hands_over(source, operand) and isinstance(value, Scalar) and isinstance(value.expr, Load):
            slot.variable = value.expr
    assign(t, slots, initial)
    with t.nested() as body:
        assign(t, slots, t.region(region, [t.bind(loop.induction), *(slot.read() for slot in slots)]))
    t.body.extend(_nest([loop], tuple(body)))
    return [slot.read() for slot in slots]


def _hands_over(loop: Any, operand: Any) -> bool:
    """Whether the loop around carries this value only for `loop`, so that both can share one accumulator."""
    return (
        isinstance(operand, ir.BlockArgument)
        and loop.parent.name in ("scf.for", "affine.for")
        and operand.owner == loop.parent.regions[0].blocks[0]
        and operand.arg_number > 0
        and sum(1 for _ in operand.uses) == 1
    )


@dataclass(frozen=True)
class Reduction:
    initial: Scalar
    kind: str | None
    """The arith op that `combine` amounts to, if it is a single one."""
    combine: Callable[[Scalar, Scalar], Scalar]

    @property
    def operator(self) -> str | None:
        """The operator of an atomic update that does the same."""
        return None if self.initial.dtype == "bool" else ATOMIC_OPERATORS.get(self.kind or "")


def parallel(
    t: Translator, region: Any, loops: Sequence[Counter], reductions: Sequence[Reduction]
) -> list[Scalar]:
    """A reduction that no atomic update can do keeps its terms, and a sequential loop combines them."""
    totals = [t.variable(each.initial.dtype, each.initial.expr) for each in reductions]
    threaded = all(each.operator for each in reductions) or all(is_fixed(t, loop.trips) for loop in loops)
    kept: dict[int, View] = {
        position: allocate(t, each.initial.dtype, [extreme("max", n.trips, constant(1)) for n in loops])
        for position, each in enumerate(reductions)
        if threaded and not each.operator
    }

    def accumulate(position: int, term: Scalar) -> None:
        so_far = t.bind(Scalar(totals[position], term.dtype))
        t.body.append(Assign(totals[position], reductions[position].combine(so_far, term).expr))

    private: list[str] = []
    with t.nested(private if threaded else None) as body:
        terms = t.region(region, [t.bind(loop.induction) for loop in loops])
        for position, (each, total, term) in enumerate(zip(reductions, totals, terms, strict=True)):
            if position in kept:
                t.body.append(Assign(kept[position].locate([loop.iteration for loop in loops]), term.expr))
            elif threaded and each.operator:
                t.body.append(Assign(total, op(each.operator, total, term.expr), atomic=True))
            else:
                accumulate(position, term)
    t.body.extend(_nest(loops, tuple(body), threaded, private))
    for position, view in kept.items():
        again = [counter(t, constant(0), loop.trips, constant(1)) for loop in loops]
        with t.nested() as body:
            accumulate(position, t.bind(Scalar(view.locate([n.induction for n in again]), view.dtype)))
        t.body.extend(_nest(again, tuple(body)))
    return [Scalar(total, each.initial.dtype) for total, each in zip(totals, reductions, strict=True)]
