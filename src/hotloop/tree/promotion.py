"""Makes the conversions explicit that C and C++ apply silently. Importers end with this pass.

Arithmetic on sizes alone, which cannot overflow in a program that works, stays in 64 bits. That keeps indices
affine whatever type their symbols have.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from hotloop.tree.affine import SYMBOLIC, simplify, terms
from hotloop.tree.dtypes import DTYPES, complex_of, component, itemsize, kind
from hotloop.tree.expr import (
    Const,
    Expr,
    Load,
    Name,
    Op,
    UnsupportedError,
    loads,
    mentioned,
    op,
    subexpressions,
)
from hotloop.tree.nodes import Assign, Body, Call, Let, Loop, Node, Tree
from hotloop.tree.operators import COMPARISONS, FUNCTIONS, MIXED, OPERATORS
from hotloop.tree.types import Declarations, converted, dtype_of, number, read_as, truth
from hotloop.tree.walk import accesses, transform, walk

_LINEAR = frozenset(("+", "-", "*", "neg", "min", "max"))
_ON_SIZES = SYMBOLIC | {"//"}
_UNPROMOTED = frozenset(("if", "min", "max", "sign", "heaviside", "gcd", "lcm", "**"))
"""C++ keeps the type of these where all operands have the same."""
_SMALL_FACTOR = 1024


class Typed(NamedTuple):
    expr: Expr
    ctype: str
    """Its type in C++. In the tree it has that type too, or int64 if it is a size."""


def common_type(*dtypes: str) -> str:
    """The usual arithmetic conversions."""
    return reduce(_usual, dtypes, "int32")


def _usual(a: str, b: str) -> str:
    if "c" in (kind(a), kind(b)):
        return complex_of(_usual(component(a), component(b)))
    if {kind(a), kind(b)} & {"f", "V"}:
        return "float64" if "float64" in (a, b) else "float32"
    return max(a, b, "int32", key=lambda dtype: (itemsize(dtype), kind(dtype) == "u"))


def _data_symbols(tree: Tree) -> set[str]:
    """The symbols that hold values from arrays, and so may overflow. A term of an index cannot."""
    nodes = [node for node, _ in walk(tree.body)]
    lets = [node for node in nodes if isinstance(node, Let)]
    data = {let.name for let in lets if loads(let.value)}
    if not data:
        return data
    places = [index for node in nodes for load, _ in accesses(node) for index in load.index]
    places += [bound for node in nodes if isinstance(node, Loop) for bound in (node.start, node.stop)]
    places += [size for array in tree.arrays.values() for size in array.shape]
    places += [
        size for node in nodes if isinstance(node, Call) for each in node.operands for size in each.shape
    ]
    bounded: set[str] = set()
    while found := {atom.id for each in places for atom in terms(each) if isinstance(atom, Name)} - bounded:
        bounded |= found
        places = [let.value for let in lets if let.name in found]
    while found := {let.name for let in lets if mentioned(let.value) & data} - data:
        data |= found
    return data - bounded


def promoted(name: str, args: Sequence[Expr], tables: Declarations) -> Expr:
    """An operation on typed operands that may differ in their types."""
    return Promotion(tables).apply(name, [Typed(arg, dtype_of(arg, tables)) for arg in args]).expr


class Promotion:
    """Raises UnsupportedError for an operator that is not in the table, or does not take these types."""

    def __init__(self, tables: Declarations, narrow: Collection[str] = ()) -> None:
        """The loop variables in `narrow` have 32 bits in the source."""
        self.tables, self._narrow = tables, narrow
        self._data: set[str] = set()

    def tree(self, tree: Tree) -> Tree:
        self._data = _data_symbols(tree)
        arrays = {
            name: replace(a, shape=self.indices(a.shape), strides=a.strides and self.indices(a.strides))
            for name, a in tree.arrays.items()
        }
        return replace(tree, arrays=arrays, body=self.body(tree.body))

    def body(self, body: Body) -> Body:
        return transform(body, lambda node: (self._statement(node),))

    def _statement(self, node: Node) -> Node:
        match node:
            case Assign():
                value = self.stored(node.value, self.tables.arrays[node.target.array].dtype)
                return replace(node, target=self.element(node.target), value=value)
            case Let():
                dtype = self.tables.symbols[node.name]
                is_size = dtype in ("int32", "int64") and self._is_size(node.value)
                value = self.index(node.value) if is_size else self.stored(node.value, dtype)
                return replace(node, value=converted(value, read_as(dtype), self.tables))
            case Loop():
                return replace(node, start=self.index(node.start), stop=self.index(node.stop))
            case Call():
                operands = tuple(
                    replace(o, element=self.element(o.element), shape=self.indices(o.shape))
                    for o in node.operands
                )
                symbols = tuple(
                    (name, self.index(value) if self._is_size(value) else self.value(value).expr)
                    for name, value in node.symbols
                )
                return replace(node, operands=operands, symbols=symbols)
        return replace(node, condition=self.condition(node.condition))

    def stored(self, expr: Expr, dtype: str) -> Expr:
        return converted(self.value(expr).expr, dtype, self.tables)

    def condition(self, expr: Expr) -> Expr:
        if isinstance(expr, Op) and expr.op in ("and", "or", "not"):
            return Op(expr.op, tuple(map(self.condition, expr.args)))
        if isinstance(expr, Op) and expr.op in COMPARISONS and all(map(self._is_size, expr.args)):
            return Op(expr.op, tuple(map(self._widened, expr.args)))
        return truth(self.value(expr).expr, self.tables)

    def _is_size(self, expr: Expr) -> bool:
        return all(
            part.op in _ON_SIZES
            if isinstance(part, Op)
            else not isinstance(part, Load)
            and not mentioned(part) & self._data
            and kind(self.value(part).ctype) == "i"
            for part in subexpressions(expr)
        )

    def element(self, load: Load) -> Load:
        return Load(load.array, self.indices(load.index))

    def indices(self, parts: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(map(self.index, parts))

    def index(self, expr: Expr) -> Expr:
        return simplify(self._widened(expr))

    def _widened(self, expr: Expr) -> Expr:
        if isinstance(expr, Const) and type(expr.value) is int and abs(expr.value) < 2**63:
            return expr
        if isinstance(expr, Op) and expr.op in _ON_SIZES:
            found, has_data = loads(expr), not self._data.isdisjoint(mentioned(expr))
            if found or has_data:
                # A hash of data may rely on wrapping around.
                is_plain = expr.op in _LINEAR or not (has_data or any(load.index for load in found))
                is_plain = is_plain and kind(self.value(expr).ctype) == "i"
            else:
                is_plain = all(kind(self.size_type(arg)) in "iu" for arg in expr.args)
            if is_plain:
                return Op(expr.op, tuple(map(self._widened, expr.args)))
        return self.stored(expr, "int64")

    def size_type(self, expr: Expr) -> str:
        """The type in a bound or an index. A power of integers is one there, although C++ gives a float."""
        if isinstance(expr, Op) and expr.op in _ON_SIZES:
            return common_type(*map(self.size_type, expr.args))
        return self.value(expr).ctype

    def value(self, expr: Expr) -> Typed:
        match expr:
            case Const():
                return self.constant(expr)
            case Name(name):
                ctype = self.tables.symbols.get(name, "int32" if name in self._narrow else "int64")
                is_cast = ctype == "uint64" or (name in self._data and ctype != read_as(ctype))
                return Typed(op(ctype, expr) if is_cast else expr, ctype)
            case Load(array):
                return Typed(self.element(expr), self.tables.arrays[array].dtype)
        return self.apply(expr.op, [self.value(arg) for arg in expr.args])

    def constant(self, expr: Const) -> Typed:
        if type(expr.value) is not int:
            return Typed(expr, dtype_of(expr, self.tables))
        if not -(2**63) <= expr.value < 2**64:
            raise UnsupportedError(f"constant {expr.value}")
        if expr.value >= 2**63:
            return Typed(number(expr.value, "uint64"), "uint64")
        return Typed(expr, "int32" if abs(expr.value) < 2**31 else "int64")

    def cast(self, value: Typed, dtype: str) -> Typed:
        return Typed(converted(value.expr, dtype, self.tables), dtype)

    def apply(self, name: str, args: Sequence[Typed]) -> Typed:
        roles = OPERATORS[name].roles(len(args)) if name in OPERATORS else None
        if roles is None:
            raise UnsupportedError(f"function {name}")
        if name in DTYPES:
            return self.cast(args[0], name)
        if name in ("and", "or", "not"):
            return Typed(Op(name, tuple(truth(arg.expr, self.tables) for arg in args)), "bool")
        if name == "**" and kind(args[1].ctype) not in "biu":
            return self.apply("pow", args)
        main = [arg for arg, role in zip(args, roles, strict=True) if role == "T"]
        ctype = self._operand_type(name, main)
        if kind(ctype) not in OPERATORS[name].kinds:
            raise UnsupportedError(f"{name} of a {ctype}")
        dtype = "int64" if ctype == "int32" and self._stays_wide(name, main) else ctype

        def operand(arg: Typed, role: str) -> Expr:
            if role == "b":
                return truth(arg.expr, self.tables)
            own = component(dtype) if name in MIXED and kind(arg.ctype) != "c" else dtype
            return converted(arg.expr, own if role == "T" else "int64", self.tables)

        result = Op(name, tuple(map(operand, args, roles)))
        is_same = OPERATORS[name].result == "same" or (dtype != ctype and name == "abs")
        return Typed(result, ctype if is_same else dtype_of(result, self.tables))

    @staticmethod
    def _operand_type(name: str, args: Sequence[Typed]) -> str:
        ctypes = [arg.ctype for arg in (args[:1] if name in ("<<", ">>") else args)]
        if name in _UNPROMOTED and len(set(ctypes)) == 1 and kind(ctypes[0]) in OPERATORS[name].kinds:
            return "float32" if ctypes[0] == "float16" and name != "if" else ctypes[0]
        if name in FUNCTIONS or ("i" not in OPERATORS[name].kinds and "f" in OPERATORS[name].kinds):
            ctypes = ["float64" if kind(each) in "biu" else each for each in ctypes]
        return common_type(*ctypes)

    def _stays_wide(self, name: str, args: Sequence[Typed]) -> bool:
        are_wide = [dtype_of(arg.expr, self.tables) == "int64" for arg in args]
        if name in COMPARISONS:
            # Dependence analysis reads comparisons of int64 only.
            return any(are_wide) and not any(load.index for arg in args for load in loads(arg.expr))
        if not all(are_wide):
            return False
        small = (isinstance(a.expr, Const) and abs(a.expr.value) <= _SMALL_FACTOR for a in args)
        return any(small) if name == "*" else name not in ("<<", "**")
