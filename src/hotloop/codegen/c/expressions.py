"""Expressions as C, with the meaning that `tree.operators` gives them."""

from collections.abc import Container
from typing import NamedTuple

from hotloop.codegen.c import helpers as library
from hotloop.codegen.c.helpers import Helpers
from hotloop.codegen.c.names import Names
from hotloop.codegen.constants import TYPES, literal
from hotloop.codegen.gcc_workarounds import fused_operands, held_products
from hotloop.tree.blocks import offset
from hotloop.tree.dtypes import component, kind
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, is_cast, loads, subexpressions
from hotloop.tree.nodes import Tree
from hotloop.tree.operators import FUNCTIONS
from hotloop.tree.reductions import accumulations
from hotloop.tree.types import dtype_of, value_of
from hotloop.tree.walk import storage, written

_ATOM, _UNARY, _SUM, _CHOICE = 9, 8, 6, 0
# C's bitwise operators bind in surprising ways, so their operands always get parentheses.
_BINARY = {
    "*": 7, "/": 7, "%": 7, "+": _SUM, "-": _SUM, "<": 4, "<=": 4, ">": 4, ">=": 4, "==": 4, "!=": 4,
    "<<": 1, ">>": 1, "&": 1, "|": 1, "^": 1, "and": 1, "or": 1,
}  # fmt: skip
_SIGNS = {"and": "&&", "or": "||", "neg": "-", "not": "!", "~": "~", "conj": "~"}
_SIGNS |= {"real": "__real__ ", "imag": "__imag__ "}
_WRAPPING = ("+", "-", "*", "neg", "<<")
_SMALL_FACTOR = 1024


class Code(NamedTuple):
    text: str
    binding: int = _ATOM

    def at(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _cast(ctype: str, code: Code) -> Code:
    return Code(f"({ctype}){code.at(_UNARY)}", _UNARY)


def _call(name: str, args: list[Code]) -> Code:
    return Code(f"{name}({', '.join(arg.text for arg in args)})")


def _operation(operator: str, args: list[Code]) -> Code:
    if operator not in _BINARY:
        return Code(_SIGNS[operator] + args[0].at(_ATOM), _UNARY)
    binding = _BINARY[operator]
    first = binding if binding >= _SUM else binding + 1 if binding > 1 or operator.isalpha() else _UNARY
    parts = [args[0].at(first), *(arg.at(max(first, binding + 1)) for arg in args[1:])]
    return Code(f" {_SIGNS.get(operator, operator)} ".join(parts), binding)


class Expressions:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.names = tree, Names(tree)
        self.helpers: Helpers = {}
        self.pointers: Container[str] = ()
        """The scalars that this function reaches through a pointer."""
        self.known: dict[Expr, str] = {}
        """What a local variable holds."""
        self._changing, self._products = written(tree.body), held_products(tree)
        # GCC 12.2 loses terms of signed totals that it vectorises through casts to unsigned. Nothing in their
        # loop looks at them, so an overflow just wraps around.
        self._totals = {
            part
            for node in accumulations(tree)
            if kind(tree.arrays[node.target.array].dtype) == "i" and loads(node.value) != [node.target]
            for part in subexpressions(node.value)
            if node.target in loads(part)
        }

    def text(self, expr: Expr) -> str:
        return self.value(expr).text

    def index(self, expr: Expr) -> Code:
        """An index, a bound or a size. Their sums and products do not overflow in a program that works."""
        if isinstance(expr, Op) and expr.op in ("+", "-", "*", "neg"):
            return _operation(expr.op, [self.index(arg) for arg in expr.args])
        if isinstance(expr, Op) and expr.op in ("min", "max"):
            return self._helper(expr.op, "int64", [self.index(arg) for arg in expr.args]) or self.value(expr)
        return self.value(expr)

    def variable(self, name: str) -> Code:
        return Code(f"*{self.names[name]}", _UNARY) if name in self.pointers else Code(self.names[name])

    def element(self, load: Load) -> Code:
        array, owner = self.tree.arrays[load.array], storage(self.tree, load.array)
        if not self.tree.arrays[owner].shape:
            return self.variable(owner)
        place = offset(load.index, array) if load.index else ZERO
        return Code(f"{self.names[owner]}[{self.index(place).text}]")

    def place(self, load: Load) -> Code:
        """What a store assigns to. GCC vectorises no loop over an array of `bool`, but one over its bytes."""
        element = self.element(load)
        return Code(f"*(uint8_t *)&{element.text}", _UNARY) if self._is_byte(load) else element

    def _is_byte(self, load: Load) -> bool:
        array = self.tree.arrays[storage(self.tree, load.array)]
        return array.dtype == "bool" and bool(array.shape)

    def value(self, expr: Expr) -> Code:
        if self.known and expr in self.known:
            return Code(self.known[expr])
        if (constant := value_of(expr)) is not None:
            return Code(text := literal(constant), _UNARY if text[0] in "-(" else _ATOM)
        if isinstance(expr, Name):
            return self.variable(expr.id)
        if isinstance(expr, Load):
            return Code(f"{self.place(expr).text} != 0", 4) if self._is_byte(expr) else self.element(expr)
        assert isinstance(expr, Op)
        args = [self.value(arg) for arg in expr.args]
        dtype = dtype_of(expr.args[-1 if expr.op == "where" else 0], self.tree)
        if is_cast(expr):
            return self._converted(args[0], dtype, expr.op)
        if expr.op == "if":
            # A literal is an `int`, and so would be a choice between two.
            wide = (
                _cast("int64_t", args[1])
                if isinstance(expr.args[1], Const) and self._is_long(expr)
                else args[1]
            )
            return Code(f"{args[0].at(2)} ? {wide.at(2)} : {args[2].at(2)}", _CHOICE)
        code = self._helper(expr.op, dtype, args) or self._builtin(expr, dtype, args)
        result = dtype_of(expr, self.tree)
        # C computes these types in wider ones.
        is_narrow = result in ("int8", "int16", "uint8", "uint16", "float16")
        return _cast(TYPES[result], code) if is_narrow else code

    def _is_long(self, expr: Expr) -> bool:
        return dtype_of(expr, self.tree) == "int64"

    def _converted(self, code: Code, old: str, new: str) -> Code:
        if old == "bfloat16":
            self.helpers["hl_from_bfloat16"] = library.FROM_BFLOAT16
            code = _call("hl_from_bfloat16", [code])
        if old == "bool" and new in ("float32", "float64"):
            return Code(f"{code.at(2)} ? ({TYPES[new]})1 : 0", _CHOICE)  # As a cast, it stays scalar.
        if new == "bfloat16":
            self.helpers["hl_to_bfloat16"] = library.TO_BFLOAT16
            return _call("hl_to_bfloat16", [_cast("float", code)])
        return _cast(TYPES[new], code)

    def _helper(self, operator: str, dtype: str, args: list[Code]) -> Code | None:
        if not (name := library.operator_helper(operator, dtype, self.helpers)):
            return None
        while operator in ("min", "max") and len(args) > 2:
            args = [*args[:-2], _call(name, args[-2:])]
        return _call(name, args)

    def _builtin(self, expr: Op, dtype: str, args: list[Code]) -> Code:
        operator = expr.op
        if operator in FUNCTIONS or operator == "abs":
            # The compiler works out these powers itself.
            is_folded = operator == "pow" and value_of(expr.args[1]) in (-1, 0, 1, 2)
            stem = "fabs" if operator == "abs" and kind(dtype) == "f" else operator
            simd = self.tree.vector_math and not is_folded
            return _call(library.maths_function(stem, dtype, len(args), simd, self.helpers), args)
        if operator in ("isnan", "isinf", "isfinite"):
            parts = [_operation(part, args) for part in ("real", "imag")] if kind(dtype) == "c" else args
            tests = [_cast("bool", _call(f"__builtin_{operator}", [part])) for part in parts]
            return _operation("and" if operator == "isfinite" else "or", tests)
        if operator == "signbit":
            sign = _call("__builtin_copysign" + "f" * (dtype != "float64"), [Code("1"), args[0]])
            return _operation("<", [sign, Code("0")])
        if operator == "complex":
            return _call(
                "__builtin_complex", [_cast(TYPES[component(dtype_of(expr, self.tree))], a) for a in args]
            )
        if operator == "popcount":
            return _cast(TYPES[dtype], _call("__builtin_popcountll", args))
        if (
            kind(dtype) in "iu"
            and operator in _WRAPPING
            and dtype not in ("uint32", "uint64")
            and expr not in self._totals
            and self._wraps(expr)
        ):
            wide = [_cast(library.unsigned(dtype), arg) for arg in args]
            return _cast(TYPES[dtype], _operation(operator, wide))
        if dtype == "int64" and operator in ("/", "%", ">>", "~") and isinstance(expr.args[0], Const):
            args[0] = _cast("int64_t", args[0])
        if any(fused := fused_operands(expr, dtype, self._products)):
            self.helpers["hl_rounded"] = library.ROUNDED
            args = [_call("hl_rounded", [a]) if own else a for a, own in zip(args, fused, strict=True)]
        return _operation(operator, args)

    def _wraps(self, expr: Op) -> bool:
        """Unless it is a sum of small multiples of sizes, it may overflow, which C forbids with a sign."""
        if not self._is_long(expr) or all(isinstance(arg, Const) for arg in expr.args):
            return True
        for part in subexpressions(expr):
            match part:
                case Op("*", args) if any(
                    isinstance(a, Const) and abs(a.value) <= _SMALL_FACTOR for a in args
                ):
                    pass
                case Op("+" | "-" | "neg" | "min" | "max" | "/" | "%" | "//" | "mod"):
                    pass
                case Name(name) if name not in self._changing:
                    pass
                case Const(value) if abs(value) < 2**31:
                    pass
                case _:
                    return True
        return False
