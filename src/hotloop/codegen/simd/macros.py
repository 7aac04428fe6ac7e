"""Vector types and operations in the vector extensions of GCC and clang, for C and for C++.

They are macros, since a function that takes a wide vector changes with the CPU's ABI. Each uses an x86
instruction where there is one, and is right on any other CPU. An operand may be evaluated several times.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from hotloop.codegen.constants import TYPES
from hotloop.codegen.inline_exp import Spelling, exp_of
from hotloop.codegen.vector_math import AVAILABLE, INEXACT_AT_POWERS, SINCE_GLIBC
from hotloop.tree.dtypes import itemsize, kind

_FEATURES = {16: "__SSE4_1__", 32: "__AVX2__", 64: "__AVX512F__"}


@dataclass
class Macros:
    """Each method gives a name, and notes its definition."""

    lanes: int
    definitions: dict[str, str] = field(default_factory=dict)

    def type(self, dtype: str, lanes: int = 0) -> str:
        """It may lie wherever one of its elements may."""
        name, size = f"hl_{dtype}x{lanes or self.lanes}", itemsize(dtype)
        # `long` and `long long` are both 64-bit integers.
        layout = f"vector_size({size * (lanes or self.lanes)}), aligned({size})" + ", may_alias" * (
            kind(dtype) != "f"
        )
        self.definitions[name] = f"typedef {TYPES[dtype]} {name} __attribute__(({layout}));"
        return name

    def bits(self, dtype: str) -> str:
        return self.type(f"int{8 * itemsize(dtype)}")

    def each(self, dtype: str, lane: Callable[[int], str]) -> str:
        """An expression, not a name."""
        return f"(({self.type(dtype)}){{{', '.join(map(lane, range(self.lanes)))}}})"

    def _define(
        self, stem: str, dtype: str, parameters: str, general: str, test: str = "", fast: str = ""
    ) -> str:
        name = f"hl_{stem}_{dtype}x{self.lanes}"
        text = f"#define {name}({parameters}) {general}"
        if test:
            text = f"#if {test}\n#define {name}({parameters}) {fast}\n#else\n{text}\n#endif"
        self.definitions[name] = text
        return name

    def _x86(self, stem: str, dtype: str, operands: str, masked: str, feature: str = "") -> tuple[str, str]:
        """The test for a built-in function, and its call. AVX-512's have the `masked` operands too."""
        size = itemsize(dtype) * self.lanes
        letters = {"float32": "ps", "float64": "pd", "int32": "sd"}.get(dtype)
        if size not in _FEATURES or not letters:
            return "", ""
        name = f"__builtin_ia32_{'p' * (dtype == 'int32')}{stem}{letters}"
        name += {16: "128" * (dtype == "int32"), 32: "256", 64: "512_mask"}[size]
        feature = feature if feature and size < 64 else _FEATURES[size]
        return f"defined({feature}) && __has_builtin({name})", f"{name}({operands}{masked * (size == 64)})"

    def broadcast(self, dtype: str) -> str:
        """Subtracting zero keeps the sign of zero."""
        return self._define("broadcast", dtype, "x", f"(({TYPES[dtype]})(x) - ({self.type(dtype)}){{0}})")

    def muladd(self, dtype: str) -> str:
        fast = self._x86("vfmadd", dtype, "a, b, c", ", -1, 4", "__FMA__")
        return self._define("muladd", dtype, "a, b, c", "((a) * (b) + (c))", *fast)

    def select(self, dtype: str) -> str:
        bits = self.bits(dtype)
        general = f"(({self.type(dtype)})((({bits})(a) & (m)) | (({bits})(b) & ~(m))))"
        return self._define("select", dtype, "m, a, b", general)

    def extreme(self, name: str, dtype: str) -> str:
        """`min` or `max`, which give `b` if either is NaN."""
        general = f"{self.select(dtype)}(({self.bits(dtype)})((a) {'<' if name == 'min' else '>'} (b)), a, b)"
        fast = self._x86(name, dtype, "a, b", ", a, -1" + ", 4" * (kind(dtype) == "f"))
        return self._define(name, dtype, "a, b", general, *fast)

    def function(self, name: str, dtype: str, count: int, is_inexact: bool) -> str:
        """One of C's maths library. If it may be `is_inexact`, that is a SIMD version."""
        own, parameters = name + "f" * (dtype == "float32"), "abc"[:count]
        general = self.each(
            dtype, lambda n: f"__builtin_{own}({', '.join(f'(({p})[{n}])' for p in parameters)})"
        )
        listed, size = ", ".join(parameters), itemsize(dtype) * self.lanes
        if name == "sqrt":
            return self._define(name, dtype, listed, general, *self._x86(name, dtype, "a", ", a, -1, 4"))
        if is_inexact and own == "expf":
            return self._define("inline_exp", dtype, "a", exp_of("a", self._spelling()))
        if not (is_inexact and name in SINCE_GLIBC and own not in INEXACT_AT_POWERS and size in _FEATURES):
            return self._define(name, dtype, listed, general)
        vector, stem = self.type(dtype), f"simd_{name}"
        symbol = f"_ZGV{'bde'[size // 32]}N{self.lanes}{'v' * count}_{own}"
        test = f"{AVAILABLE} && __GLIBC_MINOR__ >= {SINCE_GLIBC[name]} && defined({_FEATURES[size]})"
        declared = (
            f'{vector} hl{symbol}({", ".join([vector] * count)}) __asm__("{symbol}") __attribute__((const));'
        )
        return self._define(stem, dtype, listed, general, f"{test}\n{declared}", f"hl{symbol}({listed})")

    def _spelling(self) -> Spelling:
        floats, words = self.type("float32"), self.type("uint32")
        return Spelling(
            floats,
            words,
            self.muladd("float32"),
            bits=f"(({words})({{}}))",
            from_bits=f"(({floats})({{}}))",
            from_signed=f"__builtin_convertvector(({self.type('int32')})({{}}), {floats})",
            mask=f"(({words})({{}}))",
            constant=f"{self.broadcast('float32')}({{}})",
        )

    def any(self, dtype: str) -> str:
        """Whether a mask of this type has a lane that is set."""
        size, general = (
            itemsize(dtype) * self.lanes,
            f"(({' | '.join(f'(m)[{n}]' for n in range(self.lanes))}) != 0)",
        )
        if size not in _FEATURES:
            return self._define("any", dtype, "m", general)
        name = "__builtin_ia32_" + {16: "movmskps", 32: "movmskps256", 64: "ptestmd512"}[size]
        words = f"({self.type('int32' if size == 64 else 'float32', size // 4)})(m)"
        fast = f"({name}({f'{words}, {words}, -1' if size == 64 else words}) != 0)"
        return self._define(
            "any", dtype, "m", general, f"defined({_FEATURES[size]}) && __has_builtin({name})", fast
        )

    def stream(self, dtype: str) -> str:
        """A store past the caches, to an aligned place."""
        if (size := itemsize(dtype) * self.lanes) not in _FEATURES:
            return self._define("stream", dtype, "place, v", "((place) = (v))")
        name, words = f"__builtin_ia32_movntdq{8 * size if size > 16 else ''}", f"hl_words{size}"
        self.definitions[words] = (
            f"typedef long long {words} __attribute__((vector_size({size}), may_alias));"
        )
        test, fast = (
            f"defined({_FEATURES[size]}) && __has_builtin({name})",
            f"{name}(({words} *)&(place), ({words})(v))",
        )
        return self._define("stream", dtype, "place, v", "((place) = (v))", test, fast)

    def shuffle(self, dtype: str) -> str:
        general = f"__builtin_shuffle(a, b, ({self.bits(dtype)}){{__VA_ARGS__}})"
        fast = "__has_builtin(__builtin_shufflevector)", "__builtin_shufflevector(a, b, __VA_ARGS__)"
        return self._define("shuffle", dtype, "a, b, ...", general, *fast)

    def complex_product(self, dtype: str) -> str:
        """A statement that leaves (a + bi) (c + di) in x and y as C computes it, which rescues infinities."""
        number = f"__complex__ {TYPES[dtype]}"
        general = (
            f"for (int hl_lane = 0; hl_lane < {self.lanes}; ++hl_lane) {{ \\\n"
            f"    {number} hl_p, hl_q; \\\n"
            "    __real__ hl_p = a[hl_lane], __imag__ hl_p = b[hl_lane]; \\\n"
            "    __real__ hl_q = c[hl_lane], __imag__ hl_q = d[hl_lane]; \\\n"
            "    hl_p *= hl_q, x[hl_lane] = __real__ hl_p, y[hl_lane] = __imag__ hl_p; \\\n}"
        )
        return self._define("complex_product", dtype, "x, y, a, b, c, d", general)
