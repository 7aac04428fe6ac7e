"""Keeps the sign of a zero in a sum that BLAS computes, which starts from 0.0.

A sum is -0.0 only if its first value and all of its terms are. So only an element that holds -0.0 needs a
look at its terms, and the first other term ends that.
"""

from hotloop.schedule.cursor import Cursor
from hotloop.tree.dtypes import component, kind
from hotloop.tree.expr import ONE, Expr, Load, op, substitute
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, While
from hotloop.tree.types import number


def settle_sign(cursor: Cursor, label: str, element: Load, term: Expr, loop: Loop) -> Body:
    """Statements that turn a -0.0 in `element` into 0.0, unless `term` is -0.0 all along `loop`."""
    dtype = cursor.tree.arrays[element.array].dtype
    step = Load(cursor.declare(f"{label}_step", Array("int64", ())))
    value = Load(cursor.declare(f"{label}_term", Array(dtype, ())))
    zero = number(0, component(dtype))

    def parts(number: Expr) -> list[Expr]:
        return [op("real", number), op("imag", number)] if kind(dtype) == "c" else [number]

    tests = [op("and", op("==", part, zero), op("signbit", part)) for part in parts(element)]
    is_open = op("or", *tests) if tests[1:] else tests[0]
    zeros = [op("if", op("==", part, zero), part, zero) for part in parts(value)]
    look = (
        Assign(value, substitute(term, {loop.var: step})),
        Assign(element, op("+", element, op("complex", *zeros) if zeros[1:] else zeros[0])),
        Assign(step, op("+", step, ONE)),
    )
    search = While(op("and", op("<", step, loop.stop), is_open), look)
    return (If(is_open, (Assign(step, loop.start), search)),)
