"""The maths functions of which glibc has SIMD versions. Only GCC on x86-64 calls those."""

from hotloop.tree.expr import Op, subexpressions
from hotloop.tree.nodes import Assign, Body
from hotloop.tree.walk import walk

_LATER = "tan tanh sinh cosh asin acos atan atan2 asinh acosh atanh erf erfc exp2 expm1 log2 log10 log1p"
SINCE_GLIBC = dict.fromkeys(("exp", "log", "sin", "cos", "pow"), 22) | dict.fromkeys(_LATER.split(), 35)
AVAILABLE = "defined(__GLIBC__) && defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)"
INEXACT_AT_POWERS = ("log10",)
"""By their names in C. With AVX2, that of 1e7 is one unit in the last place above 7, which `ceil` makes 8."""


def called(body: Body) -> list[str]:
    values = (node.value for node, _ in walk(body) if isinstance(node, Assign))
    names = {part.op for value in values for part in subexpressions(value) if isinstance(part, Op)}
    return sorted(names & set(SINCE_GLIBC))
