"""Arithmetic on the int64 expressions that serve as indices, bounds and extents."""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from hotloop.tree.dtypes import DTYPES, itemsize, kind
from hotloop.tree.expr import (
    ONE,
    REMEMBERED,
    ZERO,
    Const,
    Expr,
    Load,
    Name,
    Op,
    mentions,
    names,
    op,
    rewrite,
    show,
    subexpressions,
)
from hotloop.tree.operators import OPERATORS

SYMBOLIC = frozenset(("+", "-", "*", "/", "%", "**", "neg", "min", "max", "mod", "ceil_div"))
"""The operators that an array's shape can hold."""

Terms = dict[Expr, int]
"""A sum of coefficient times atom. The constant term is the coefficient of `ONE`."""


def is_size(expr: Expr) -> bool:
    """Whether an array's shape can hold the expression, which must not read data."""
    return not any(
        isinstance(part, Load) or (isinstance(part, Op) and part.op not in SYMBOLIC)
        for part in subexpressions(expr)
    )


def terms(expr: Expr) -> Terms:
    """Whatever is not a sum or a multiple stays whole, as an atom."""
    return _terms(expr).copy()


@lru_cache(maxsize=REMEMBERED)
def _terms(expr: Expr) -> Terms:
    match expr:
        case Const(int(value)):
            return {ONE: int(value)} if value else {}
        case Op("neg", (inner,)):
            return _scaled(terms(inner), -1)
        case Op("+" | "-", (left, right)):
            result = terms(left)
            for atom, coefficient in _scaled(terms(right), 1 if expr.op == "+" else -1).items():
                result[atom] = result.get(atom, 0) + coefficient
            return {atom: coefficient for atom, coefficient in result.items() if coefficient}
        case Op("*", (left, right)):
            a, b = terms(left), terms(right)
            if set(a) <= {ONE}:
                return _scaled(b, a.get(ONE, 0))
            if set(b) <= {ONE}:
                return _scaled(a, b.get(ONE, 0))
            return {op("*", *sorted((from_terms(a), from_terms(b)), key=show)): 1}
        case Op("/" | "//" | "%" | "min" | "max", args):
            whole = Op(expr.op, tuple(map(simplify, args)))
            if (known := evaluate(whole, {})) is not None:
                return terms(Const(known))
            if expr.op in ("/", "//") and whole.args[1] == ONE:
                return terms(whole.args[0])
            return {whole: 1}
    return {expr: 1}


def _scaled(summands: Terms, factor: int) -> Terms:
    return {atom: coefficient * factor for atom, coefficient in summands.items()} if factor else {}


def from_terms(summands: Terms) -> Expr:
    result: Expr | None = None
    for atom, factor in sorted(summands.items(), key=lambda t: (t[1] < 0, t[0] == ONE, show(t[0]))):
        size = factor if result is None else abs(factor)
        part = Const(size) if atom == ONE else atom if size == 1 else op("*", Const(size), atom)
        result = part if result is None else op("+" if factor > 0 else "-", result, part)
    return ZERO if result is None else result


@lru_cache(maxsize=REMEMBERED)
def simplify(expr: Expr) -> Expr:
    """A canonical form, so that equal affine expressions compare equal."""
    return expr if isinstance(expr, Name) else from_terms(terms(expr))


def bound(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """`expr` with other values for some names, and its indices in canonical form."""

    def part(old: Expr) -> Expr:
        return values.get(old.id, old) if isinstance(old, Name) else with_simple_index(old)

    return rewrite(expr, part)


def with_simple_index(expr: Expr) -> Expr:
    if isinstance(expr, Load) and (index := tuple(map(simplify, expr.index))) != expr.index:
        return Load(expr.array, index)
    return expr


def _expr(value: Expr | int) -> Expr:
    return Const(value) if isinstance(value, int) else value


def add(left: Expr | int, right: Expr | int) -> Expr:
    return simplify(op("+", _expr(left), _expr(right)))


def sub(left: Expr | int, right: Expr | int) -> Expr:
    return simplify(op("-", _expr(left), _expr(right)))


def mul(left: Expr | int, right: Expr | int) -> Expr:
    return simplify(op("*", _expr(left), _expr(right)))


def constant(expr: Expr) -> int | None:
    summands = terms(expr)
    return summands.get(ONE, 0) if set(summands) <= {ONE} else None


def may_trap(expr: Expr) -> bool:
    """Whether some values of its names end the process, as a divisor of zero does."""
    parts = (part for part in subexpressions(expr) if isinstance(part, Op) and OPERATORS[part.op].traps)
    return not all(_is_positive(part.args[1]) for part in parts)


def _is_positive(expr: Expr) -> bool:
    if isinstance(expr, Op) and expr.op == "max":
        return any(map(_is_positive, expr.args))
    return (constant(expr) or 0) > 0


def coefficient(expr: Expr, variable: str) -> int | None:
    """How far `expr` moves when `variable` grows by one; None where that is not constant."""
    summands = terms(expr)
    factor = summands.pop(Name(variable), 0)
    return None if any(variable in names(atom) for atom in summands) else factor


def _truncating_division(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _wrapped(dtype: str, value: int) -> int:
    count = 256 ** itemsize(dtype)
    lowest = -count // 2 if kind(dtype) == "i" else 0
    return (value - lowest) % count + lowest


_INTEGER_OPS: dict[str, Callable[..., int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg, "min": min, "max": max,
    "/": _truncating_division, "%": lambda a, b: a - b * _truncating_division(a, b),
    "//": operator.floordiv, "mod": operator.mod,
    "ceil_div": lambda a, b: _truncating_division(a + b - 1, b),
    "**": lambda a, b: int(a**b), "<<": operator.lshift, ">>": operator.rshift, "abs": abs,
    **{dtype: partial(_wrapped, dtype) for dtype in DTYPES if kind(dtype) in "iu"},
}  # fmt: skip


def evaluate(expr: Expr, values: Mapping[str, int]) -> int | None:
    """The value of an integer expression; None where it depends on data or on a name without a value."""
    if isinstance(expr, Name):
        return values.get(expr.id)
    if isinstance(expr, Const):
        return expr.value if isinstance(expr.value, int) else None
    if isinstance(expr, Load):
        return None if expr.index else values.get(expr.array)
    return _evaluated(expr, *map(values.get, mentions(expr)))


@lru_cache(maxsize=REMEMBERED, typed=True)
def _evaluated(expr: Op, *given: int | None) -> int | None:
    values = {name: value for name, value in zip(mentions(expr), given, strict=True) if value is not None}
    known = [evaluate(arg, values) for arg in expr.args] if expr.op in _INTEGER_OPS else [None]
    try:
        return None if None in known else _INTEGER_OPS[expr.op](*known)
    except (ZeroDivisionError, ValueError):
        return None
