"""How much work a loop is at the sizes of a call, as an expression that the kernel can test."""

from collections.abc import Set

from hotloop.tree.affine import add, may_trap, sub
from hotloop.tree.expr import Const, Expr, loads, mentioned, op, substitute
from hotloop.tree.nodes import Assign, Call, Loop, Node, While
from hotloop.tree.routines import Vectors
from hotloop.tree.sizes import statement_cost
from hotloop.tree.walk import children

_UNKNOWN = 100.0
"""Stands for a trip count that only the loop itself finds out."""


def operations(node: Node, visible: Set[str], middles: dict[str, Expr] | None = None) -> Expr:
    """A float64 that reads only what is `visible`. Inner loops count at the middle of the outer ones."""
    middles = middles or {}
    if isinstance(node, Call) and isinstance(node.routine, Vectors):
        return Const(float(node.routine.operations))
    if isinstance(node, Assign | Call):
        return Const(
            float(statement_cost(node.value))
            if isinstance(node, Assign)
            else _UNKNOWN**2 * bool(node.operands)
        )
    count: Expr = Const(_UNKNOWN if isinstance(node, Loop | While) else 1.0)
    if isinstance(node, Loop):
        start, length = (substitute(each, middles) for each in (node.start, sub(node.stop, node.start)))
        middles = middles | {node.var: add(start, op("/", length, Const(2)))}
        if mentioned(length) <= visible and not loads(length) and not may_trap(length):
            count = op("max", op("/", op("float64", length), Const(float(node.step))), Const(0.0))
    parts = [operations(child, visible, middles) for child in children(node)]
    fixed = sum((part.value for part in parts if isinstance(part, Const)), 0.0)
    total: Expr = Const(fixed)
    for part in (each for each in parts if not isinstance(each, Const)):
        total = op("+", total, part)
    if isinstance(count, Const) and isinstance(total, Const):
        return Const(count.value * total.value)
    return op("*", count, total)
