"""Expressions: the values, indices, bounds and conditions of the loop tree.

`operators` says what each operation means, and `types` gives the type of an expression.
"""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from operator import is_
from typing import TypeGuard

from hotloop.tree.dtypes import DTYPES
from hotloop.tree.operators import LAZY


@dataclass(frozen=True, slots=True)
class Const:
    """A bool, an int64, a float64 or a complex128. A constant of another type is a cast of one."""

    value: bool | int | float | complex

    # 1, 1.0 and True are equal in Python but have different types.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Const) or type(self.value) is not type(other.value):
            return False
        return self.value == other.value if type(self.value) is int else repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value if type(self.value) is int else repr(self.value))


@dataclass(frozen=True, slots=True)
class Name:
    """A symbol or a loop variable."""

    id: str


@dataclass(frozen=True, slots=True)
class Load:
    """One element of an array. A scalar has no index. An index may itself hold loads."""

    array: str
    index: tuple["Expr", ...] = ()


@dataclass(frozen=True, slots=True)
class Op:
    """An entry of `operators.OPERATORS`, applied. A cast has the name of its type, such as `float32`."""

    op: str
    args: tuple["Expr", ...]
    _hash: int = field(default=0, init=False, compare=False, repr=False)
    """Expressions are the keys of many tables, and hashing one would walk all of it."""

    def __hash__(self) -> int:
        if not self._hash:
            object.__setattr__(self, "_hash", hash((self.op, self.args)))
        return self._hash

    def __reduce__(self) -> tuple:
        """Another process hashes strings differently."""
        return Op, (self.op, self.args)


Expr = Const | Name | Load | Op

ZERO, ONE = Const(0), Const(1)
REMEMBERED = 2**15
"""The size of a cache whose keys are expressions."""

BINARY: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip
UNARY: dict[type, str] = {ast.USub: "neg", ast.Not: "not", ast.Invert: "~"}
_INFIX = frozenset(BINARY.values())
_PREFIX = {"neg": "-", "not": "not ", "~": "~"}


class UnsupportedError(Exception):
    """The tree has no way to say this; the caller keeps it as an opaque node."""


def op(name: str, *args: Expr) -> Op:
    return Op(name, args)


def cast(dtype: str, value: Expr) -> Expr:
    return value if isinstance(value, Op) and value.op == dtype else Op(dtype, (value,))


def is_cast(expr: Expr) -> TypeGuard[Op]:
    return isinstance(expr, Op) and expr.op in DTYPES


def uncast(expr: Expr) -> Expr:
    while is_cast(expr):
        expr = expr.args[0]
    return expr


def operands(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if isinstance(expr, Op) else expr.index if isinstance(expr, Load) else ()


def subexpressions(expr: Expr) -> Iterator[Expr]:
    stack = [expr]
    while stack:
        current = stack.pop()
        yield current
        if isinstance(current, Op):
            stack += current.args[::-1]
        elif isinstance(current, Load):
            stack += current.index[::-1]


def loads(expr: Expr) -> list[Load]:
    return list(_loads(expr))


@lru_cache(maxsize=REMEMBERED)
def _loads(expr: Expr) -> tuple[Load, ...]:
    return tuple(part for part in subexpressions(expr) if isinstance(part, Load))


def certain_loads(expr: Expr) -> Iterator[Load]:
    """The loads that no test inside the expression can rule out."""
    if isinstance(expr, Load):
        yield expr
    lazy = isinstance(expr, Op) and expr.op in LAZY
    for part in operands(expr)[: 1 if lazy else None]:
        yield from certain_loads(part)


def names(expr: Expr) -> set[str]:
    return set(name_uses(expr))


@lru_cache(maxsize=REMEMBERED)
def name_uses(expr: Expr) -> tuple[str, ...]:
    """A name as often as it occurs."""
    return tuple(part.id for part in subexpressions(expr) if isinstance(part, Name))


def mentioned(expr: Expr) -> set[str]:
    """The arrays, symbols and loop variables in an expression."""
    if isinstance(expr, Name):
        return {expr.id}
    return set(mentions(expr))


@lru_cache(maxsize=REMEMBERED)
def mentions(expr: Expr) -> tuple[str, ...]:
    """As `mentioned`, in the order of their first use."""
    parts = (part for part in subexpressions(expr) if isinstance(part, Name | Load))
    return tuple(dict.fromkeys(part.id if isinstance(part, Name) else part.array for part in parts))


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every subexpression, innermost first. What it leaves alone is shared."""
    if isinstance(expr, Op):
        args = [rewrite(arg, change) for arg in expr.args]
        expr = expr if all(map(is_, args, expr.args)) else Op(expr.op, tuple(args))
    elif isinstance(expr, Load) and expr.index:
        index = [rewrite(part, change) for part in expr.index]
        expr = expr if all(map(is_, index, expr.index)) else Load(expr.array, tuple(index))
    return change(expr)


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    return rewrite(expr, lambda part: values.get(part.id, part) if isinstance(part, Name) else part)


def show(expr: Expr, load: Callable[[Load], str] | None = None) -> str:
    """Python source for the expression. `load` chooses how loads are spelled."""
    match expr:
        case Const(float(value)) if not math.isfinite(value):
            return "nan" if math.isnan(value) else "inf" if value > 0 else "(-inf)"
        case Const(value):
            text = repr(value)
            return f"({text})" if text.startswith("-") else text
        case Name(name):
            return name
        case Load(array, index):
            if load:
                return load(expr)
            return f"{array}[{', '.join(bare(part) for part in index)}]" if index else array
    args = [show(arg, load) for arg in expr.args]
    if expr.op in _INFIX:
        return f"({f' {expr.op} '.join(args)})"
    if expr.op in _PREFIX:
        return f"({_PREFIX[expr.op]}{args[0]})"
    if expr.op == "if":
        return f"({args[1]} if {args[0]} else {args[2]})"
    return f"{expr.op}({', '.join(args)})"


def bare(expr: Expr) -> str:
    """`show` without the outermost parentheses."""
    text = show(expr)
    return text[1:-1] if text.startswith("(") else text


def parse(source: str | ast.expr) -> Expr:
    """The expression for Python source, still without types. Every bare identifier becomes a `Name`."""
    node = ast.parse(source.strip(), mode="eval").body if isinstance(source, str) else source
    match node:
        case ast.Constant(value=bool() | int() | float() | complex() as value):
            return Const(value)
        case ast.Name(id="INFINITY" | "inf"):
            return Const(math.inf)
        case ast.Name(id="NAN" | "nan"):
            return Const(math.nan)
        case ast.Name(id=name):
            return Name(name)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return parse(operand)
        case ast.UnaryOp(op=operator, operand=operand):
            inner = parse(operand)
            if (
                isinstance(operator, ast.USub)
                and isinstance(inner, Const)
                and type(inner.value) in (int, float)
            ):
                return Const(-inner.value)
            return op(UNARY[type(operator)], inner)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in BINARY:
            return op(BINARY[type(operator)], parse(left), parse(right))
        case ast.BoolOp(op=operator, values=values):
            return op(BINARY[type(operator)], *map(parse, values))
        case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in BINARY:
            return op(BINARY[type(operator)], parse(left), parse(right))
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return op("if", parse(test), parse(body), parse(orelse))
        case ast.Call(func=ast.Name() | ast.Attribute() as function, args=args, keywords=[]):
            return op(ast.unparse(function), *map(parse, args))
        # Structs, which only the lift sees: `.field(value)` and `{type field ...(values)`.
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            return op(
                " ".join([f"{{{name}", *(str(k.arg) for k in keywords)]), *(parse(k.value) for k in keywords)
            )
        case ast.Attribute(value=ast.Name() | ast.Subscript() as value, attr=field):
            return op(f".{field}", parse(value))
        case ast.Subscript(value=ast.Name(id=array), slice=index):
            return Load(array, tuple(map(parse, index.elts if isinstance(index, ast.Tuple) else [index])))
    raise UnsupportedError(f"expression {ast.unparse(node)}")
