"""`kernel.c` and `kernel.h`: a schedule as one C function that is right for all sizes and for any arrays."""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count

from hotloop.codegen.c import Version, parameters, preamble, reachable, write_version
from hotloop.codegen.c.blas import uses_blas
from hotloop.codegen.c.expressions import Expressions
from hotloop.codegen.c.frames import Function
from hotloop.codegen.c.names import Names, identifier
from hotloop.codegen.c.style import PLAIN, Style
from hotloop.codegen.c.text import comment
from hotloop.codegen.constants import TYPES
from hotloop.runtime.compiler import FLAGS, vector_bytes
from hotloop.runtime.interface import KernelCode
from hotloop.runtime.layout import is_result
from hotloop.tree.blocks import span
from hotloop.tree.nodes import Tree
from hotloop.tree.sizes import size_text
from hotloop.tree.types import read_as
from hotloop.tree.walk import storage, written

_OVERLAP = """\
HOTLOOP_INLINE bool hl_overlap(const void *a, int64_t a_bytes, const void *b, int64_t b_bytes) {
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}"""


@dataclass(frozen=True)
class _Part:
    name: str
    purpose: str
    tree: Tree
    version: Version


def kernel_parameters(tree: Tree, original: Tree | None) -> list[str]:
    """Those of both versions, in the order of `parameters`."""
    names = {name for each in (tree, original) if each for name in parameters(each)}
    first = dict.fromkeys(
        name for name in (*tree.arguments, *parameters(tree)) if name in tree.arrays or name in tree.arguments
    )
    return [*(name for name in first if name in names), *sorted(names - set(first))]


def write_kernel(
    tree: Tree, original: Tree | None, steps: Sequence[str] = (), style: Style = PLAIN
) -> KernelCode:
    """`original` runs where arguments overlap. Without it, they must not. Raises UnsupportedError."""
    given, trees = kernel_parameters(tree, original), [each for each in (original, tree) if each]
    symbols = {name: dtype for each in trees for name, dtype in each.symbols.items() if name in given}
    outer = replace(
        tree, arrays={n: a for n, a in tree.arrays.items() if n in given}, symbols=symbols, body=(), free=()
    )
    changed = {storage(each, name) for each in trees for name in written(each.body)}
    code, slots, parts = Expressions(outer), count(), []
    names, function = code.names, f"tuned_{identifier(tree.name).strip('_')}"

    def call(
        name: str, purpose: str, own: Tree, sizes: Mapping[str, int] | None = None, overlapping: bool = False
    ) -> str:
        numbers = count(1)
        version = write_version(
            own,
            parameters(own),
            lambda: f"&hl_spare[{next(slots)}]",
            sizes=sizes,
            overlapping=overlapping,
            style=style,
            naming=lambda: f"{name}_{next(numbers)}",
        )
        parts.append(_Part(name, purpose, own, version))
        return f"return {name}({', '.join(names[each] for each in parameters(own))});"

    lines = []
    if tests := _overlap_tests(outer, code, list(filter(is_result, given)), given):
        lines += [_if_any(tests), '    return "a result overlaps another array";']
    arguments = [name for name in given if not is_result(name)]
    at_risk = _overlap_tests(outer, code, changed, arguments)
    if original and at_risk:
        lines.append(_if_any(at_risk))
        lines.append(
            "    "
            + call(
                "hl_as_written",
                "The program as written, for arguments that overlap.",
                original,
                overlapping=True,
            )
        )
    if sizes := dict(tree.specialized):
        lines.append(f"if ({' && '.join(f'{names[name]} == {value}' for name, value in sizes.items())})")
        lines.append(
            "    "
            + call(
                "hl_at_tuned_sizes",
                "The schedule, with the sizes that it was tuned for as constants.",
                tree,
                sizes,
            )
        )
    lines.append(call("hl_at_any_size", "The schedule, for any sizes.", tree))

    versions = [part.version for part in parts]
    users: list[Function | Version] = [*versions, *reachable([f for each in versions for f in each.callees])]
    libraries = ("openblas",) * any(uses_blas(user.helpers) for user in users) + ("m",)
    signature = f"const char *{function}({_declarations(outer, given, changed)})"
    flags = ("-mprefer-vector-width=512",) * (style.widest and vector_bytes(widest=True) == 64)
    spares = next(slots)
    release = f"    for (int slot = 0; slot < {spares}; ++slot)\n"
    release += "        __builtin_free(__atomic_exchange_n(&hl_spare[slot], 0, __ATOMIC_ACQ_REL));\n"
    source = [
        _introduction(tree, steps, flags, libraries),
        preamble(*users, Version("", code.helpers, (), ())),
        *[f"static hl_block *hl_spare[{spares}];\n"] * bool(spares),
        *(_definition(part, changed) for part in parts),
        f"{signature} {{\n    " + "\n    ".join(lines) + "\n}\n",
        f"void {function}_release(void) {{\n{release * bool(spares)}}}\n",
    ]
    header = _header(outer, given, changed, function, signature, bool(original) or not at_risk)
    return KernelCode("\n".join(source), header, _entry(outer, given, function), libraries, flags)


def _is_array(tree: Tree, name: str) -> bool:
    return name in tree.arrays and bool(tree.arrays[name].shape)


def _ctype(tree: Tree, name: str) -> str:
    return TYPES[tree.arrays[name].dtype if name in tree.arrays else read_as(tree.symbols[name])]


def _declarations(tree: Tree, given: Sequence[str], changed: Collection[str]) -> str:
    names = Names(tree)

    def one(name: str) -> str:
        if not _is_array(tree, name):
            return f"{_ctype(tree, name)} {names[name]}"
        return f"{'const ' * (name not in changed)}{_ctype(tree, name)} *{names[name]}"

    return ", ".join(map(one, given)) or "void"


def _if_any(tests: Sequence[str]) -> str:
    return "if (" + "\n        || ".join(tests) + ")"


def _overlap_tests(
    tree: Tree, code: Expressions, changed: Collection[str], names: Sequence[str]
) -> list[str]:
    def extent(name: str) -> str:
        code.helpers["hl_overlap"] = _OVERLAP
        own = code.names[name]
        return f"{own}, sizeof *{own} * ({code.index(span(tree.arrays[name])).text})"

    arrays = [name for name in names if _is_array(tree, name)]
    pairs = (pair for pair in combinations(sorted(arrays), 2) if any(name in changed for name in pair))
    return [f"hl_overlap({extent(a)}, {extent(b)})" for a, b in pairs]


def _definition(part: _Part, changed: Collection[str]) -> str:
    nests = "".join(
        f"static {each.signature} {{\n{each.body}\n}}\n\n" for each in reachable(part.version.callees)
    )
    declared = _declarations(part.tree, parameters(part.tree), changed)
    outermost = f"static const char *{part.name}({declared}) {{\n{part.version.body}\n}}\n"
    return f"{comment(part.purpose)}\n\n{nests}{outermost}"


def _block(paragraphs: Sequence[str]) -> str:
    """A comment. A paragraph that begins with a space is kept as one line."""
    safe = (comment(each)[3:-3] for each in paragraphs)
    lines = [line for each in safe for line in ([each] if each[:1] in " " else textwrap.wrap(each, 100))]
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */"


def _introduction(tree: Tree, steps: Sequence[str], flags: Sequence[str], libraries: Sequence[str]) -> str:
    paragraphs = [
        f"`{tree.name}`, as hotloop tuned it. kernel.h describes the function. Build it with gcc or clang:",
        f"    gcc {' '.join((*FLAGS, *flags))} -c kernel.c",
        f"and link with -fopenmp {' '.join(f'-l{name}' for name in libraries)}. "
        "Options such as -ffast-math change its results.",
        *["", "The schedule:"] * bool(steps),
        *(f"    {step}" for step in steps),
    ]
    return _block(paragraphs) + "\n"


def _header(
    tree: Tree,
    given: Sequence[str],
    changed: Collection[str],
    function: str,
    signature: str,
    may_overlap: bool,
) -> str:
    names, lines = Names(tree), []
    for name in (name for name in given if _is_array(tree, name)):
        array = tree.arrays[name]
        use = (
            "a result, which you pass filled with zeros"
            if is_result(name)
            else "written"
            if name in changed
            else "only read"
        )
        steps = (
            f", with strides of ({', '.join(map(size_text, array.strides))}) elements"
            if array.strides
            else ""
        )
        lines.append(
            f"    {names[name]}{''.join(f'[{size_text(size)}]' for size in array.shape)}{steps}: {use}"
        )
    paragraphs = [
        f"`{tree.name}`, as hotloop tuned it. Arrays are in row-major order, and none may be empty:",
        *lines,
        f"Arguments {'may' if may_overlap else 'must not'} overlap, and a result must overlap nothing. "
        "Sizes and indices are not checked. "
        "Several threads may call it at once. It returns a null pointer, or the cause of a failure.",
    ]
    guard = f"{function.upper()}_H"
    return f"""\
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{_block(paragraphs)}
{signature};

/* Frees the temporary arrays, which are otherwise kept for the next call. */
void {function}_release(void);

#ifdef __cplusplus
}}
#endif
#endif
"""


def _entry(tree: Tree, given: Sequence[str], function: str) -> str:
    values = (
        f"{'*' * (not _is_array(tree, name))}({_ctype(tree, name)} *)args[{n}]"
        for n, name in enumerate(given)
    )
    return f"""
const char *hotloop_entry(void **args) {{ return {function}({", ".join(values)}); }}
void hotloop_leave(void) {{ {function}_release(); }}
"""
