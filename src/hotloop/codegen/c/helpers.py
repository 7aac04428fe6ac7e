"""The small C functions that generated code calls. A file holds only those that it needs."""

import re

from hotloop.codegen.c import inline_log
from hotloop.codegen.constants import TYPES
from hotloop.codegen.inline_exp import Spelling, exp_of
from hotloop.codegen.vector_math import AVAILABLE, INEXACT_AT_POWERS, SINCE_GLIBC
from hotloop.tree.dtypes import component, kind

Helpers = dict[str, str]
"""Definitions by name, each after those that it uses."""

HEAD = """\
#include <stdbool.h>
#include <stdint.h>

/* Each operation rounds as it is written. Only hl_muladd may fuse a product into a sum. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#define HOTLOOP_WITHOUT(...)
#else
#pragma GCC optimize("fp-contract=off")
#define HOTLOOP_WITHOUT(...) __attribute__((optimize("fp-contract=off", __VA_ARGS__)))
#endif
#if defined(__x86_64__) && !defined(__clang__)
#define HOTLOOP_NO_GATHER __attribute__((target("tune=generic")))
#else
#define HOTLOOP_NO_GATHER
#endif
#define HOTLOOP_INLINE static inline __attribute__((always_inline))
"""


MEMORY = """\
void *aligned_alloc(__SIZE_TYPE__, __SIZE_TYPE__);
int madvise(void *, __SIZE_TYPE__, int);

/* A temporary belongs to the call that took it. Its block then waits for the next call, which so takes no
   page faults. */
typedef struct hl_block { struct hl_block **home; uint64_t bytes; char padding[48]; } hl_block;

__attribute__((malloc, noinline, assume_aligned(64), unused))
static void *hl_take(hl_block **home, int64_t count, uint64_t size) {
    if (count < 0) count = 0;
    if ((uint64_t)count > (INT64_MAX - 128) / size) return 0;
    uint64_t bytes = (count * size + 63) / 64 * 64;
    hl_block *block = home ? __atomic_exchange_n(home, 0, __ATOMIC_ACQ_REL) : 0;
    if (!block || block->bytes < bytes) {
        __builtin_free(block);
        if (!(block = aligned_alloc(64, 64 + bytes))) return 0;
        block->home = home, block->bytes = bytes;
#ifdef __linux__
        /* Huge pages, from the size at which NumPy asks for them. */
        if (bytes >= 1 << 22) madvise((void *)(((uintptr_t)block | 4095) + 1), bytes - 4096, 14);
#endif
    }
    return block + 1;
}

__attribute__((noinline, unused)) static void hl_give_back(void *array) {
    hl_block *block = array ? (hl_block *)array - 1 : 0;
    __builtin_free(block && block->home ? __atomic_exchange_n(block->home, block, __ATOMIC_ACQ_REL) : block);
}

HOTLOOP_INLINE void hl_at_exit(void *variable) {
    void *array;
    __builtin_memcpy(&array, variable, sizeof array);
    hl_give_back(array);
}
#define HOTLOOP_TEMPORARY __attribute__((cleanup(hl_at_exit)))
"""

ROUNDED = """\
/* GCC 12 would fuse some products into a difference all the same. */
#if __GNUC__ == 12
#define hl_rounded __builtin_assoc_barrier
#else
#define hl_rounded
#endif"""

# Unlike the library's, it can run in SIMD. Powers of two keep the squares in range.
_HYPOT = """
    double x = __builtin_fabs(a), y = __builtin_fabs(b), sum = x + y;
    double down = sum > 0x1p500 ? 0x1p-600 : 1, scale = sum < 0x1p-500 ? 0x1p600 : down;
    double up = sum > 0x1p500 ? 0x1p600 : 1, back = sum < 0x1p-500 ? 0x1p-600 : up;
    double size = __builtin_sqrt(x * scale * (x * scale) + y * scale * (y * scale)) * back;
    return (x == __builtin_inf()) | (y == __builtin_inf()) ? __builtin_inf() : size;
"""

# By operator and kinds of type: the parameters and the body. `T` is the type, and `U` its unsigned form.
_BODIES = {
    ("min", "biuf"): ("T a, T b", "return a < b ? a : b;"),
    ("max", "biuf"): ("T a, T b", "return a > b ? a : b;"),
    ("minimum", "f"): ("T a, T b", "T least = a < b ? a : b; return a != a ? a : least;"),
    ("maximum", "f"): ("T a, T b", "T most = a > b ? a : b; return a != a ? a : most;"),
    ("where", "biufcV"): ("bool test, T a, T b", "return test ? a : b;"),
    ("floor_div", "iu"): ("T a, T b", "return a / b - (a % b != 0 && (a < 0) != (b < 0));"),
    ("mod", "iu"): ("T a, T b", "T r = a % b; return r != 0 && (r < 0) != (b < 0) ? r + b : r;"),
    ("floor_div", "f"): ("T a, T b", "return FLOOR((T)(a / b));"),
    ("mod", "f"): ("T a, T b", "return a - (T)((T)FLOOR((T)(a / b)) * b);"),
    ("ceil_div", "iu"): ("T a, T b", "return (T)((U)a + (U)b - 1) / b;"),
    ("power", "iu"): (
"T a, int64_t n", "U y = 1; for (U x = a; n > 0; n /= 2, x *= x) if (n & 1) y *= x; return y;",),
    ("power", "fc"): (
        "T a, int64_t n",
        "T y = n ? a : 1; for (int64_t k = n < 0 ? -n : n; k > 1; --k) y *= a; return n < 0 ? 1 / y : y;",
    ),
    ("abs", "iu"): ("T a", "return a < 0 ? -(U)a : (U)a;"),
    ("abs", "c"): ("T z", f"R a = __real__ z, b = __imag__ z;{_HYPOT}"),
    ("hypot", "f"): ("T a, T b", _HYPOT),
    ("sign", "iuf"): ("T a", "return (a > 0) - (a < 0);"),
    ("heaviside", "iuf"): ("T a, T b", "return a < 0 ? 0 : a > 0 ? 1 : b;"),
    ("gcd", "iu"): (
        "T a, T b",
        "U x = a < 0 ? -(U)a : (U)a, y = b < 0 ? -(U)b : (U)b; "
"while (y) { U r = x % y; x = y, y = r; } return x;",
    ),
    ("lcm", "iu"): (
        "T a, T b",
        "U x = a < 0 ? -(U)a : (U)a, y = b < 0 ? -(U)b : (U)b, g = x, h = y; "
        "while (h) { U r = g % h; g = h, h = r; } return g ? x / g * y : 0;",
    ),
    ("leading_zeros", "u"): ("T a", "return a ? __builtin_clzll(a) : 64;"),
    ("trailing_zeros", "u"): ("T a", "return a ? __builtin_ctzll(a) : 64;"),
    ("ldexp", "f"): ("T a, int64_t n", "return LDEXP(a, n < -9999 ? -9999 : n > 9999 ? 9999 : n);"),
    ("muladd", "f"): (
        "T a, T b, T c",
        "\n#if defined(__FMA__) || defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)\n"
        "    return FMA(a, b, c);\n#else\n    return a * b + c;\n#endif\n",
    ),
}  # fmt: skip
_SPELLED_OUT = {"//": "floor_div", "**": "power"}

_TO_WHOLE = """
    double y = F(x), whole = __builtin_rint(y);
    return __builtin_fabs(y - whole) < 0x1.1p-52 * __builtin_fabs(whole) ? whole : y;
"""
_WITHOUT_UNDERFLOW = """
    /* The library computes a result of zero slowly, one lane at a time. A branch would prevent SIMD. */
    union { double real; int64_t bits; } value = {x};
    int64_t keep = (int64_t)(x < -746.0) - 1;
    value.bits &= keep, value.real = F(value.real), value.bits &= keep;
    return value.real;
"""
_AROUND_SIMD = {**dict.fromkeys(INEXACT_AT_POWERS, _TO_WHOLE), "exp": _WITHOUT_UNDERFLOW}
"""What is done around the call `F` of a SIMD function."""

_WORD = "typedef union { float real; uint32_t bits; } hl_word;"
TO_BFLOAT16 = """\
HOTLOOP_INLINE uint16_t hl_to_bfloat16(float x) {
    uint32_t bits;
    __builtin_memcpy(&bits, &x, 4);
    return x != x ? bits >> 16 | 64 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}"""
FROM_BFLOAT16 = """\
HOTLOOP_INLINE float hl_from_bfloat16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float x;
    __builtin_memcpy(&x, &bits, 4);
    return x;
}"""


def unsigned(dtype: str) -> str:
    """The type in which an integer computes without overflow. C would promote a narrower one to `int`."""
    return "uint64_t" if dtype.endswith("64") else "uint32_t"


def _suffix(dtype: str) -> str:
    return "" if component(dtype) == "float64" else "f"


def operator_helper(operator: str, dtype: str, helpers: Helpers) -> str | None:
    """The name of the function for an operator that C lacks, or None for any other."""
    stem = _SPELLED_OUT.get(operator, operator)
    found = next(
        (code for (own, kinds), code in _BODIES.items() if own == stem and kind(dtype) in kinds), None
    )
    if found is None:
        return None
    if (name := f"hl_{stem}_{dtype}") not in helpers:
        words = {"T": TYPES[dtype], "U": unsigned(dtype), "R": TYPES[component(dtype)]}
        words |= {word: f"__builtin_{word.lower()}{_suffix(dtype)}" for word in ("FLOOR", "LDEXP", "FMA")}
        result = "R" if operator == "abs" else "T"
        text = f"HOTLOOP_INLINE {result} {name}({found[0]}) {{ {found[1]} }}".replace(" \n", "\n").replace(
            "\n }", "\n}"
        )
        helpers[name] = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)
    return name


def maths_function(operator: str, dtype: str, count: int, simd: bool, helpers: Helpers) -> str:
    """Declares a function of C's maths library, which is quicker than reading its header."""
    if simd and (operator, dtype) == ("exp", "float32"):
        return _inline_exp(helpers)
    if simd and operator in inline_log.BODIES and dtype == "float32":
        return _inline_log(operator, helpers)
    name = f"{'c' * (kind(dtype) == 'c')}{operator}{_suffix(dtype)}"
    ctype = "float" if dtype == "float16" else TYPES[dtype]
    result, parameters = TYPES[component(dtype)] if name in ("cabs", "cabsf") else ctype, [ctype] * count
    signature = f"({', '.join(parameters)})"
    helpers[name] = f"{result} {name}{signature};"
    if not (simd and operator in SINCE_GLIBC and dtype in ("float32", "float64")):
        return name
    # Under another name, GCC also does not merge a sine and a cosine into a call that has no SIMD version.
    own = f"hl_simd_{name}"
    helpers[own] = (
        f"#if {AVAILABLE} && __GLIBC_MINOR__ >= {SINCE_GLIBC[operator]}\n"
        f'__attribute__((simd("notinbranch"), const, nothrow)) {ctype} {own}{signature} __asm__("{name}");\n'
        f"#else\n#define {own} {name}\n#endif"
    )
    if name not in _AROUND_SIMD:
        return own
    body = _AROUND_SIMD[name].replace("F", own)
    helpers[f"hl_{name}"] = f"HOTLOOP_INLINE {ctype} hl_{name}({ctype} x) {{{body}}}"
    return f"hl_{name}"


def _inline_exp(helpers: Helpers) -> str:
    helpers["hl_word"] = _WORD
    scalar = Spelling(
        floats="float",
        words="uint32_t",
        muladd=str(operator_helper("muladd", "float32", helpers)),
        bits="(hl_word){{.real = {}}}.bits",
        from_bits="(hl_word){{.bits = {}}}.real",
        from_signed="(float)(int32_t)({})",
        mask="-(uint32_t)({})",
        constant="{}",
    )
    helpers["hl_expf"] = f"HOTLOOP_INLINE float hl_expf(float x) {{\n    return {exp_of('x', scalar)};\n}}"
    return "hl_expf"


def _inline_log(operator: str, helpers: Helpers) -> str:
    operator_helper("muladd", "float64" if operator == "pow" else "float32", helpers)
    name = f"hl_{operator}f"
    helpers |= {"hl_word": _WORD, "hl_mantissa": inline_log.LOG_PARTS, name: inline_log.BODIES[operator]}
    return name
