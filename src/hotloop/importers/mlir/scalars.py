"""The ops of `arith` and `math`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from iree.compiler import ir

from hotloop.importers.mlir import integers
from hotloop.importers.mlir.translator import Handler, Translator
from hotloop.importers.mlir.values import Scalar, UnconvertibleError, bits, constant, dtype_of
from hotloop.tree.expr import ONE, ZERO, Const, Expr, cast, op
from hotloop.tree.nodes import Assign, While

_FLOAT_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "negf": "neg"}
_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma "
    "log log10 log1p log2 round sin sinh sqrt tan tanh trunc"
)
_FUNCTIONS = {f"math.{name}": name for name in _SAME_NAME.split()} | {
    "math.powf": "pow", "math.roundeven": "rint", "arith.remf": "fmod",
}  # fmt: skip
_DIVISIONS = {"divsi": "/", "divui": "/", "remsi": "%", "remui": "%", "floordivsi": "floor",
              "ceildivsi": "ceil", "ceildivui": "ceil"}  # fmt: skip
_EXTREMES = ("maximumf", "minimumf", "maxnumf", "minnumf", "maximumnumf", "minimumnumf")


def promises(source: Any, *flags: str) -> bool:
    """Whether the op carries one of these overflow or fast-math flags."""
    given = (str(source.attributes[key]) for key in ("overflowFlags", "fastmath") if key in source.attributes)
    return any(flag in text.partition("<")[2] for text in given for flag in flags)


def _is_exact(source: Any) -> bool:
    return isinstance(source.results[0].type, ir.IndexType) or promises(source, "nsw")


def _is_nan(a: Scalar) -> Expr:
    return op("!=", a.expr, a.expr)


def binary(name: str, a: Scalar, b: Scalar, exact: bool = False, no_nans: bool = False) -> Scalar:
    """An arith op that a reduction can combine with, by its name without the dialect."""
    if name in _FLOAT_OPERATORS:
        return Scalar(op(_FLOAT_OPERATORS[name], a.expr, b.expr), a.dtype)
    if name in _EXTREMES:
        return _float_extreme(name, a, b, no_nans)
    if name in ("addi", "subi", "muli"):
        return integers.arithmetic({"addi": "+", "subi": "-", "muli": "*"}[name], a, b, exact)
    if name in ("andi", "ori", "xori"):
        return integers.bitwise({"andi": "&", "ori": "|", "xori": "^"}[name], a, b)
    return integers.extreme(name[:3], a, b, is_signed=name.endswith("si"))


def _float_extreme(name: str, a: Scalar, b: Scalar, no_nans: bool) -> Scalar:
    if no_nans:
        return Scalar(op(name[:3], a.expr, b.expr), a.dtype)
    # Not DaCe's min and max, whose result for a NaN depends on the order of the operands.
    wins = op(">" if name.startswith("max") else "<", a.expr, b.expr)
    take_a = op("or", wins, _is_nan(b if name.endswith("numf") else a))
    if "imum" in name:  # These order -0.0 below 0.0.
        negative = op("signbit", (b if name.startswith("max") else a).expr)
        take_a = op("or", *take_a.args, op("and", op("==", a.expr, b.expr), negative))
    return Scalar(op("if", take_a, a.expr, b.expr), a.dtype)


def _binary(_: Translator, source: Any, a: Scalar, b: Scalar) -> Scalar:
    return binary(source.name[6:], a, b, _is_exact(source), promises(source, "nnan", "fast"))


def _constant(_: Translator, source: Any) -> Scalar:
    dtype = dtype_of(source.results[0].type)
    return constant(source.attributes["value"].value, dtype)


def _call(name: str, *args: Scalar) -> Scalar:
    return Scalar(op(name, *(arg.expr for arg in args)), args[0].dtype)


def _function(name: str, *args: Scalar) -> Scalar:
    """An f32 is rounded from the double result, which makes it right to the last bit nearly always."""
    if args[0].dtype != "float32" or name in ("copysign", "fma"):
        return _call(name, *args)
    return Scalar(cast("float32", op(name, *(cast("float64", arg.expr) for arg in args))), "float32")


def _compare_floats(_: Translator, source: Any, a: Scalar, b: Scalar) -> Scalar:
    def test(symbol: str) -> Expr:
        return op(symbol, a.expr, b.expr)

    differ, unordered = op("or", test("<"), test(">")), op("or", _is_nan(a), _is_nan(b))
    # In the order of arith's CmpFPredicate. An unordered test is the negation of an ordered one.
    ordered = [Const(False), *map(test, ("==", ">", ">=", "<", "<=")), differ, op("not", unordered)]
    negations = {8: 6, 9: 5, 10: 4, 11: 3, 12: 2, 13: 1, 14: 7, 15: 0}
    predicate = source.attributes["predicate"].value
    return Scalar(ordered[predicate] if predicate < 8 else op("not", ordered[negations[predicate]]), "bool")


def _compare_integers(_: Translator, source: Any, a: Scalar, b: Scalar) -> Scalar:
    predicate = source.attributes["predicate"].value
    symbol = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")[predicate]
    return integers.compare(symbol, a, b, is_signed=predicate < 6)


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    if "int" not in a.dtype:
        return Scalar(op("if", condition.expr, a.expr, b.expr), a.dtype)
    span = min(a.span[0], b.span[0]), max(a.span[1], b.span[1])
    return Scalar(op("if", condition.expr, integers.full_width(a), b.expr), a.dtype, span)


def _conversion(reading: Callable[[Scalar], Expr]) -> Handler:
    def convert(_: Translator, source: Any, a: Scalar) -> Scalar:
        if "roundingmode" in source.attributes and source.attributes["roundingmode"].value != 0:
            raise UnconvertibleError("only rounding to nearest is supported")
        dtype = dtype_of(source.results[0].type)
        return Scalar(cast(dtype, reading(a)), dtype)

    return convert


def _to_unsigned(_: Translator, source: Any, a: Scalar) -> Scalar:
    dtype = dtype_of(source.results[0].type)
    signed = cast("int64", a.expr)  # A negative number wraps around, as in NumPy.
    if bits(dtype) < 64:
        return integers.wrapped(signed, dtype)
    return Scalar(op("if", op("<", a.expr, ZERO), signed, cast(dtype, cast("uint64", a.expr))), dtype)


def _resize(_: Translator, source: Any, a: Scalar) -> Scalar:
    return integers.resize(a, dtype_of(source.results[0].type), is_signed=not source.name.endswith("ui"))


def _add_with_carry(t: Translator, _: Any, a: Scalar, b: Scalar) -> list[Scalar]:
    total = t.bind(integers.arithmetic("+", a, b, exact=False))
    return [total, integers.compare("<", total, a, is_signed=False)]


def _multiply_extended(_: Translator, source: Any, a: Scalar, b: Scalar) -> list[Scalar]:
    if not 1 < bits(a.dtype) < 64:
        raise UnconvertibleError("only i8, i16 and i32 are supported")
    is_signed = "mulsi" in source.name
    x, y = (cast("int64", v.expr) if is_signed else cast("uint64", integers.unsigned(v)) for v in (a, b))
    high = op(">>", op("*", x, y), Const(bits(a.dtype)))
    return [integers.arithmetic("*", a, b, exact=False), integers.wrapped(high, a.dtype)]


def _absolute(_: Translator, __: Any, a: Scalar) -> Scalar:
    zero = constant(0, a.dtype)
    return select(integers.compare("<", a, zero), integers.arithmetic("-", zero, a, exact=False), a)


def _divide(t: Translator, source: Any, a: Scalar, b: Scalar) -> Scalar:
    """Dividing data by zero, or the lowest integer by -1, would end the process."""
    kind, is_signed = _DIVISIONS[source.name[6:]], source.name.endswith("si")
    if (
        isinstance(source.results[0].type, ir.IndexType)
        or a.dtype == "bool"
        or b.span[0] > 0
        or b.span[1] < -1
    ):
        return integers.divide(kind, a, b, is_signed)
    zero, one = constant(0, a.dtype), constant(1, a.dtype)
    safe = t.bind(select(integers.compare("==", b, zero), one, b))
    if not is_signed or b.natural:
        return integers.divide(kind, a, safe, is_signed)
    negates = integers.compare("==", b, constant(-1, a.dtype))
    result = integers.divide(kind, a, t.bind(select(negates, one, safe)))
    return result if kind == "%" else select(negates, integers.arithmetic("-", zero, a, exact=False), result)


def _count_bits(_: Translator, source: Any, a: Scalar) -> Scalar:
    word, width = cast("uint64", integers.unsigned(a)), bits(a.dtype)
    if source.name == "math.ctpop":
        return integers.wrapped(op("popcount", word), a.dtype)
    leading = op("-", op("leading_zeros", word), Const(64 - width))
    count = leading if source.name == "math.ctlz" else op("trailing_zeros", word)
    return integers.wrapped(op("if", op("==", a.expr, ZERO), Const(width), count), a.dtype)


def _integer_power(t: Translator, _: Any, base: Scalar, exponent: Scalar) -> Scalar:
    """By squaring. A negative power is 0 unless the base is 1 or -1, whose powers only depend on parity."""
    result, square = t.variable("uint64", ONE), t.variable("uint64", cast("uint64", base.expr))
    left = t.variable("uint64", cast("uint64", exponent.expr))
    step = (
        Assign(result, op("if", op("&", left, ONE), op("*", result, square), result)),
        Assign(square, op("*", square, square)),
        Assign(left, op(">>", left, ONE)),
    )
    t.body.append(While(op("!=", left, ZERO), step))
    vanishes = op(
        "and", op("<", exponent.expr, ZERO), op("!=", base.expr, ONE), op("!=", base.expr, Const(-1))
    )
    return integers.wrapped(op("if", vanishes, ZERO, result), base.dtype)


def _classify(_: Translator, source: Any, a: Scalar) -> Scalar:
    size, infinity = op("abs", a.expr), constant(np.inf, a.dtype).expr
    finite, tiny = op("<", size, infinity), constant(float(np.finfo(a.dtype).tiny), a.dtype).expr
    tests = {"isnan": _is_nan(a), "isinf": op("==", size, infinity), "isfinite": finite}
    return Scalar(tests.get(source.name[5:], op("and", finite, op(">=", size, tiny))), "bool")


def _clamp(t: Translator, _: Any, a: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return binary("maximumf", t.bind(binary("minimumf", a, high)), low)


def _each(prefix: str, names: str, handler: Handler) -> dict[str, Handler]:
    return {f"{prefix}.{name}": handler for name in names.split()}


HANDLERS: dict[str, Handler] = {
    "arith.constant": _constant,
    **_each("arith", "addf subf mulf divf addi subi muli andi ori xori maxsi minsi maxui minui", _binary),
    **_each("arith", " ".join(_EXTREMES), _binary),
    "arith.negf": lambda t, o, a: _call("neg", a),
    **_each("arith", " ".join(_DIVISIONS), _divide),
    **_each("arith", "shli shrsi shrui", lambda t, o, a, b: integers.shift(o.name[6:], a, b, _is_exact(o))),
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    **_each("arith", "extsi extui trunci index_cast index_castui", _resize),
    **_each("arith", "extf truncf fptosi", _conversion(lambda a: a.expr)),
    "arith.sitofp": _conversion(lambda a: integers.signed(a).expr),
    "arith.uitofp": _conversion(integers.unsigned),
    "arith.fptoui": _to_unsigned,
    "arith.addui_extended": _add_with_carry,
    **_each("arith", "mulsi_extended mului_extended", _multiply_extended),
    **dict.fromkeys(_FUNCTIONS, lambda t, o, *args: _function(_FUNCTIONS[o.name], *args)),
    "math.absf": lambda t, o, a: _call("abs", a),
    "math.absi": _absolute,
    "math.rsqrt": lambda t, o, a: _call("/", constant(1, a.dtype), _function("sqrt", a)),
    "math.sincos": lambda t, o, a: [_function("sin", a), _function("cos", a)],
    "math.fpowi": lambda t, o, a, n: _function("pow", a, Scalar(cast("float64", n.expr), "float64")),
    "math.ipowi": _integer_power,
    "math.clampf": _clamp,
    **_each("math", "ctlz cttz ctpop", _count_bits),
    **_each("math", "isnan isinf isfinite isnormal", _classify),
    # Any value will do for an undefined one.
    **dict.fromkeys(("ub.poison", "llvm.mlir.undef"), lambda t, o: constant(0, dtype_of(o.results[0].type))),
}
