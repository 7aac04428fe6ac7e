"""The ops of `scf`, and calls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir import loops, scalars
from hotloop.importers.mlir.carried import Slot, assign, carry
from hotloop.importers.mlir.integers import compare
from hotloop.importers.mlir.translator import Handler, Translator, segments, terminator
from hotloop.importers.mlir.values import Scalar, UnconvertibleError, Value, constant
from hotloop.tree.expr import Const, Expr, op
from hotloop.tree.nodes import Assign, Body, Call, If, While
from hotloop.tree.routines import Abort

Arm = Callable[[], Sequence[Value]]


def branch(t: Translator, tests: Sequence[Expr], arms: Sequence[Arm]) -> list[Value]:
    """The first arm whose test holds, or else the last one."""
    bodies, outcomes = [], []
    for arm in arms:
        with t.nested() as body:
            outcomes.append(arm())
        bodies.append(body)
    slots = [Slot.like(t, value) for value in outcomes[0]]
    for body, outcome in zip(bodies, outcomes, strict=True):
        with t.nested() as ending:
            assign(t, slots, outcome)
        body.extend(ending)
    chain: Body = tuple(bodies[-1])
    for test, body in reversed(list(zip(tests, bodies, strict=False))):
        chain = (If(test, tuple(body), chain),)
    t.body.extend(chain)
    return [slot.read() for slot in slots]


def arms_of(t: Translator, regions: Sequence[Any]) -> list[Arm]:
    return [partial(t.region, region) for region in regions]


def _switch(t: Translator, source: Any, value: Scalar) -> list[Value]:
    default, *cases = source.regions
    tests = [compare("==", value, constant(case)).expr for case in source.attributes["cases"]]
    return branch(t, tests, arms_of(t, [*cases, default]))


def _select(t: Translator, _: Any, condition: Scalar, a: Value, b: Value) -> Value:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return scalars.select(condition, a, b)
    return branch(t, [condition.expr], [lambda: [a], lambda: [b]])[0]


def _for(
    t: Translator, source: Any, start: Scalar, stop: Scalar, step: Scalar, *initial: Value
) -> list[Value]:
    loop = loops.counter(t, start, stop, step, is_signed="unsignedCmp" not in source.attributes)
    return loops.sequential(t, source, loop, initial)


def _while(t: Translator, source: Any, *initial: Value) -> list[Value]:
    before, after = source.regions
    slots = carry(t, initial, [True] * len(initial))
    assign(t, slots, initial)
    running = t.variable("bool", Const(True))
    with t.nested() as body:
        condition, *passed = t.region(before, [slot.read() for slot in slots])
        results = [Slot.like(t, value) for value in passed]
        assign(t, results, passed)
        t.body.append(Assign(running, condition.expr))
        with t.nested() as rest:
            assign(t, slots, t.region(after, [slot.read() for slot in results]))
        t.body.append(If(running, tuple(rest)))
    t.body.append(While(running, tuple(body)))
    return [slot.read() for slot in results]


def _parallel(t: Translator, source: Any, *operands: Any) -> list[Scalar]:
    starts, stops, steps, initial = segments(source, operands)
    if not all(isinstance(value, Scalar) for value in initial):
        raise UnconvertibleError("only scalars can be reduced")
    counters = [loops.counter(t, *bounds) for bounds in zip(starts, stops, steps, strict=True)]
    combiners = terminator(source.regions[0]).regions
    reductions = [_reduction(t, value, region) for value, region in zip(initial, combiners, strict=True)]
    return loops.parallel(t, source.regions[0], counters, reductions)


def _reduction(t: Translator, initial: Scalar, region: Any) -> loops.Reduction:
    block, kind = region.blocks[0], None
    first = block.operations[0].operation
    if (
        len(block.operations) == 2
        and set(first.operands) == set(block.arguments)
        and list(terminator(region).operands) == list(first.results)
    ):
        kind = first.name.removeprefix("arith.")
        if kind.startswith(("max", "min")) and kind.endswith("f") and scalars.promises(first, "nnan", "fast"):
            # Without NaNs, floats are ordered as signed integers are.
            kind = f"{kind[:3]}si"
    return loops.Reduction(initial, kind, lambda a, b: t.region(region, [a, b])[0])


def _forall(t: Translator, source: Any, *operands: Scalar) -> None:
    marker, dynamic = ir.ShapedType.get_dynamic_size(), iter(operands)
    bounds = [
        [next(dynamic) if item == marker else constant(item) for item in source.attributes[name]]
        for name in ("staticLowerBound", "staticUpperBound", "staticStep")
    ]
    loops.parallel(t, source.regions[0], [loops.counter(t, *each) for each in zip(*bounds, strict=True)], [])


def _assert(t: Translator, source: Any, condition: Scalar) -> None:
    message = f"assertion failed: {source.attributes['msg'].value}"
    t.body.append(If(op("not", condition.expr), (Call("Abort", (), Abort(message), label=t.fresh("abort")),)))


def _call(t: Translator, source: Any, *arguments: Value) -> list[Value]:
    name = source.attributes["callee"].value
    callee = t.functions.get(name)
    if callee is None:
        raise UnconvertibleError(f"@{name} has no body in this file")
    if name in t.calls:
        raise UnconvertibleError(f"@{name} is recursive")
    t.calls.append(name)
    with t.nested(inline=True):
        results = t.region(callee.regions[0], arguments)
    t.calls.pop()
    return results


HANDLERS: dict[str, Handler] = {
    "scf.for": _for,
    "scf.while": _while,
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "scf.if": lambda t, o, condition: branch(t, [condition.expr], arms_of(t, list(o.regions))),
    "scf.index_switch": _switch,
    "arith.select": _select,
    "func.call": _call,
    "cf.assert": _assert,
    **dict.fromkeys(("scf.execute_region", "memref.alloca_scope"), lambda t, o: t.region(o.regions[0])),
}
