"""Lets the compiler call glibc's SIMD versions of exp, log and the trigonometric functions.

No statement moves. These versions are within 4 units in the last place. They need glibc, GCC and x86-64.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.codegen.vector_math import SINCE_GLIBC, called
from hotloop.schedule.action import Action, require_change
from hotloop.tree.expr import Expr, Op, rewrite
from hotloop.tree.nodes import Assign, Body, Node, Tree
from hotloop.tree.types import dtype_of, narrowest
from hotloop.tree.walk import transform


@dataclass(frozen=True)
class VectorMath(Action):
    name = "vector_math"
    summary = "used SIMD versions of the maths functions"

    def apply(self, tree: Tree) -> Tree:
        require_change(
            called(tree.body) and not tree.vector_math, "there is no maths function left to vectorise"
        )

        def single(part: Expr) -> Expr:
            """DaCe computes a float32 function in double and rounds, which halves the SIMD width."""
            match part:
                case Op("float32", (Op(name, args),)) if name in SINCE_GLIBC:
                    narrow = tuple(narrowest(arg, tree) for arg in args)
                    if {dtype_of(arg, tree) for arg in narrow} == {"float32"}:
                        return Op(name, narrow)
            return part

        def narrowed(node: Node) -> Body:
            if isinstance(node, Assign) and called((node,)) and not node.atomic:
                return (replace(node, value=rewrite(node.value, single)),)
            return (node,)

        return replace(tree, body=transform(tree.body, narrowed), vector_math=True)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Assign) and called((node,)):
            yield cls()
