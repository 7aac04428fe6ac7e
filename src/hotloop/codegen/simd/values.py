"""The tree's operators on vectors. A bool is a mask, and a complex number has a vector for each part."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from hotloop.codegen.constants import literal
from hotloop.codegen.simd.macros import Macros
from hotloop.tree.dtypes import complex_of, component, itemsize, kind, scalar_type
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.operators import COMPARISONS, FUNCTIONS

_LOGIC = {"and": "&", "or": "|", "&": "&", "|": "|", "^": "^"}
_RANGES = {"float32": (60, 90), "float64": (500, 600)}
"""Beyond 2 to the first power, or below its reciprocal, a square needs scaling by 2 to the second."""


class Vector(NamedTuple):
    dtype: str
    text: str
    imaginary: str = ""

    @property
    def parts(self) -> list["Vector"]:
        return [Vector(component(self.dtype), text) for text in (self.text, self.imaginary) if text]


def joined(real: Vector, imaginary: Vector) -> Vector:
    return Vector(complex_of(real.dtype), real.text, imaginary.text)


class Arithmetic:
    """Writes `lines` of C. It raises UnsupportedError for what has no vector form."""

    def __init__(self, macros: Macros, mask: str, is_inexact: bool) -> None:
        self.macros, self.mask, self.is_inexact = macros, mask, is_inexact
        self.lines: list[str] = []

    def named(self, value: Vector) -> Vector:
        if value.imaginary:
            return joined(*map(self.named, value.parts))
        if value.text.isidentifier():
            return value
        ctype = self.macros.type(self.mask if value.dtype == "bool" else value.dtype)
        self.lines.append(f"{ctype} hl_v{len(self.lines)} = {value.text};")
        return Vector(value.dtype, f"hl_v{len(self.lines) - 1}")

    def broadcast(self, dtype: str, text: str) -> Vector:
        if dtype == "bool":
            return Vector(dtype, f"{self.macros.broadcast(self.mask)}(-({text} != 0))")
        return Vector(dtype, f"{self.macros.broadcast(dtype)}({text})")

    def number(self, value: complex, dtype: str) -> Vector:
        if kind(dtype) == "c":
            return joined(*(self.number(part, component(dtype)) for part in (value.real, value.imag)))
        return self.broadcast(dtype, literal(scalar_type(dtype)(value)))

    def _resized(self, text: str, old: str, new: str) -> str:
        return text if old == new else f"__builtin_convertvector({text}, {self.macros.type(new)})"

    def cast(self, value: Vector, dtype: str) -> Vector:
        if value.dtype == dtype:
            return value
        if kind(dtype) == "c":
            parts = [*value.parts, self.number(0, component(dtype))][:2]
            return joined(*(self.cast(part, component(dtype)) for part in parts))
        if value.imaginary:
            raise UnsupportedError("a cast from a complex number")
        if dtype == "bool":
            return self.apply("!=", [value, self.number(0, value.dtype)])
        if value.dtype == "bool":
            return self.select(value, self.number(1, dtype), self.number(0, dtype))
        return Vector(dtype, self._resized(value.text, value.dtype, dtype))

    def select(self, test: Vector, then: Vector, otherwise: Vector) -> Vector:
        test = self.named(test)
        if then.imaginary:
            return joined(
                *(self.select(test, *pair) for pair in zip(then.parts, otherwise.parts, strict=True))
            )
        dtype = self.mask if then.dtype == "bool" else then.dtype
        mask = self._resized(test.text, self.mask, f"int{8 * itemsize(dtype)}")
        return Vector(then.dtype, f"{self.macros.select(dtype)}({mask}, {then.text}, {otherwise.text})")

    def _as(self, dtype: str, value: Vector) -> Vector:
        """The same bits."""
        return Vector(dtype, f"(({self.macros.type(dtype)}){value.text})")

    def _call(self, macro: str, args: Sequence[Vector]) -> Vector:
        return Vector(args[0].dtype, f"{macro}({', '.join(self.named(arg).text for arg in args)})")

    def apply(self, name: str, args: Sequence[Vector]) -> Vector:
        first, dtype = args[0], args[0].dtype
        if name in ("if", "where"):
            return self.select(*args)
        if any(arg.imaginary for arg in args):
            return self._complex(name, [self.named(arg) for arg in args])
        if name in _LOGIC:
            return Vector(dtype, f"({f' {_LOGIC[name]} '.join(arg.text for arg in args)})")
        if name in ("not", "~"):
            return Vector(dtype, f"(~{first.text})")
        if dtype == "bool":
            raise UnsupportedError(f"{name} of masks")
        bits = f"int{8 * itemsize(dtype)}"
        if name in COMPARISONS:
            test = self._as(bits, Vector(bits, f"({first.text} {name} {args[1].text})"))
            return Vector("bool", self._resized(test.text, bits, self.mask))
        if name in ("min", "max"):
            return reduce(lambda b, a: self._call(self.macros.extreme(name, dtype), (a, b)), reversed(args))
        return self._real(name, args, bits) if kind(dtype) == "f" else self._integer(name, args, bits)

    def _integer(self, name: str, args: Sequence[Vector], bits: str) -> Vector:
        dtype = args[0].dtype
        if name == "abs" and kind(dtype) == "u":
            return args[0]
        if name == "abs":
            return self.apply("max", [value := self.named(args[0]), self.apply("neg", [value])])
        if name not in ("+", "-", "*", "neg"):
            raise UnsupportedError(f"{name} of integers")
        # Only unsigned integers wrap around.
        return self._as(dtype, _plain(name, [self._as(f"u{bits}", arg) for arg in args]))

    def _real(self, name: str, args: Sequence[Vector], bits: str) -> Vector:
        dtype = args[0].dtype
        if name in ("+", "-", "*", "/", "neg"):
            return _plain(name, args)
        if name == "muladd":
            return Vector(dtype, f"{self.macros.muladd(dtype)}({', '.join(arg.text for arg in args)})")
        if name == "complex":
            return joined(*args)
        x = self.named(args[0])
        match name:
            case "abs":
                return self._as(
                    dtype,
                    self.apply("&", [self._as(bits, x), self.number(2 ** (int(bits[3:]) - 1) - 1, bits)]),
                )
            case "minimum" | "maximum":
                # A lane whose bits are all set is NaN.
                lost = self._as(bits, Vector(bits, f"({x.text} != {x.text})"))
                return self._as(
                    dtype, self.apply("|", [self._as(bits, self.apply(name[:3], [x, args[1]])), lost])
                )
            case "isnan":
                return self.apply("!=", [x, x])
            case "isinf" | "isfinite":
                return self.apply(
                    "==" if name == "isinf" else "<", [self.apply("abs", [x]), self.number(math.inf, dtype)]
                )
            case "signbit":
                return self.apply("<", [self._as(bits, x), self.number(0, bits)])
            case "hypot":
                return self._hypot(x, args[1])
        if name not in FUNCTIONS or name == "ldexp":
            raise UnsupportedError(name)
        return self._call(self.macros.function(name, dtype, len(args), self.is_inexact), [x, *args[1:]])

    def _hypot(self, a: Vector, b: Vector) -> Vector:
        dtype, (limit, shift) = a.dtype, _RANGES[a.dtype]
        x, y = (self.named(self.apply("abs", [each])) for each in (a, b))
        total = self.named(_plain("+", [x, y]))
        is_large, is_small = (
            self.named(self.apply(sign, [total, self.number(2.0**power, dtype)]))
            for sign, power in ((">", limit), ("<", -limit))
        )
        one, up, down = (self.number(2.0**power, dtype) for power in (0, shift, -shift))
        scale = self.named(self.select(is_small, up, self.select(is_large, down, one)))
        squares = [_plain("*", [self.named(_plain("*", [each, scale]))] * 2) for each in (x, y)]
        back = self.select(is_small, down, self.select(is_large, up, one))
        size = _plain("*", [self.apply("sqrt", [_plain("+", squares)]), back])
        endless = self.number(math.inf, dtype)
        return self.select(
            self.apply("or", [self.apply("==", [each, endless]) for each in (x, y)]), endless, size
        )

    def _complex(self, name: str, args: Sequence[Vector]) -> Vector:
        left, right = args[0].parts, args[-1].parts
        match name, len(left), len(right):
            case "real" | "imag", _, _:
                return left[name == "imag"]
            case "abs", _, _:
                return self._hypot(*left)
            case "neg", _, _:
                return joined(*(_plain(name, [part]) for part in left))
            case "conj", _, _:
                return joined(left[0], _plain("neg", left[1:]))
            case "+" | "-", 2, 2:
                return joined(*(_plain(name, pair) for pair in zip(left, right, strict=True)))
            case "+" | "-", _, _:
                rest = left[1] if left[1:] else right[1] if name == "+" else _plain("neg", right[1:])
                return joined(_plain(name, [left[0], right[0]]), rest)
            case ("*" | "/", 2, 1) | ("*", 1, 2):
                return joined(*(_plain(name, [a, b]) for a in left for b in right))
            case "*", 2, 2:
                return self._product(*left, *right)
        raise UnsupportedError(f"{name} of complex numbers")

    def _product(self, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
        x = self.named(_plain("-", [_plain("*", [a, c]), _plain("*", [b, d])]))
        y = self.named(_plain("+", [_plain("*", [a, d]), _plain("*", [b, c])]))
        lost = self.named(self.apply("isnan", [x]))
        again = (
            f"{self.macros.complex_product(a.dtype)}({', '.join(each.text for each in (x, y, a, b, c, d))})"
        )
        self.lines.append(f"if (__builtin_expect({self.macros.any(self.mask)}({lost.text}), 0)) {again}")
        return joined(x, y)


def _plain(name: str, args: Sequence[Vector]) -> Vector:
    text = f"(-{args[0].text})" if name == "neg" else f"({args[0].text} {name} {args[1].text})"
    return Vector(args[0].dtype, text)
