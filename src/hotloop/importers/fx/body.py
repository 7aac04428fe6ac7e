"""The statements of one loop body, as MLIR text."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hotloop.importers.fx.index import Index, Position, Unsupported

TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "bool": "i1"}
_BITWISE = ("arith.andi", "arith.ori", "arith.xori")
_ORDERS = {
    "eq": ("oeq", "eq"), "ne": ("une", "ne"), "lt": ("olt", "slt"),
    "le": ("ole", "sle"), "gt": ("ogt", "sgt"), "ge": ("oge", "sge"),
}  # fmt: skip


class Buffer(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: str

    @property
    def type(self) -> str:
        """Booleans are held as bytes, because g++ does not vectorise loads of `bool`."""
        return (
            f"memref<{''.join(f'{size}x' for size in self.shape)}{'i8' if self.kind == 'i1' else self.kind}>"
        )


@dataclass(frozen=True, eq=False)
class Scalar:
    body: "Body"
    name: str
    kind: str

    @property
    def is_float(self) -> bool:
        return self.kind.startswith("f")

    def like(self, value: Any) -> "Scalar":
        return self.body.convert(value, self.kind)

    def combine(self, floats: str, integers: str, other: Any, flags: str = "") -> "Scalar":
        if not (op := floats if self.is_float else integers) or (self.kind == "i1" and op not in _BITWISE):
            raise Unsupported(f"{floats or integers} is not lowered for {self.kind}")
        return self.body.assign(f"{op} {self.name}, {self.like(other).name}{flags} : {self.kind}", self.kind)

    def __add__(self, other: Any) -> "Scalar":
        return self.combine("arith.addf", "arith.ori" if self.kind == "i1" else "arith.addi", other)

    def __sub__(self, other: Any) -> "Scalar":
        return self.combine("arith.subf", "arith.subi", other)

    def __mul__(self, other: Any) -> "Scalar":
        if isinstance(other, int | float) and other == 1:
            return self
        return self.combine("arith.mulf", "arith.andi" if self.kind == "i1" else "arith.muli", other)

    def __truediv__(self, other: Any) -> "Scalar":
        return self.combine("arith.divf", "", other)

    def fma(self, factor: Any, term: Any) -> "Scalar":
        if not self.is_float:
            return self * factor + term
        operands = f"{self.name}, {self.like(factor).name}, {self.like(term).name}"
        return self.body.assign(f"math.fma {operands} : {self.kind}", self.kind)

    def call(self, op: str) -> "Scalar":
        if not self.is_float:
            raise Unsupported(f"{op} is not lowered for {self.kind}")
        return self.body.assign(f"{op} {self.name} : {self.kind}", self.kind)

    def compare(self, order: str, other: Any) -> "Scalar":
        if self.kind == "i1":  # As a signed integer, true would be -1.
            return self.body.convert(self, "i32").compare(order, other)
        op = f"arith.cmpf {_ORDERS[order][0]}" if self.is_float else f"arith.cmpi {_ORDERS[order][1]}"
        return self.body.assign(f"{op}, {self.name}, {self.like(other).name} : {self.kind}", "i1")

    def where(self, condition: "Scalar", otherwise: Any) -> "Scalar":
        operands = f"{condition.name}, {self.name}, {self.like(otherwise).name}"
        return self.body.assign(f"arith.select {operands} : {self.kind}", self.kind)


class Line(NamedTuple):
    text: str
    """With `{}` for the position, which is printed once the loops are settled."""
    position: Position = ()


@dataclass
class Body:
    lines: list[Line] = field(default_factory=list)
    loads: set[tuple[Buffer, Position]] = field(default_factory=set)
    stores: dict[Buffer, Position] = field(default_factory=dict)
    known: dict[Any, Scalar] = field(default_factory=dict)

    def assign(self, text: str, kind: str, position: Position = ()) -> Scalar:
        if (text, position) not in self.known:
            name = f"%v{len(self.lines)}"
            self.lines.append(Line(f"{name} = {text}", position))
            self.known[text, position] = Scalar(self, name, kind)
        return self.known[text, position]

    def load(self, buffer: Buffer, position: Position) -> Scalar:
        self.loads.add((buffer, position))
        text = f"affine.load {buffer.name}[{{}}] : {buffer.type}"
        if buffer.kind == "i1":
            return self.assign(text, "i8", position).compare("ne", 0)
        return self.assign(text, buffer.kind, position)

    def store(self, value: Scalar, buffer: Buffer, position: Position) -> None:
        self.stores[buffer] = position
        value = self.convert(self.convert(value, buffer.kind), "i8" if buffer.kind == "i1" else buffer.kind)
        self.lines.append(Line(f"affine.store {value.name}, {buffer.name}[{{}}] : {buffer.type}", position))

    def count(self, index: Index) -> Scalar:
        value = self.assign("affine.apply {}", "index", (index,))
        return self.assign(f"arith.index_cast {value.name} : index to i64", "i64")

    def convert(self, value: Any, kind: str) -> Scalar:
        """A scalar of another type, or one of Python's numbers."""
        if not isinstance(value, Scalar):
            return self._constant(value, kind)
        if value.kind == kind:
            return value
        if kind == "i1":
            return value.compare("ne", 0)
        wider = int(kind[1:]) > int(value.kind[1:])
        if value.is_float and kind[0] == "i":
            raise Unsupported("a float that does not fit an integer has no defined value")
        if value.kind == "i1":
            return self._constant(1, kind).where(value, 0)
        if value.is_float:
            op = "extf" if wider else "truncf"
        else:
            op = "sitofp" if kind[0] == "f" else "extsi" if wider else "trunci"
        return self.assign(f"arith.{op} {value.name} : {value.kind} to {kind}", kind)

    def _constant(self, value: Any, kind: str) -> Scalar:
        if not isinstance(value, int | float):
            raise Unsupported(f"an argument is a {type(value).__name__}")
        if kind == "i1":
            return self.assign(f"arith.constant {str(bool(value)).lower()}", kind)
        bits = int(kind[1:])
        if kind[0] == "f":
            with np.errstate(over="ignore"):
                pattern = np.array(value, f">f{bits // 8}").tobytes().hex().upper()
            return self.assign(f"arith.constant 0x{pattern} : {kind}", kind)
        if not (math.isfinite(value) and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)):
            raise Unsupported(f"{value} does not fit {kind}")
        return self.assign(f"arith.constant {int(value)} : {kind}", kind)
