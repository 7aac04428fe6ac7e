"""The statements of one loop body. Each value is computed once, from earlier ones."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hotloop.importers.fx.index import Index, Loop
from hotloop.importers.fx.sizes import Polynomial, Size, Unsupported, expression
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import Const, Expr, Load, op
from hotloop.tree.types import number

TYPES = ("bfloat16", "float32", "float64", "int32", "int64", "bool")
_BITWISE = ("&", "|", "^")


class Buffer(NamedTuple):
    name: str
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    kind: str


def working(kind: str) -> str:
    """The type in which PyTorch computes."""
    return "float32" if kind == "bfloat16" else kind


@dataclass(frozen=True, eq=False)
class Scalar:
    body: "Body"
    expr: Expr
    """A constant, or a scalar that a line of the body has set."""
    kind: str

    @property
    def is_float(self) -> bool:
        return "float" in self.kind

    def like(self, value: Any) -> "Scalar":
        return self.body.convert(value, self.kind)

    def combine(self, floats: str, integers: str, other: Any) -> "Scalar":
        if not (name := floats if self.is_float else integers) or (
            self.kind == "bool" and name not in _BITWISE
        ):
            raise Unsupported(f"{floats or integers} is not lowered for {self.kind}")
        name = "!=" if (name, self.kind) == ("^", "bool") else name
        return self.body.assign(op(name, self.expr, self.like(other).expr), self.kind)

    def __add__(self, other: Any) -> "Scalar":
        return self.combine("+", "|" if self.kind == "bool" else "+", other)

    def __sub__(self, other: Any) -> "Scalar":
        return self.combine("-", "-", other)

    def __mul__(self, other: Any) -> "Scalar":
        if isinstance(other, int | float) and other == 1:
            return self
        return self.combine("*", "&" if self.kind == "bool" else "*", other)

    def __truediv__(self, other: Any) -> "Scalar":
        return self.combine("/", "", other)

    def fma(self, factor: Any, term: Any, name: str = "fma") -> "Scalar":
        if not self.is_float:
            return self * factor + term
        return self.body.assign(op(name, self.expr, self.like(factor).expr, self.like(term).expr), self.kind)

    def call(self, name: str) -> "Scalar":
        if not self.is_float:
            raise Unsupported(f"{name} is not lowered for {self.kind}")
        return self.body.assign(op(name, self.expr), self.kind)

    def compare(self, order: str, other: Any) -> "Scalar":
        return self.body.assign(op(order, self.expr, self.like(other).expr), "bool")

    def where(self, condition: "Scalar", otherwise: Any) -> "Scalar":
        return self.body.assign(op("where", condition.expr, self.expr, self.like(otherwise).expr), self.kind)


class Element(NamedTuple):
    """Of a buffer, by its offset. Without one, the offset itself."""

    buffer: Buffer | None
    offset: Index


@dataclass
class Body:
    lines: dict[Expr | Element, Scalar] = field(default_factory=dict)
    stores: dict[Element, Scalar] = field(default_factory=dict)
    """They follow all lines."""
    gathered: dict[Loop, Scalar] = field(default_factory=dict)
    """The variables in offsets that are no loop's, but come from the data."""
    failure: tuple[Scalar, str] | None = None
    """Where this holds, the kernel ends with that message."""
    known: dict[Any, Scalar] = field(default_factory=dict)

    @property
    def loads(self) -> list[Element]:
        return [line for line in self.lines if isinstance(line, Element) and line.buffer]

    def assign(self, value: Expr | Element, kind: str) -> Scalar:
        if value not in self.lines:
            self.lines[value] = Scalar(self, Load(f"_{len(self.lines)}"), kind)
        return self.lines[value]

    def load(self, buffer: Buffer, offset: Index) -> Scalar:
        return self.assign(Element(buffer, offset), buffer.kind)

    def store(self, value: Scalar, buffer: Buffer, offset: Index) -> None:
        self.stores[Element(buffer, offset)] = self.convert(value, buffer.kind)

    def count(self, index: Index) -> Scalar:
        return self.assign(Element(None, index), "int64")

    def gather(self, place: Scalar, size: Size) -> Index:
        """It is clamped, so that no order of the loops reads outside an array before the index is checked."""
        return self.placed(place.combine("", "min", size - 1).combine("", "max", 0), size)

    def placed(self, place: Scalar, size: Size) -> Index:
        """For a value that is sure to lie below `size`."""
        self.gathered |= dict.fromkeys((index := Index.over(size)).loops, place)
        return index

    def convert(self, value: Any, kind: str) -> Scalar:
        """A scalar of another type, a size, or one of Python's numbers."""
        if isinstance(value, Polynomial):
            value = self.assign(expression(value), "int64")
        if kind == "bfloat16" and getattr(value, "kind", "") not in (kind, "float32"):
            value = self.convert(value, "float32")
        if not isinstance(value, Scalar):
            return self._constant(value, kind)
        if value.kind == kind:
            return value
        if value.kind == "bfloat16" and kind != "float32":
            return self.convert(self.convert(value, "float32"), kind)
        if kind == "bool":
            return value.compare("!=", 0)
        if value.is_float and "int" in kind:
            # C leaves open what becomes of a float that does not fit. PyTorch on x86-64 gives the least.
            limit = 2 ** (8 * itemsize(kind) - 1)
            fits = value.call("abs").compare("<", float(limit))
            return self.assign(op(kind, value.where(fits, -float(limit)).expr), kind)
        if value.kind == "bool":
            return self._constant(1, kind).where(value, 0)
        return self.assign(op(kind, value.expr), kind)

    def _constant(self, value: Any, kind: str) -> Scalar:
        if not isinstance(value, int | float):
            raise Unsupported(f"an argument is a {type(value).__name__}")
        if kind == "bool":
            return Scalar(self, Const(bool(value)), kind)
        limit = 2 ** (8 * itemsize(kind) - 1)
        if "int" in kind and not (math.isfinite(value) and -limit <= value < limit):
            raise Unsupported(f"{value} does not fit {kind}")
        return Scalar(self, number(value if abs(value) < 2**63 else float(value), kind), kind)
