"""Replaces the scalar ops that IREE's code for CPUs gets wrong at large or special values.

IREE has no option that turns its approximations off. Those of `exp`, `log`, `tanh` and `erf`, on which
ordinary models spend their time, hold everywhere and stay.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from hotloop.importers.mlir.parsing import operations

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410
"""1 / (2 pi), as a fraction of 192 bits."""
_PIECES = [math.ldexp(_TURNS_PER_RADIAN >> (192 - 29 * n) & (2**29 - 1), -29 * n) for n in range(1, 7)]
"""Pieces of it whose products with a float32 are exact in float64."""
_LARGEST_MULTIPLIED_POWER = 16
_PREDICATES = {"==": 1, ">": 2, ">=": 3, "<": 4, "<=": 5, "!=": 13}
_EXPOSE_SCALARS = (
    "builtin.module(util.func(convert-elementwise-to-linalg,iree-global-opt-generalize-linalg-named-ops))"
)


@dataclass(frozen=True)
class _Number:
    """A scalar value. Computing with it inserts ops."""

    value: Any

    @property
    def type(self) -> Any:
        return self.value.type

    def like(self, other: Any) -> "_Number":
        if isinstance(other, _Number):
            return other
        kind = ir.FloatAttr if isinstance(self.type, ir.FloatType) else ir.IntegerAttr
        return _op("arith.constant", self.type, value=kind.get(self.type, other))

    def apply(self, name: str, *others: Any) -> "_Number":
        return _op(name, self.type, self, *map(self.like, others))

    def test(self, symbol: str, other: Any) -> "_Number":
        name, number = ("cmpf", _PREDICATES[symbol]) if isinstance(self.type, ir.FloatType) else ("cmpi", 0)
        predicate = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)
        return _op(
            f"arith.{name}", ir.IntegerType.get_signless(1), self, self.like(other), predicate=predicate
        )

    def unless(self, condition: "_Number", other: Any) -> "_Number":
        return _op("arith.select", self.type, condition, self.like(other), self)

    def to(self, kind: Any) -> "_Number":
        if kind == self.type:
            return self
        return _op("arith.extf" if kind.width > self.type.width else "arith.truncf", kind, self)

    def __add__(self, other: Any) -> "_Number":
        return self.apply("arith.addf", other)

    def __sub__(self, other: Any) -> "_Number":
        return self.apply("arith.subf", other)

    def __mul__(self, other: Any) -> "_Number":
        return self.apply("arith.mulf", other)

    def __truediv__(self, other: Any) -> "_Number":
        return self.apply("arith.divf", other)

    def __abs__(self) -> "_Number":
        return self.apply("math.absf")


def _op(name: str, kind: Any, *operands: _Number, **attributes: Any) -> _Number:
    return _Number(ir.Operation.create(name, [kind], [each.value for each in operands], attributes).result)


Rule = Callable[..., _Number]


def _in(kind: Any, rule: Rule) -> Rule:
    """Computes with at least the precision of `kind`."""

    def widened(*given: _Number) -> _Number:
        wide = max(given[0].type, kind.get(), key=lambda each: each.width)
        return rule(*(each.to(wide) for each in given)).to(given[0].type)

    return widened


def _library(name: str) -> Rule:
    """The C library's function, through an op of LLVM's that IREE leaves alone."""
    return _in(ir.F32Type, lambda x, *others: x.apply(f"llvm.intr.{name}", *others))


def _as_double(name: str) -> Rule:
    """In float64, IREE calls the C library for these."""
    return _in(ir.F64Type, lambda x, *others: x.apply(name, *others))


def _fraction(x: _Number) -> _Number:
    return x - (x + 0.5).apply("math.floor")


def _wave(name: str, x: _Number) -> _Number:
    """Takes whole turns off exactly (Payne and Hanek) and without branches, so that it stays vectorised."""
    if x.type.width == 64:
        return x.apply(f"math.{name}")
    wide = x.to(ir.F64Type.get())
    turns = _fraction(reduce(_Number.__add__, (_fraction(wide * piece) for piece in _PIECES)))
    if name == "cos":
        turns = turns.like(0.25) - abs(turns)
    else:
        mirrored = turns.like(0.5).apply("math.copysign", turns) - turns
        turns = turns.unless(abs(turns).test(">", 0.25), mirrored)
    angle = (turns * math.tau).to(x.type)
    square, series = angle * angle, angle.like(1 / math.factorial(13))
    for n in range(5, -1, -1):
        series = series * square + (-1) ** n / math.factorial(2 * n + 1)
    result = angle * series
    # Rounding must not leave the range, as `acos` and `sqrt(1 - s * s)` may follow.
    return result.unless(abs(result).test(">", 1.0), result.like(1.0).apply("math.copysign", result))


def _log1p(x: _Number) -> _Number:
    """In float64 IREE takes `log(1 + x)`. The quotient undoes the rounding of that sum."""
    if x.type.width < 64:
        return x.apply("math.log1p")
    total = x + 1.0
    result = total.apply("math.log") * (x / (total - 1.0))
    return result.unless(total.test("==", 1.0), x).unless(x.test("==", math.inf), x)


def _expm1(x: _Number) -> _Number:
    if x.type.width < 64:
        return x.apply("math.expm1")
    half = (x * 0.5).apply("math.tanh")
    return (x.apply("math.exp") - 1.0).unless(abs(x).test("<", 0.5), half * 2.0 / (x.like(1.0) - half))


def _or_logarithm(result: _Number, x: _Number) -> _Number:
    """`asinh` and `acosh` are `log(2 x)` long before the square overflows."""
    return result.unless(x.test(">", 1e9), x.apply("math.log") + math.log(2))


def _asinh(x: _Number) -> _Number:
    size, square = abs(x), x * x
    result = _log1p(size + square / ((square + 1.0).apply("math.sqrt") + 1.0))
    return _or_logarithm(result, size).apply("math.copysign", x)


def _acosh(x: _Number) -> _Number:
    above = x - 1.0
    return _or_logarithm(_log1p(above + above.apply("math.sqrt") * (x + 1.0).apply("math.sqrt")), x)


def _atanh(x: _Number) -> _Number:
    size = abs(x)
    return (_log1p(size * 2.0 / (x.like(1.0) - size)) * 0.5).apply("math.copysign", x)


def _cbrt(x: _Number) -> _Number:
    size = abs(x)
    root = size.apply("llvm.intr.pow", 1 / 3)
    refined = root + (size / (root * root) - root) / 3.0
    return root.unless(refined.test(">", 0.0), refined).apply("math.copysign", x)


def _known(value: Any) -> float | None:
    """The number, if a scalar or all of a tensor is one constant."""
    if isinstance(value, ir.BlockArgument):
        owner = value.owner.owner.operation
        inputs = len(owner.operands) - len(owner.results)
        is_input = owner.name == "linalg.generic" and value.arg_number < inputs
        return _known(owner.operands[value.arg_number]) if is_input else None
    owner = value.owner.operation
    if owner.name == "arith.constant":
        number = owner.attributes["value"]
        number = number.get_splat_value() if getattr(number, "is_splat", False) else number
        return number.value if isinstance(number, ir.FloatAttr | ir.IntegerAttr) else None
    if owner.name == "linalg.generic":
        body = owner.regions[0].blocks[0].operations
        return _known(body[len(body) - 1].operands[value.result_number])
    return _known(owner.operands[0]) if owner.name in ("linalg.fill", "arith.sitofp", "arith.extf") else None


def _power(x: _Number, exponent: _Number) -> _Number:
    """IREE takes `exp(exponent * log(x))`, which has no negative bases and misses 2 ** 3 = 8."""
    known = _known(exponent.value)
    if known in (0.5, -0.5):
        root = abs(x.apply("math.sqrt")).unless(x.test("==", -math.inf), math.inf)
        return root if known > 0 else x.like(1.0) / root
    if known is not None and abs(known) <= _LARGEST_MULTIPLIED_POWER and known == int(known):

        def multiplied(base: _Number) -> _Number:
            product = reduce(_Number.__mul__, [base] * int(abs(known))) if known else base.like(1.0)
            return base.like(1.0) / product if known < 0 else product

        return _in(ir.F32Type, multiplied)(x)
    if not isinstance(exponent.type, ir.FloatType):
        wide = ir.F64Type.get()
        return x.to(wide).apply("llvm.intr.pow", _op("arith.sitofp", wide, exponent)).to(x.type)
    return _library("pow")(x, exponent)


def _division(name: str, x: _Number, divisor: _Number) -> _Number | None:
    """A division by zero, or of the lowest integer by -1, would end the process."""
    if (
        not isinstance(x.type, ir.IntegerType)
        or x.type.width == 1
        or _known(divisor.value) not in (None, 0, -1)
    ):
        return None
    safe = divisor.unless(divisor.test("==", 0), 1)
    if name.endswith("ui"):
        return x.apply(name, safe)
    negates = divisor.test("==", -1)
    result = x.apply(name, safe.unless(negates, 1))
    return result if name == "arith.remsi" else result.unless(negates, x.like(0).apply("arith.subi", x))


def _to_unsigned(x: _Number, kind: Any) -> _Number:
    """A negative number wraps around, as in NumPy, where AVX-512 would give the greatest integer."""
    signed = _op("arith.fptosi", ir.IntegerType.get_signless(64), x)
    if kind.width < 64:
        return _op("arith.trunci", kind, signed)
    return _op("arith.fptoui", kind, x).unless(x.test("<", 0.0), signed)


def _sort_nan_last(sort: Any) -> None:
    """PyTorch's sorts compare with `<=` or `>=`, which leaves even the numbers out of order beside a NaN."""
    greater = {_PREDICATES["<="]: 1, _PREDICATES[">="]: 0}
    for test in [op for op in operations(sort) if op.name == "arith.cmpf"]:
        if (predicate := test.attributes["predicate"].value) in greater:
            with ir.InsertionPoint(test):
                left, right = operands = [_Number(each) for each in test.operands]
                is_nan = operands[greater[predicate]].test("!=", operands[greater[predicate]])
                in_order = left.test("<=" if greater[predicate] else ">=", right)
                test.result.replace_all_uses_with(in_order.apply("arith.ori", is_nan).value)


_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
_RULES: dict[str, Callable[..., _Number | None]] = {
    "math.sin": _in(ir.F32Type, partial(_wave, "sin")),
    "math.cos": _in(ir.F32Type, partial(_wave, "cos")),
    "math.tan": _in(ir.F32Type, lambda x: _wave("sin", x) / _wave("cos", x)),
    "math.powf": _power,
    "math.fpowi": _power,
    **{f"math.{name}": _library(name) for name in ("sinh", "cosh", "exp2")},
    **{f"math.{name}": _as_double(f"math.{name}") for name in ("atan2", "log2", "log10")},
    "math.log1p": _log1p,
    "math.expm1": _expm1,
    "math.asinh": _in(ir.F32Type, _asinh),
    "math.acosh": _in(ir.F32Type, _acosh),
    "math.atanh": _in(ir.F32Type, _atanh),
    "math.cbrt": _in(ir.F64Type, _cbrt),
    "math.erf": lambda x: x.apply("math.erf").apply("math.copysign", x),
    **{f"arith.{name}": partial(_division, f"arith.{name}") for name in _DIVISIONS},
}


def correct_math(file: Path) -> None:
    """Rewrites a module that `iree-compile --compile-to=input` has written."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parseFile(str(file)).operation
        PassManager.parse(_EXPOSE_SCALARS).run(module)
        for op in [op for op in operations(module) if op.name in (*_RULES, "arith.fptoui")]:
            if isinstance(op.result.type, ir.ShapedType):
                continue
            with ir.InsertionPoint(op), op.location:
                rule = _RULES.get(op.name) or partial(_to_unsigned, kind=op.result.type)
                result = rule(*map(_Number, op.operands))
            if result is not None:
                op.result.replace_all_uses_with(result.value)
                op.erase()
        for op in [op for op in operations(module) if op.name == "iree_linalg_ext.sort"]:
            _sort_nan_last(op)
        with file.open("wb") as output:
            module.print(file=output, binary=True)
