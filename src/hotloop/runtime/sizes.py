"""Sizes and conditions on sizes, which are stored as text in DaCe's spelling."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from numpy.polynomial import polynomial

from hotloop.support.errors import HotloopError


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and abs(exponent) > 128:
        raise OverflowError("the power is too large")
    return Fraction(base) ** exponent


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("FloorDiv", "int_floor"), operator.floordiv),
    **dict.fromkeys(("Pow", "ipow"), _power),
    **dict.fromkeys(("LShift", "left_shift"), lambda a, b: a * _power(2, b)),
    **dict.fromkeys(("RShift", "right_shift"), lambda a, b: a // _power(2, b)),
    **dict.fromkeys(("Abs", "abs"), abs),
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": lambda a, b: Fraction(a) / Fraction(b),
    "Mod": operator.mod,
    "USub": operator.neg,
    "Not": operator.not_,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "And": lambda *terms: all(terms),
    "Or": lambda *terms: any(terms),
    "Min": min,
    "Max": max,
    "floor": math.floor,
    "ceiling": math.ceil,
    "int_ceil": lambda a, b: -(-a // b),
    "sqrt": math.sqrt,
    "IfExpr": lambda condition, a, b: a if condition else b,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
}


_MAX_DEGREE = 8


@functools.lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


@functools.lru_cache(maxsize=4096)
def symbols_in(text: str) -> frozenset[str]:
    nodes = list(ast.walk(_parsed(text)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in called)


def exact_value(text: str, values: Mapping[str, int]) -> Any:
    """An integer or a fraction. The text is never run as Python."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                if name not in values:
                    raise HotloopError(f"The symbol {name} has no value. Give one with --symbols {name}=N.")
                return values[name]
            case ast.BinOp(a, op, b):
                return apply(type(op).__name__, a, b)
            case ast.Compare(a, [comparison], [b]):
                return apply(type(comparison).__name__, a, b)
            case ast.UnaryOp(sign, a):
                return apply(type(sign).__name__, a)
            case ast.BoolOp(joint, terms):
                return apply(type(joint).__name__, *terms)
            case ast.IfExp(condition, a, b):
                return value(a if value(condition) else b)
            case ast.Call(ast.Name(name), terms):
                return apply(name, *terms)
        raise ValueError(f"{ast.unparse(node)} is no size")

    def apply(name: str, *terms: ast.AST) -> Any:
        if name not in _OPERATIONS:
            raise ValueError(f"{name} is not supported")
        return _OPERATIONS[name](*map(value, terms))

    try:
        return value(_parsed(text))
    except (ArithmeticError, ValueError, TypeError, SyntaxError) as error:
        raise HotloopError(f"The size {text} cannot be computed ({error}). Use other sizes.") from None


def evaluate(text: str, values: Mapping[str, int]) -> int:
    return int(text) if text.isdigit() else int(exact_value(text, values))


def root(text: str, actual: int, known: Mapping[str, int]) -> dict[str, int] | None:
    """The one value of the one unknown symbol at which a polynomial size is `actual`."""
    if len(unknown := symbols_in(text).difference(known)) != 1:
        return None
    (name,) = unknown
    if (degree := _degree(_parsed(text), name)) > _MAX_DEGREE:
        return None

    def excess(value: int) -> Any:
        return exact_value(text, {**known, name: value}) - actual

    if degree == 1:
        near = [-excess(0) // slope] if (slope := excess(1) - excess(0)) else []
    else:
        points = range(int(degree) + 1)
        fitted = polynomial.polyfit(points, [float(excess(n) + actual) for n in points], int(degree))
        near = [round(each.real) for each in polynomial.polyroots(polynomial.polysub(fitted, [actual]))]
    roots = {int(value) for value in near if not excess(int(value))}
    roots = {value for value in roots if value >= 0} or roots
    return {name: roots.pop()} if len(roots) == 1 else None


def _degree(node: ast.AST, name: str) -> float:
    """Infinite where it is no polynomial in `name`."""
    match node:
        case ast.Name(found):
            return found == name
        case ast.UnaryOp(ast.USub(), a):
            return _degree(a, name)
        case ast.BinOp(a, ast.Add() | ast.Sub(), b):
            return max(_degree(a, name), _degree(b, name))
        case ast.BinOp(a, ast.Mult(), b):
            return _degree(a, name) + _degree(b, name)
        case ast.BinOp(a, ast.Div(), b) if not _degree(b, name):
            return _degree(a, name)
        case ast.BinOp(a, ast.Pow(), ast.Constant(int(n))) | ast.Call(
            ast.Name("ipow"), [a, ast.Constant(int(n))]
        ):
            return _degree(a, name) * n if n else 0
    return math.inf if any(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node)) else 0
