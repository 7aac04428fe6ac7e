"""Lets the compiler call glibc's SIMD versions of exp, log and the trigonometric functions.

No statement moves. These versions are within 4 units in the last place. Elsewhere than on glibc with GCC on
x86-64 the declarations vanish.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.tree.expr import Expr, Op, rewrite, subexpressions
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.types import converted, dtype_of
from hotloop.tree.walk import transform, walk

_SIMD = 'extern "C" __attribute__((simd("notinbranch")))'
_SINCE_GLIBC = {"exp": 22, "log": 22, "sin": 22, "cos": 22, "pow": 22} | dict.fromkeys(
    (
        "tan",
        "tanh",
        "sinh",
        "cosh",
        "asin",
        "acos",
        "atan",
        "atan2",
        "erf",
        "exp2",
        "expm1",
        "log2",
        "log10",
        "log1p",
    ),
    35,
)
_COSINES = [
    f'{_SIMD} __attribute__((const, nothrow)) double simd_cos(double) __asm__("cos");',
    f'{_SIMD} __attribute__((const, nothrow)) float simd_cosf(float) __asm__("cosf");',
    "#else",
    "#define simd_cos cos",
    "#define simd_cosf cosf",
    "#endif",
]


@dataclass(frozen=True)
class VectorMath(Action):
    name = "vector_math"
    summary = "used SIMD versions of the maths functions"

    def apply(self, tree: Tree) -> Tree:
        called = sorted({name for node, _ in walk(tree.body) for name in _functions(node)})
        require(called and not tree.prelude, "there is no maths function left to vectorise")
        lines = ["#if defined(__GLIBC__) && defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)"]
        for name in called:
            lines.append(f"#if __GLIBC_PREREQ(2, {_SINCE_GLIBC[name]})")
            for suffix, ctype in (("", "double"), ("f", "float")):
                parameters = ", ".join([ctype] * (2 if name in ("pow", "atan2") else 1))
                lines.append(f"{_SIMD} {ctype} {name}{suffix}({parameters}) noexcept;")
            lines.append("#endif")
        apart = {"sin", "cos"} <= set(called)

        def single(part: Expr) -> Expr:
            """DaCe computes a float32 function in double and rounds, which halves the SIMD width."""
            match part:
                case Op("dace.float32", (Op(name, args),)) if name in called:
                    if {dtype_of(arg, tree) for arg in args} == {"float32"}:
                        return Op(part.op, (Op(f"{name}f", args),))
            return part

        def unmerged(part: Expr) -> Expr:
            """GCC merges the sine and cosine of one value into a call that has no SIMD version."""
            match part:
                case Op("cos" | "cosf" as name, (angle,)) if dtype_of(angle, tree) in ("float32", "float64"):
                    return Op(f"simd_{name}", (angle,))
            return part

        def narrowed(node: Node) -> Body:
            if isinstance(node, Assign) and _functions(node) and not node.atomic:
                value = rewrite(converted(node.value, tree.arrays[node.target.array].dtype, tree), single)
                return (Assign(node.target, rewrite(value, unmerged) if apart else value),)
            return (node,)

        lines += _COSINES if apart else ["#endif"]
        return replace(tree, body=transform(tree.body, narrowed), prelude="\n".join([*lines, ""]))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if _functions(node):
            yield cls()


def _functions(node: Node) -> set[str]:
    parts = subexpressions(node.value) if isinstance(node, Assign) else ()
    return {
        "pow" if part.op == "**" else part.op.rpartition(".")[2] for part in parts if isinstance(part, Op)
    } & set(_SINCE_GLIBC)
