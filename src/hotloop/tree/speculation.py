"""Which expressions can be computed even where the program as written would skip them."""

from collections.abc import Container

from hotloop.tree.bounds import in_bounds
from hotloop.tree.expr import Expr, Load, Op, certain_loads, mentioned, subexpressions
from hotloop.tree.nodes import Assign, Body, If, Tree
from hotloop.tree.operators import OPERATORS
from hotloop.tree.types import is_integer, value_of
from hotloop.tree.walk import aborts, expressions, written


def sure_loads(body: Body) -> set[Load]:
    """The elements that every run of `body` touches, before any check that could end the program."""
    changing, found = written(body), set[Load]()
    for node in body:
        if isinstance(node, Assign | If):
            found |= {load for part in expressions(node) for load in certain_loads(part)}
        if aborts(node):
            break
    return {load for load in found if not any(mentioned(index) & changing for index in load.index)}


def is_harmless(tree: Tree, around: Body, expr: Expr, sure: Container[Load]) -> bool:
    """Whether it stays in bounds and cannot trap, in any iteration of the loops `around` it."""

    def is_valid(part: Expr) -> bool:
        if isinstance(part, Load):
            return part in sure or in_bounds(tree, around, part)
        if not (isinstance(part, Op) and OPERATORS[part.op].traps and is_integer(part, tree)):
            return True
        return (divisor := value_of(part.args[1])) is not None and bool(divisor > 0)

    return all(map(is_valid, subexpressions(expr)))
