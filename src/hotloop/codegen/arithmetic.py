"""Spells out the steps of reductions, whose order a schedule may have changed.

A fused multiply-add is allowed only there and in recurrences, and a minimum or maximum must not depend on
where a NaN comes.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import TypeGuard

import numpy as np

from hotloop.tree.dtypes import kind
from hotloop.tree.expr import (
    Const,
    Expr,
    Load,
    Op,
    loads,
    op,
    rewrite,
    subexpressions,
    uncast,
)
from hotloop.tree.influence import Influence, elements
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.reductions import accumulations, update_operator
from hotloop.tree.types import dtype_of, number, value_of
from hotloop.tree.walk import loops, transform, written


def spelled_out(tree: Tree) -> Tree:
    accumulating = {id(node): node for node in accumulations(tree)}
    ranking = _ranking(tree)
    keeps_nan = any(_forgets(tree, node) for key, node in accumulating.items() if key not in ranking)
    # A minimum or maximum may be what keeps an index in bounds when the data holds a NaN.
    indices = [index for load in elements(tree) for index in load.index] if keeps_nan else []
    addressing = Influence.of(tree, through_loops=False).behind(indices) if indices else set()

    def spell(node: Node) -> Body:
        if not isinstance(node, Assign):
            return (node,)
        dtype, value = tree.arrays[node.target.array].dtype, node.value
        if any(map(_is_root, subexpressions(value))):
            value = rewrite(value, lambda p: half_power(p.args[0], tree) if _is_root(p) else p)
        if (
            keeps_nan
            and id(node) not in ranking
            and (node.target.array not in addressing or _forgets(tree, node))
        ):
            value = _keeping_nan(tree, value)
        if dtype in ("float32", "float64") and id(node) in accumulating and not node.atomic:
            value = _fused(value, node.target)
        elif dtype in ("float32", "float64") and not node.atomic:
            value = _fused_recurrence(value, node.target)
        return (replace(node, value=value),)

    return replace(tree, body=transform(tree.body, spell))


def _is_root(expr: Expr) -> TypeGuard[Op]:
    """GCC vectorises this power as a plain square root."""
    if not (isinstance(expr, Op) and expr.op == "pow"):
        return False
    return isinstance(exponent := value_of(expr.args[1]), np.floating) and bool(exponent == 0.5)


def half_power(base: Expr, tree: Tree) -> Expr:
    """The powers of minus infinity and of -0.0 are positive, where their roots are NaN and -0.0."""
    dtype = dtype_of(base, tree)
    root = op("sqrt", op("+", base, number(0, dtype)))
    return op("if", op("==", base, number(-math.inf, dtype)), number(math.inf, dtype), root)


def _forgets(tree: Tree, node: Assign) -> bool:
    """DaCe's `max(a, b)` is `b` if either is NaN. So `max(x, total)` skips NaNs in any order, but
    `max(total, x)` forgets all that came before one. A program with that gives NaN instead, as NumPy does.
    """
    if "float" not in tree.arrays[node.target.array].dtype or update_operator(tree, node) not in (
        "min",
        "max",
    ):
        return False
    last = node.value
    while isinstance(last, Op):
        last = last.args[-1]
    return last != node.target


def _ranking(tree: Tree) -> set[int]:
    """The running minima and maxima that an index follows. No action reorders them."""
    found: set[int] = set()
    for loop in loops(tree.body):
        statements = [node for node in loop.body if isinstance(node, Assign)]
        indices = (node.value for node in statements if "int" in tree.arrays[node.target.array].dtype)
        tests = (
            p.args[0]
            for value in indices
            for p in subexpressions(value)
            if isinstance(p, Op) and p.op == "if"
        )
        running = {load for test in tests for load in loads(test) if load.array in written(loop.body)}
        for node in statements if running else ():
            extremes = (p for p in subexpressions(node.value) if isinstance(p, Op) and p.op in ("min", "max"))
            if any(uncast(part.args[0]) in running for part in extremes):
                found.add(id(node))
    return found


def _keeping_nan(tree: Tree, value: Expr) -> Expr:
    if not isinstance(value, Op):
        return value
    args = [_keeping_nan(tree, arg) for arg in value.args]
    if value.op not in ("min", "max") or kind(dtype_of(value, tree)) != "f":
        return Op(value.op, tuple(args))
    return reduce(lambda a, b: op(f"{value.op}imum", a, b), args)


def _fused(value: Expr, target: Load) -> Expr:
    if not (isinstance(value, Op) and value.op in ("+", "-")):
        return value
    total, term = value.args if target in loads(value.args[0]) else value.args[::-1]
    total = _fused(total, target)
    match term:
        case Op("*", (left, right)):
            pass
        case Op("**", (left, Const(2))):
            right = left
        case _:
            return op(value.op, total, term)
    return op("muladd", op("neg", left) if value.op == "-" else left, right, total)


def _fused_recurrence(value: Expr, target: Load) -> Expr:
    """In `x[k + 1] = x[k] * a + b`, each step waits for the last, and one operation ends before two do."""
    if not (isinstance(value, Op) and value.op == "+"):
        return value
    for term, rest in (value.args, value.args[::-1]):
        factors = term.args if isinstance(term, Op) and term.op == "*" else ()
        if any(isinstance(each, Load) and each.array == target.array and each != target for each in factors):
            return op("muladd", *factors, rest)
    return value
