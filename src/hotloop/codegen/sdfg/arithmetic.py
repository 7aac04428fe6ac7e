"""Spells out the steps of reductions, whose order a schedule may have changed.

A fused multiply-add is allowed only there and in recurrences, and a minimum or maximum must not depend on
where a NaN comes.
"""

from dataclasses import replace
from functools import reduce

from hotloop.tree.expr import Const, Expr, Load, Op, cast, loads, op, operands, rewrite, subexpressions
from hotloop.tree.influence import Influence, elements
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.reductions import accumulations, update_operator
from hotloop.tree.types import converted, dtype_of, is_integer
from hotloop.tree.walk import loops, transform, written


def spelled_out(tree: Tree) -> Tree:
    accumulating = {id(node): node for node in accumulations(tree)}
    ranking = _ranking(tree)
    keeps_nan = any(_forgets(tree, node) for key, node in accumulating.items() if key not in ranking)
    # A minimum or maximum may be what keeps an index in bounds when the data holds a NaN.
    indices = [index for load in elements(tree) for index in load.index] if keeps_nan else []
    addressing = Influence.of(tree, through_loops=False).behind(indices) if indices else set()

    def inlined(part: Expr) -> Expr:
        """The prelude cannot overload `abs`."""
        is_abs = isinstance(part, Op) and part.op == "abs" and not is_integer(part.args[0], tree)
        return op("hotloop_abs", *operands(part)) if is_abs else part

    def spell(node: Node) -> Body:
        if not isinstance(node, Assign):
            return (node,)
        dtype, value = tree.arrays[node.target.array].dtype, node.value
        if (
            dtype.startswith("complex")
            and not node.atomic
            and dtype_of(value, tree) in ("float32", "float64")
        ):
            value = cast(dtype, value)  # g++ inlines the cast, and not the assignment of a real number.
        if (
            keeps_nan
            and id(node) not in ranking
            and (node.target.array not in addressing or _forgets(tree, node))
        ):
            value = _keeping_nan(tree, value)
        if dtype in ("float32", "float64") and id(node) in accumulating and not node.atomic:
            value = _fused(tree, value, node.target, dtype)
        elif dtype in ("float32", "float64") and not node.atomic:
            value = _fused_recurrence(tree, value, node.target, dtype)
        return (replace(node, value=rewrite(value, inlined)),)

    return replace(tree, body=transform(tree.body, spell))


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
    """The running minima and maxima that an index follows, as in `np.argmax`. No action reorders them."""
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
            if any(part.args[0] in running for part in extremes):
                found.add(id(node))
    return found


def _keeping_nan(tree: Tree, value: Expr) -> Expr:
    if not isinstance(value, Op):
        return value
    args = [_keeping_nan(tree, arg) for arg in value.args]
    if value.op not in ("min", "max") or is_integer(value, tree):
        return Op(value.op, tuple(args))
    return reduce(lambda a, b: op(f"hotloop_{value.op}", a, b), args)


def _fused(tree: Tree, value: Expr, target: Load, dtype: str) -> Expr:
    if not isinstance(value, Op) or dtype_of(value, tree) != dtype:
        return value
    if value.op == f"dace.{dtype}" and dtype_of(value.args[0], tree) == dtype:
        return _fused(tree, value.args[0], target, dtype)
    if value.op not in ("+", "-"):
        return value
    total, term = value.args if target in loads(value.args[0]) else value.args[::-1]
    total = _fused(tree, total, target, dtype)
    if isinstance(term, Op) and term.op == f"dace.{dtype}" and dtype_of(term.args[0], tree) == dtype:
        term = term.args[0]
    if isinstance(term, Op) and term.op == "**" and term.args[1] == Const(2):
        term = op("*", term.args[0], term.args[0])
    if not (isinstance(term, Op) and term.op == "*" and dtype_of(term, tree) == dtype):
        return op(value.op, total, term)
    left, right = (converted(factor, dtype, tree) for factor in term.args)
    return cast(dtype, op("hotloop_fma", op("neg", left) if value.op == "-" else left, right, total))


def _fused_recurrence(tree: Tree, value: Expr, target: Load, dtype: str) -> Expr:
    """In `x[k + 1] = x[k] * a + b`, each step waits for the last, and one operation ends before two do."""
    if not (isinstance(value, Op) and value.op == "+" and dtype_of(value, tree) == dtype):
        return value
    for term, rest in (value.args, value.args[::-1]):
        factors = (
            term.args if isinstance(term, Op) and term.op == "*" and dtype_of(term, tree) == dtype else ()
        )
        if any(isinstance(each, Load) and each.array == target.array and each != target for each in factors):
            return cast(
                dtype, op("hotloop_fma", *(converted(each, dtype, tree) for each in (*factors, rest)))
            )
    return value
