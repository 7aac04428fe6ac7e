"""Turns powers with a small whole or half exponent into products and square roots.

No statement moves. The values differ by a few roundings, and NaN and infinity stay where they were.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.codegen.arithmetic import half_power
from hotloop.schedule.action import Action, require_change
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import Const, Expr, Op, op, rewrite, subexpressions
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.types import dtype_of, number, value_of
from hotloop.tree.walk import transform

_MAX_FACTORS = 16


@dataclass(frozen=True)
class Powers(Action):
    name = "powers"
    summary = "multiplied small powers out"

    def apply(self, tree: Tree) -> Tree:
        def change(node: Node) -> Body:
            if not (isinstance(node, Assign) and _has_power(node)) or node.atomic:
                return (node,)
            return (replace(node, value=rewrite(node.value, lambda part: _multiplied(tree, part))),)

        body = transform(tree.body, change)
        require_change(body != tree.body, "there is no small power")
        return replace(tree, body=body)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Assign) and _has_power(node):
            yield cls()


def _has_power(node: Assign) -> bool:
    return any(isinstance(part, Op) and part.op == "pow" for part in subexpressions(node.value))


def _multiplied(tree: Tree, part: Expr) -> Expr:
    if not (isinstance(part, Op) and part.op == "pow") or (known := value_of(part.args[1])) is None:
        return part
    base, dtype, power = part.args[0], dtype_of(part, tree), known.item()
    if kind(dtype) == "c" and power in (2, 3, 4):
        product = op("**", base, Const(int(power.real)))
        # The library decides which parts of an overflow are infinite and which are NaN.
        return op("if", op("==", op("-", product, product), number(0, dtype)), product, part)
    if dtype not in ("float32", "float64") or not 0.5 < abs(power) <= _MAX_FACTORS / 2 or power % 0.5:
        return part
    if power % 1:
        base, power = half_power(base, tree), 2 * power
    product = op("**", base, Const(int(abs(power))))
    return product if power > 0 else op("/", number(1, dtype), product)
