"""Python's operators, on whatever they are given."""

import ast
import inspect
import operator
from typing import Any, NamedTuple

import numpy as np

from hotloop.importers.python.arithmetic import on_mixed_numbers, on_python_numbers, on_sizes
from hotloop.importers.python.arrays import at
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.products import matmul
from hotloop.importers.python.scalars import derived, known, nonzero
from hotloop.importers.python.sizes import product
from hotloop.importers.python.ufuncs import apply, exponent, is_python_on_some_path
from hotloop.importers.python.values import (
    Outside,
    Scalar,
    Steps,
    Unsupported,
    View,
    describe,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.expr import ONE, ZERO, Expr
from hotloop.tree.types import value_of


class Operator(NamedTuple):
    form: str
    function: Any
    ufunc: np.ufunc


OPERATORS: dict[type | str, Operator] = {
    ast.Add: Operator("{} + {}", operator.add, np.add),
    ast.Sub: Operator("{} - {}", operator.sub, np.subtract),
    ast.Mult: Operator("{} * {}", operator.mul, np.multiply),
    ast.Div: Operator("{} / {}", operator.truediv, np.divide),
    ast.FloorDiv: Operator("{} // {}", operator.floordiv, np.floor_divide),
    ast.Mod: Operator("{} % {}", operator.mod, np.remainder),
    ast.Pow: Operator("{} ** {}", operator.pow, np.power),
    ast.LShift: Operator("{} << {}", operator.lshift, np.left_shift),
    ast.RShift: Operator("{} >> {}", operator.rshift, np.right_shift),
    ast.BitAnd: Operator("{} & {}", operator.and_, np.bitwise_and),
    ast.BitOr: Operator("{} | {}", operator.or_, np.bitwise_or),
    ast.BitXor: Operator("{} ^ {}", operator.xor, np.bitwise_xor),
    ast.MatMult: Operator("{} @ {}", operator.matmul, np.matmul),
    ast.Lt: Operator("{} < {}", operator.lt, np.less),
    ast.LtE: Operator("{} <= {}", operator.le, np.less_equal),
    ast.Gt: Operator("{} > {}", operator.gt, np.greater),
    ast.GtE: Operator("{} >= {}", operator.ge, np.greater_equal),
    ast.Eq: Operator("{} == {}", operator.eq, np.equal),
    ast.NotEq: Operator("{} != {}", operator.ne, np.not_equal),
    ast.USub: Operator("-{}", operator.neg, np.negative),
    ast.UAdd: Operator("+{}", operator.pos, np.positive),
    ast.Invert: Operator("~{}", operator.invert, np.invert),
    "abs": Operator("abs({})", abs, np.absolute),
}


def operate(
    b: Builder, kind: type | str, *operands: Any, out: View | None = None, is_count: bool = False
) -> Any:
    form, function, ufunc = OPERATORS[kind]
    values = list(operands)
    if kind is ast.Pow and isinstance(values[0], View):
        values[1] = exponent(b, values[1])
        if type(values[1]) is int and values[1] == 2:
            return apply(b, np.square, values[0], out=out)
    if kind is ast.MatMult:
        return matmul(b, values[0], values[1], out)
    if any(isinstance(each, View) for each in values):
        return apply(b, ufunc, *values, out=out)
    if not all(map(is_number, values)):
        return _on_sequences(b, kind, values)
    if is_known(values):
        try:
            with np.errstate(all="ignore"):
                return function(*values)
        except (ArithmeticError, TypeError, ValueError) as error:
            b.raises(type(error).__name__)
    found = on_sizes(b, ufunc.__name__, values)
    found = derived(b, form, *values) if found is None else found
    if found is not None:
        return found
    if is_python_on_some_path(b, ufunc, [type_of(each) for each in values]):
        return on_mixed_numbers(b, ufunc, values, is_count)
    if all(type_of(each).weak for each in values):
        return on_python_numbers(b, ufunc.__name__, values, is_count)
    return apply(b, ufunc, *values)


def _on_sequences(b: Builder, kind: type | str, values: list[Any]) -> Any:
    function = OPERATORS[kind].function
    sequences = [each for each in values if isinstance(each, tuple | list)]
    if kind is ast.Add and len(sequences) == 2:
        return function(*values)
    if kind is ast.Mult and len(sequences) == 1 and type_of(values[values[0] is sequences[0]]).weak:
        return function(*(each if each is sequences[0] else known(b, each) for each in values))
    if kind in (ast.Eq, ast.NotEq) and not is_known(values):
        if len(sequences) == 2:
            first, second = values
            is_same = isinstance(first, tuple) == isinstance(second, tuple) and len(first) == len(second)
            return (is_same and all(_equal(b, *pair) for pair in zip(first, second, strict=True))) == (
                kind is ast.Eq
            )
        if any(each is None or isinstance(each, str) for each in values) and any(map(is_number, values)):
            return kind is ast.NotEq
    if is_known(values) and not isinstance(result := function(*values), np.ndarray):
        return result
    if (
        sequences
        and any(is_number(each) and not type_of(each).weak for each in values)
        and kind is not ast.Mult
    ):
        return apply(b, OPERATORS[kind].ufunc, *values)
    raise Unsupported(f"`{OPERATORS[kind].form.format('a', 'b')}` of {' and '.join(map(describe, values))}")


def _equal(b: Builder, first: Any, second: Any) -> bool:
    if not isinstance(found := truth(b, operate(b, ast.Eq, first, second)), bool):
        raise Unsupported("sequences that depend on the data are compared")
    return found


def truth(b: Builder, value: Any) -> bool | Expr:
    if isinstance(value, View):
        if not b.sizes.same(product(value.shape), ONE):
            raise Unsupported("the truth of an array is ambiguous")
        return b.snapshot(nonzero(b, at(b, value, [ZERO] * value.ndim)))
    if isinstance(value, Scalar) and value.source:
        return b.entry.decide(value.source)
    if isinstance(value, Scalar | Steps):
        test = nonzero(b, value.expr if isinstance(value, Scalar) else value.count)
        if (found := value_of(test)) is not None:
            return bool(found)
        is_size = isinstance(value, Steps) or value.dtype == "int64"
        return bool(b.sizes.decide(test)) if is_size and b.sizes.is_fixed(test) else test
    if isinstance(value, Outside) and (type(value.value) in (list, dict) or inspect.isfunction(value.value)):
        return b.entry.decide(value.source)
    return bool(value)
