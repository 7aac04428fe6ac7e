"""The state of a translation: the tree so far, and what each SSA value has become."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hotloop.importers.mlir.parsing import MAX_OPS, Document, functions
from hotloop.importers.mlir.values import Scalar, UnconvertibleError, Value, View
from hotloop.tree.expr import Const, Expr, Load, Op, operands, subexpressions, uncast
from hotloop.tree.nodes import Array, Assign, Line, Node
from hotloop.tree.walk import with_line

MAX_DEPTH = 32
"""Loops, branches and calls inside each other."""

_MAX_INLINE_NODES = 60
_AFFINE = frozenset(("+", "-", "*", "min", "max", "<", "<=", ">", ">=", "==", "!=", "and", "or", "not"))

Handler = Callable[..., Value | Sequence[Value] | None]
"""Takes the translator, the op and its operands' values, and gives the values of its results."""


class Translator:
    def __init__(self, document: Document, module: Any, handlers: Mapping[str, Handler]) -> None:
        self.document, self.module, self.handlers = document, module, handlers
        self.functions = functions(module)
        self.arrays: dict[str, Array] = {}
        self.symbols: dict[str, str] = {}
        self.values: dict[Any, Value] = {}
        self.results: dict[Any, str] = {}
        """The name of each SSA value that the function returns."""
        self.globals: dict[str, View] = {}
        self.calls: list[str] = []
        self.prologue: list[Node] = []
        self.body: list[Node] = []
        """Where statements go now."""
        self.private: list[str] | None = None
        """The temporaries of the innermost parallel loop, if there is one."""
        self.bound: set[str] = set()
        """The scalars that hold an SSA value, and so are written once."""
        self._numbers, self._ops, self._depth = itertools.count(), itertools.count(1), 0

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def declare(self, stem: str, array: Array) -> str:
        name = self.fresh(stem)
        self.arrays[name] = array
        if self.private is not None:
            self.private.append(name)
        return name

    def variable(self, dtype: str, value: Expr | None = None, stem: str = "var") -> Load:
        target = Load(self.declare(stem, Array(dtype, ())))
        if value is not None:
            self.body.append(Assign(target, value))
        return target

    def bind(self, value: Scalar) -> Scalar:
        """Fixes the value as it is now. Constants and affine expressions cannot change, and stay inline."""
        if _is_constant(value.expr) or (not value.dtype.startswith("float") and is_affine(value.expr)):
            return value
        if isinstance(value.expr, Load) and value.expr.array in self.bound:
            return value
        return replace(value, expr=self.fix(value.expr, value.dtype))

    def fix(self, expr: Expr, dtype: str) -> Load:
        """A new scalar that keeps the expression's present value."""
        target = self.variable(dtype, expr, "t")
        self.bound.add(target.array)
        return target

    @contextmanager
    def nested(self, private: list[str] | None = None, inline: bool = False) -> Iterator[list[Node]]:
        """Collects the statements of a region. Giving `private` makes it the body of a parallel loop."""
        if self._depth >= MAX_DEPTH:
            raise UnconvertibleError(f"loops, branches and calls are nested more than {MAX_DEPTH} deep")
        outer = self.body, self.private
        self.body = self.body if inline else []
        self.private = self.private if private is None else private
        self._depth += 1
        yield self.body
        self._depth -= 1
        self.body, self.private = outer

    def region(self, region: Any, arguments: Sequence[Value] = ()) -> list[Any]:
        """Translates a region, and gives the operands of its terminator."""
        if not len(region.blocks):
            return []
        block = region.blocks[0]
        self.values.update(zip(block.arguments, arguments, strict=True))
        *ops, end = (op.operation for op in block.operations)
        for op in ops:
            self.op(op)
        if end.name.startswith(("cf.", "llvm.")):
            raise self.document.unsupported(end)
        return [self.values[value] for value in end.operands]

    def op(self, op: Any) -> None:
        if op.name not in self.handlers:
            raise self.document.unsupported(op)
        if next(self._ops) > MAX_OPS:
            raise self.document.too_many_ops()
        first = len(self.body)
        try:
            made = self.handlers[op.name](self, op, *(self.values[value] for value in op.operands))
        except UnconvertibleError as error:
            raise self.document.unsupported(op, str(error)) from None
        results = [] if made is None else made if isinstance(made, Sequence) else [made]
        for result, value in zip(op.results, results, strict=True):
            # What comes out of a region is in a variable already.
            self.values[result] = self.bind(value) if isinstance(value, Scalar) and not op.regions else value
        if len(self.body) > first and (place := re.search(r'"-":(\d+):', str(op.location))):
            self.body[first:] = with_line(tuple(self.body[first:]), Line(self.document.origin, int(place[1])))


def _is_constant(expr: Expr) -> bool:
    return isinstance(uncast(expr), Const)


def is_affine(expr: Expr) -> bool:
    """A small integer expression or test over symbols and loop variables, which an index may hold."""
    for count, part in enumerate(subexpressions(expr)):
        if count >= _MAX_INLINE_NODES or isinstance(part, Load):
            return False
        if isinstance(part, Op) and part.op not in _AFFINE:
            # `integers.divide` leaves a division bare only where the dividend cannot be negative.
            divisor = operands(part)[-1]
            if not (part.op in ("/", "%") and isinstance(divisor, Const)):
                return False
    return True


def terminator(region: Any) -> Any:
    ops = region.blocks[0].operations
    return ops[len(ops) - 1].operation


def segments(op: Any, values: Sequence[Any]) -> list[list[Any]]:
    """The operands of an op with several lists of them."""
    remaining = iter(values)
    return [list(itertools.islice(remaining, size)) for size in op.attributes["operandSegmentSizes"]]
