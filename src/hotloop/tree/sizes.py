"""Estimates of trip counts, strides and work at given sizes. They steer choices and never decide legality."""

import math
from collections.abc import Mapping
from functools import lru_cache

from hotloop.tree.affine import constant, evaluate, mul
from hotloop.tree.expr import (
    ONE,
    REMEMBERED,
    Expr,
    Load,
    Op,
    is_cast,
    loads,
    names,
    rewrite,
    show,
    subexpressions,
)
from hotloop.tree.nodes import Array, Body, Call, Loop, Node, While
from hotloop.tree.walk import children

UNKNOWN_EXTENT = 16
"""Stands in for an extent or trip count that only the data decides."""


def strides(array: Array) -> tuple[Expr, ...]:
    if array.strides is not None:
        return array.strides
    result: list[Expr] = []
    stride: Expr = ONE
    for size in reversed(array.shape):
        result.insert(0, stride)
        stride = mul(stride, size)
    return tuple(result)


def extent(expr: Expr, values: Mapping[str, int]) -> int:
    value = evaluate(expr, values)
    return UNKNOWN_EXTENT if value is None else max(value, 1)


def elements(shape: tuple[Expr, ...], values: Mapping[str, int]) -> int:
    return math.prod(extent(size, values) for size in shape)


def trips(loop: Loop, values: Mapping[str, int]) -> int:
    start, stop = evaluate(loop.start, values), evaluate(loop.stop, values)
    if start is None or stop is None:
        return UNKNOWN_EXTENT
    return max(len(range(start, stop, loop.step)), 1)


def inside(around: Body, values: Mapping[str, int]) -> dict[str, int]:
    """`values` plus the variables of the loops in `around`, each at its middle iteration."""
    result = dict(values)
    for node in around:
        if isinstance(node, Loop):
            result[node.var] = (evaluate(node.start, result) or 0) + trips(node, result) // 2 * node.step
    return result


def stride(load: Load, array: Array, variable: str, values: Mapping[str, int]) -> int | None:
    """By how many elements the address moves when `variable` grows by one; None where data decides it."""
    total = 0
    for index, step in zip(load.index, strides(array), strict=True):
        if variable in names(index):
            if loads(index):
                return None
            here = dict.fromkeys(names(index), UNKNOWN_EXTENT) | dict(values)
            before, after = evaluate(index, here), evaluate(index, here | {variable: here[variable] + 1})
            if before is None or after is None:
                return None
            total += (after - before) * extent(step, values)
    return total


def work(node: Node, values: Mapping[str, int]) -> float:
    """About how many statements one execution of the node runs."""
    if isinstance(node, Call):
        sizes = [elements(operand.shape, values) for operand in node.operands]
        # The three operands of an m x k x n product hold m*k, k*n and m*n elements.
        return math.sqrt(math.prod(sizes)) if node.kind == "MatMul" else max(sizes, default=1)
    inner_values = inside((node,), values)
    inner = max(sum(work(child, inner_values) for child in children(node)), 1.0)
    if isinstance(node, Loop):
        return trips(node, values) * inner
    return UNKNOWN_EXTENT * inner if isinstance(node, While) else inner


_COSTS = {"/": 4, "sqrt": 6, "**": 10, "pow": 10} | dict.fromkeys(
    ("exp", "log", "sin", "cos", "tan", "tanh", "atan2", "erf"), 20
)


@lru_cache(maxsize=REMEMBERED)
def statement_cost(value: Expr) -> float:
    """About how many operations it takes to compute and store the value."""
    parts = (part for part in subexpressions(value) if isinstance(part, Op | Load) and not is_cast(part))
    return 1 + sum(_COSTS.get(part.op, 0.5) if isinstance(part, Op) else bool(part.index) for part in parts)


_SPELLINGS = {"/": "int_floor", "min": "Min", "max": "Max", "mod": "Mod", "ceil_div": "int_ceil"}


def _respelled(part: Expr) -> Expr:
    if not isinstance(part, Op):
        return part
    if part.op == "int64":
        return part.args[0]
    # A plain power with a symbolic exponent is compiled to a floating-point one.
    is_power = part.op == "**" and constant(part.args[1]) is None
    return Op("ipow" if is_power else _SPELLINGS.get(part.op, part.op), part.args)


def size_text(expr: Expr) -> str:
    """As DaCe and `runtime.sizes` read it."""
    return show(rewrite(expr, _respelled))
