"""A typed tree in DaCe's dialect, with only the casts that C++ would not make by itself."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hotloop.codegen.gcc_workarounds import fused_operands, held_products
from hotloop.codegen.sdfg.dialect import BUILTINS, Dialect
from hotloop.tree.affine import SYMBOLIC, is_size
from hotloop.tree.dtypes import DTYPES, kind
from hotloop.tree.expr import (
    Const,
    Expr,
    Load,
    Name,
    Op,
    UnsupportedError,
    is_cast,
    names,
    op,
    rewrite,
    show,
    subexpressions,
)
from hotloop.tree.nodes import Assign, Call, Let, Loop, Node, Tree
from hotloop.tree.operators import COMPARISONS, FUNCTIONS
from hotloop.tree.promotion import Typed
from hotloop.tree.types import Declarations, dtype_of, value_of
from hotloop.tree.walk import transform

_PRINTED = {"mod": "PyMod", "ceil_div": "int_ceil"} | {
    dtype: f"dace.{'bool_' if dtype == 'bool' else dtype}" for dtype in DTYPES
}
_NAMES = {
    "minimum": "hotloop_min", "maximum": "hotloop_max", "muladd": "hotloop_fma", "sign": "sign_numpy_2",
    "pow": "math.pow", **BUILTINS,
}  # fmt: skip


def python(expr: Expr) -> str:
    """The source of a spelled expression."""
    return show(rewrite(expr, lambda p: Op(_PRINTED.get(p.op, p.op), p.args) if isinstance(p, Op) else p))


class _Spelled(NamedTuple):
    source: Expr
    meaning: Typed


class Speller:
    """`renamed` gives other names to functions, as they are spelled otherwise."""

    def __init__(self, tables: Declarations, renamed: dict[str, str] | None = None) -> None:
        self.tables, self.dialect, self.renamed = tables, Dialect(tables), renamed or {}
        self._products: set[Expr] = set()

    def tree(self, tree: Tree) -> Tree:
        self._products = held_products(tree)
        return replace(tree, body=transform(tree.body, lambda node: (self._statement(node),)))

    def _statement(self, node: Node) -> Node:
        match node:
            case Assign():
                return replace(node, target=self._element(node.target), value=self.stored(node.value))
            case Let():
                value = node.value if self._is_size(node.value) else self.stored(node.value)
                is_own = is_cast(value) and value.op == self.tables.symbols[node.name]
                return replace(node, value=value.args[0] if is_own and is_cast(value) else value)
            case Loop():
                return replace(node, start=self._index(node.start), stop=self._index(node.stop))
            case Call():
                operands = tuple(
                    replace(o, element=self._element(o.element), shape=tuple(map(self._index, o.shape)))
                    for o in node.operands
                )
                symbols = tuple(
                    (
                        name,
                        self._index(value) if dtype_of(value, self.tables) == "int64" else self.stored(value),
                    )
                    for name, value in node.symbols
                )
                return replace(node, operands=operands, symbols=symbols)
        return replace(node, condition=self._condition(node.condition))

    def stored(self, expr: Expr) -> Expr:
        """For a variable of the expression's type."""
        dtype = dtype_of(expr, self.tables)
        # g++ inlines the cast to a complex number, and not the assignment of a real one.
        is_implied = is_cast(expr) and all(
            kind(each) in "biuf" and each != "float16"
            for each in (dtype, dtype_of(expr.args[0], self.tables))
        )
        return self._value(expr.args[0] if is_implied and is_cast(expr) else expr).source

    def _is_size(self, expr: Expr) -> bool:
        signed = all(kind(self.tables.symbols.get(name, "int64")) == "i" for name in names(expr))
        constants = (part.value for part in subexpressions(expr) if isinstance(part, Const))
        return signed and is_size(expr) and all(type(n) is int and abs(n) < 2**31 for n in constants)

    def _condition(self, expr: Expr) -> Expr:
        if isinstance(expr, Op) and expr.op in ("and", "or", "not"):
            return Op(expr.op, tuple(map(self._condition, expr.args)))
        is_plain = isinstance(expr, Op) and expr.op in COMPARISONS and all(map(self._is_size, expr.args))
        return expr if is_plain else self._value(expr).source

    def _element(self, load: Load) -> Load:
        return Load(load.array, tuple(map(self._index, load.index)))

    def _index(self, expr: Expr) -> Expr:
        if is_size(expr):
            return expr
        source = self._value(expr).source
        if is_cast(source) and kind(self.dialect.value(inner := source.args[0]).ctype) in "iu":
            # The operands of arithmetic in an index are each widened, which could keep it from wrapping.
            return source if isinstance(inner, Op) and inner.op in SYMBOLIC else inner
        return source

    def _value(self, expr: Expr) -> _Spelled:
        """It has the expression's value, but an int64 may have another integer type that holds that."""
        dtype = dtype_of(expr, self.tables)
        if (known := value_of(expr)) is not None:
            return self._constant(known.item(), dtype, expr)
        match expr:
            case Name():
                read = _Spelled(expr, self.dialect.value(expr))
                return read if kind(read.meaning.ctype) != "u" else self._cast(read, dtype, expr)
            case Load():
                return _Spelled(self._element(expr), Typed(expr, dtype))
        assert isinstance(expr, Op)
        if expr.op == "where":
            chosen = self._exact(self._value(Op("if", expr.args)))
            return _Spelled(chosen.source, Typed(expr, dtype))
        if expr.op in DTYPES:
            return self._cast(self._uncast(expr), dtype, expr)
        if expr.op == "**" and isinstance(count := expr.args[1], Const) and count.value != 0:
            return _Spelled(
                op("**", self._exact(self._value(expr.args[0])).source, count), Typed(expr, dtype)
            )
        forms = map(self._forms, expr.args, fused_operands(expr, dtype, self._products))
        name, (loose, plain) = self._name(expr), zip(*forms, strict=True)
        mixed = ([*loose[:n], plain[n], *loose[n + 1 :]] for n in range(min(len(loose), 3)))
        for args in (loose, *mixed, plain):
            with suppress(UnsupportedError):
                meaning = self.dialect.apply(name, [arg.meaning for arg in args])
                if meaning.expr == expr:
                    return _Spelled(Op(name, tuple(arg.source for arg in args)), Typed(expr, meaning.ctype))
        args = [self._exact(arg) for arg in plain]
        meaning = self.dialect.apply(name, [arg.meaning for arg in args])
        result = _Spelled(Op(name, tuple(arg.source for arg in args)), Typed(expr, meaning.ctype))
        return self._exact(result)

    def _name(self, expr: Op) -> str:
        name, dtype = _NAMES.get(expr.op, expr.op), dtype_of(expr.args[0], self.tables)
        if expr.op == "**":
            name = "math.ipow" if kind(dtype) in "iu" else "math.pow"
        elif expr.op == "complex":
            name = dtype_of(expr, self.tables)
        elif name in FUNCTIONS and dtype in ("float16", "float32"):
            name += "f"
        return name if kind(dtype) in "iu" else self.renamed.get(name, name)

    def _forms(self, expr: Expr, is_rounded: bool) -> tuple[_Spelled, _Spelled]:
        """Without the cast around it, and with it."""
        if (known := value_of(expr)) is not None:
            plain, value = self._value(expr), known.item()
            is_whole = kind(known.dtype.name) in "iuf" and abs(value) < 2**24 and value % 1 == 0
            if is_cast(expr) and is_whole and str(value) != "-0.0":
                return _Spelled(Const(int(value)), self.dialect.constant(Const(int(value)))), plain
            return plain, plain
        if not is_cast(expr):
            plain = self._value(expr)
            plain = plain._replace(source=op("hotloop_rounded", plain.source)) if is_rounded else plain
            return plain, plain
        inner = self._uncast(expr)
        plain = self._cast(inner, expr.op, expr)
        return plain if kind(expr.op) == "c" else inner, plain

    def _uncast(self, cast: Op) -> _Spelled:
        inner = cast.args[0]
        if isinstance(inner, Name) and self.tables.symbols.get(inner.id) in (cast.op, "uint32"):
            return _Spelled(inner, self.dialect.value(inner))
        if kind(dtype_of(inner, self.tables)) == "c" and kind(cast.op) != "c":
            inner = (
                op("!=", inner, op(dtype_of(inner, self.tables), Const(0)))
                if cast.op == "bool"
                else op("real", inner)
            )
        return self._value(inner)

    def _constant(self, value: complex, dtype: str, expr: Expr) -> _Spelled:
        if kind(dtype) == "c":
            return _Spelled(op(dtype, Const(value.real), Const(value.imag)), Typed(expr, dtype))
        short = (
            expr.args[0] if dtype == "float32" and is_cast(expr) and isinstance(expr.args[0], Const) else None
        )
        # C++ has no literal for the least int64.
        literal = short or Const(2**63 if dtype == "int64" and value == -(2**63) else value)
        assert isinstance(literal, Const)
        spelled = _Spelled(literal, self.dialect.constant(literal))
        return spelled if spelled.meaning.expr == expr else self._cast(spelled, dtype, expr)

    def _exact(self, value: _Spelled) -> _Spelled:
        return self._cast(value, dtype_of(value.meaning.expr, self.tables), value.meaning.expr)

    @staticmethod
    def _cast(value: _Spelled, dtype: str, expr: Expr) -> _Spelled:
        source = value.source if value.meaning.ctype == dtype else op(dtype, value.source)
        return _Spelled(source, Typed(expr, dtype))
