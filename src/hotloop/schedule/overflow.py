"""A test of whether a matrix product has overflowed, for the actions that move a factor out of its sum."""

from hotloop.schedule.cursor import Cursor
from hotloop.tree.blocks import element_at, nest
from hotloop.tree.expr import Expr, Load, Name, op
from hotloop.tree.nodes import Array, Assign, Body, Operand
from hotloop.tree.types import number


def overflow_test(cursor: Cursor, label: str, result: Operand, dtype: str) -> tuple[Body, Expr]:
    """Statements, and the condition after them that an element of `result` is infinite or NaN."""
    total, zero = Load(cursor.declare(f"{label}_probe", Array(dtype, ()))), number(0, dtype)
    variables = [cursor.fresh(f"{label}_check") for _ in result.shape]
    term = op("*", zero, element_at(result.element, [*map(Name, variables)]))
    loops = nest(variables, result.shape, (Assign(total, op("+", total, term)),))
    return (Assign(total, zero), *loops), op("!=", total, zero)
