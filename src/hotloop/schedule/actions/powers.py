"""Turns powers with a small whole or half exponent into products and square roots.

No statement moves. The values differ by a few roundings, and NaN and infinity stay where they were.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.tree.expr import Const, Expr, Op, cast, op, rewrite, subexpressions
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.types import converted, dtype_of
from hotloop.tree.walk import transform

_MAX_FACTORS = 16
_CASTS = ("dace.float32", "dace.float64", "dace.complex64", "dace.complex128")


@dataclass(frozen=True)
class Powers(Action):
    name = "powers"
    summary = "multiplied small powers out"

    def apply(self, tree: Tree) -> Tree:
        def change(node: Node) -> Body:
            if not (isinstance(node, Assign) and _has_power(node)) or node.atomic:
                return (node,)
            return (Assign(node.target, rewrite(node.value, lambda part: _multiplied(tree, part))),)

        body = transform(tree.body, change)
        require(body != tree.body, "there is no small power")
        return replace(tree, body=body)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Assign) and _has_power(node):
            yield cls()


def _has_power(node: Assign) -> bool:
    return any(isinstance(part, Op) and part.op == "**" for part in subexpressions(node.value))


def _multiplied(tree: Tree, part: Expr) -> Expr:
    """DaCe multiplies out a bare whole exponent, and makes a root of a half by itself."""
    match part:
        case Op("**", (base, Op(name, (Const(int() | float() as power),)) as exponent)) if name in _CASTS:
            dtype = dtype_of(op("*", base, exponent), tree)
        case _:
            return part
    if name[5:] == dtype == dtype_of(base, tree) and dtype.startswith("complex") and power in (2, 3, 4):
        product = cast(dtype, op("**", base, Const(int(power))))
        # The library decides which parts of an overflow are infinite and which are NaN.
        return op("if", op("==", op("-", product, product), cast(dtype, Const(0))), product, part)
    if dtype not in ("float32", "float64") or not 0.5 < abs(power) <= _MAX_FACTORS / 2 or power % 0.5:
        return part
    base = converted(base, dtype, tree)
    if power % 1:
        # The powers of minus infinity and of -0.0 are positive, where their roots are NaN and -0.0.
        infinity, unsigned = cast(dtype, Const(math.inf)), op("+", base, cast(dtype, Const(0)))
        root = op("sqrt" if dtype == "float64" else "sqrtf", unsigned)
        base, power = op("if", op("==", base, op("neg", infinity)), infinity, root), 2 * power
    product = cast(dtype, op("**", base, Const(int(abs(power)))))
    return product if power > 0 else op("/", cast(dtype, Const(1)), product)
