"""The C++ at the top of every SDFG that hotloop makes: exact arithmetic, and scratch memory for each call."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from hotloop.codegen.gcc_workarounds import PRAGMAS
from hotloop.codegen.vector_math import AVAILABLE, INEXACT_AT_POWERS, SINCE_GLIBC

_SIMD = 'extern "C" __attribute__((simd("notinbranch")))'
_COSINES = [
    f'{_SIMD} __attribute__((const, nothrow)) double simd_cos(double) __asm__("cos");',
    f'{_SIMD} __attribute__((const, nothrow)) float simd_cosf(float) __asm__("cosf");',
    "#else",
    "#define simd_cos cos",
    "#define simd_cosf cosf",
]
_OWN = re.compile(r"#ifndef HOTLOOP_PRELUDE.*?#endif  // HOTLOOP_PRELUDE\n?", re.DOTALL)
_OWN_SIMD = re.compile(
    rf"#if {re.escape(AVAILABLE)}\n(#if __GLIBC_PREREQ.*\n({re.escape(_SIMD)}.*\n)+#endif\n)*"
    rf"({re.escape(chr(10).join(_COSINES))}\n)?#endif\n?"
)


@cache
def prelude() -> str:
    return files(__package__).joinpath("prelude.h").read_text(encoding="utf-8")


def add_prelude(sdfg: Any, options: str = "") -> None:
    """Before the SDFG's own global code, and only once.

    The compiler's `options` come first, since g++ inlines no function from before they change.
    """
    from dace import Language
    from dace.properties import CodeBlock

    own = sdfg.global_code["frame"].as_string if "frame" in sdfg.global_code else ""
    guard, first, rest = prelude().partition("#include")
    if first + rest not in own:
        sdfg.global_code["frame"] = CodeBlock(guard + options + first + rest + own, Language.CPP)


def simd_declarations(functions: list[str]) -> tuple[str, dict[str, str]]:
    """Their code, and the functions that have another name with it."""
    lines = [f"#if {AVAILABLE}"]
    for name in functions:
        lines.append(f"#if __GLIBC_PREREQ(2, {SINCE_GLIBC[name]})")
        for suffix, ctype in (("", "double"), ("f", "float")):
            parameters = ", ".join([ctype] * (2 if name in ("pow", "atan2") else 1))
            if name + suffix not in INEXACT_AT_POWERS:
                lines.append(f"{_SIMD} {ctype} {name}{suffix}({parameters}) noexcept;")
        lines.append("#endif")
    # GCC merges the sine and cosine of one value into a call that has no SIMD version.
    apart = {"sin", "cos"} <= set(functions)
    renamed = {"cos": "simd_cos", "cosf": "simd_cosf"} if apart else {}
    return "\n".join([*lines, *_COSINES * apart, "#endif", ""]), renamed


def without_own_code(text: str) -> tuple[str, bool]:
    """Global code less what hotloop put there, and whether that declared SIMD functions."""
    text, simd = _OWN_SIMD.subn("", _OWN.sub("", text))
    for pragma in PRAGMAS:
        text = text.replace(pragma, "")
    return text, bool(simd)
