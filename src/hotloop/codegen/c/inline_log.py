"""`log` and `pow` in float32 without a call or a branch, within 1 unit in the last place.

glibc's SIMD versions look values up in tables, and take a zero one lane at a time. Here the argument is split
into m 2^n with m near 1, and the rest is a polynomial. `pow` works in float64, since the exponent multiplies
the logarithm's error.
"""

import math
from collections.abc import Iterable
from functools import reduce

_LOG1P = (
    -0.07622113, 0.12904698, -0.13242978, 0.14181778, -0.16609077, 0.20001976, -0.25001583, 0.33333325,
    -0.49999988,
)  # fmt: skip
"""A minimax fit of (log(1 + f) - f) / f², the highest power first."""
_LOG2 = [2 / (k * math.log(2)) for k in range(13, 0, -2)]
"""The series of log2(m) / s in s², where s = (m - 1) / (m + 1)."""
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(8, -1, -1)]


def _polynomial(dtype: str, terms: Iterable[float], x: str) -> str:
    numbers = (repr(each) + "f" * (dtype == "float32") for each in terms)
    return reduce(lambda total, term: f"hl_muladd_{dtype}({total}, {x}, {term})", numbers)


LOG_PARTS = """\
/* GCC turns some plain choices into branches, which prevent SIMD. */
HOTLOOP_INLINE float hl_pick(bool test, float a, float b) {
    uint32_t mask = -(uint32_t)test, first = (hl_word){.real = a}.bits, second = (hl_word){.real = b}.bits;
    return (hl_word){.bits = (first & mask) | (second & ~mask)}.real;
}

/* x = m 2^n, with m from sqrt(1/2) to sqrt(2). Unless x is positive and finite, n is its logarithm. */
HOTLOOP_INLINE float hl_mantissa(float x, float *n) {
    bool is_tiny = x < 0x1p-126f;
    uint32_t above = (hl_word){.real = x * hl_pick(is_tiny, 0x1p23f, 1)}.bits - 0x3f3504f3;
    float whole = (float)((int32_t)above >> 23) - hl_pick(is_tiny, 23, 0);
    float special = hl_pick(x == 0, -__builtin_inff(), hl_pick(x < 0, __builtin_nanf(""), x));
    *n = hl_pick((x > 0) & (x < __builtin_inff()), whole, special);
    return (hl_word){.bits = (above & 0x7fffff) + 0x3f3504f3}.real;
}"""

BODIES = {
    "log": f"""\
HOTLOOP_INLINE float hl_logf(float x) {{
    float n, f = hl_mantissa(x, &n) - 1;
    float small = hl_muladd_float32({_polynomial("float32", _LOG1P, "f")}, f * f, n * 0x1.7f7d1cp-20f);
    return hl_muladd_float32(n, 0x1.62e4p-1f, f + small);
}}""",
    "pow": f"""\
HOTLOOP_INLINE float hl_powf(float x, float y) {{
    float n, size = __builtin_fabsf(x), m = hl_mantissa(size, &n);
    double s = (m - 1.0) / (m + 1.0), square = s * s;
    double t = y * hl_muladd_float64({_polynomial("float64", _LOG2, "square")}, s, n);
    float rough = (float)t;
    /* The sum rounds to a whole number, and leaves the biased exponent in the lowest bits. */
    union {{ double real; uint64_t bits; }} scale = {{t + (0x1.8p52 + 1023)}};
    double r = t - (scale.real - (0x1.8p52 + 1023));
    scale.bits <<= 52;
    float power = (float)({_polynomial("float64", _EXP2, "r")} * scale.real);
    power = hl_pick(rough < -160, 0, hl_pick(rough > 160, __builtin_inff(), power));
    power = hl_pick((y == 0) | (x == 1) | ((size == 1) & (y == y)), 1, power);
    bool is_whole = __builtin_truncf(y) == y, is_odd = is_whole & (__builtin_truncf(y / 2) != y / 2);
    power = hl_pick(is_odd, __builtin_copysignf(power, x), power);
    return hl_pick((x < 0) & (size < __builtin_inff()) & !is_whole, __builtin_nanf(""), power);
}}""",
}
