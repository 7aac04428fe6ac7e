"""Chooses how a library call is carried out: by one of DaCe's implementations, or as `loops` in the tree.

Every implementation computes the same function. Loops need a result that overlaps no input.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_call
from hotloop.schedule.lowering import lowered
from hotloop.schedule.matrices import BLAS_TYPES
from hotloop.tree.blocks import element_at, position
from hotloop.tree.expr import ONE, ZERO
from hotloop.tree.nodes import Body, Call, Node, Tree
from hotloop.tree.routines import Abort, Contraction, Outside

_IMPLEMENTATIONS = {
    "MatMul": ("OpenBLAS", "pure"),
    "Dot": ("OpenBLAS", "pure"),
    "Transpose": ("OpenBLAS", "pure"),
    "Reduce": ("OpenMP", "pure"),
}


@dataclass(frozen=True)
class Library(Action):
    name = "library"
    summary = "chose the implementation of {n} library call{s}"
    call: str
    implementation: str

    def apply(self, tree: Tree) -> Tree:
        cursor, call = find_call(tree, self.call)
        require(
            self.implementation in implementations(call),
            f"{self.call} has no implementation {self.implementation}",
        )
        if self.implementation == "loops":
            return cursor.replaced(lowered(cursor, call))
        if self.implementation == "OpenBLAS" and not _holds_libraries(call):
            dtypes = {tree.arrays[operand.element.array].dtype for operand in call.operands}
            require(
                len(dtypes) == 1 and dtypes <= set(BLAS_TYPES), "BLAS needs operands of one floating type"
            )
        require(self.implementation != call.implementation, f"{self.call} already uses {self.implementation}")
        call = _stacked(call) if self.implementation == "OpenBLAS" else call
        return cursor.replaced((replace(call, implementation=self.implementation),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Call):
            yield from (
                cls(node.label, name)
                for name in implementations(node)
                if name != "pure" or node.kind != "MatMul"
            )


def _stacked(call: Call) -> Call:
    """A batch of single rows times one matrix is one product of two matrices."""
    shapes = [each.shape for each in sorted(call.operands, key=lambda operand: operand.connector)]
    if (
        not isinstance(call.routine, Contraction)
        or list(map(len, shapes)) != [3, 2, 3]
        or shapes[0][1] != ONE
    ):
        return call
    index = (position(2)[0], ZERO, position(2)[1])
    operands = (
        replace(each, element=element_at(each.element, index), shape=each.shape[::2])
        if each.shape[2:]
        else each
        for each in call.operands
    )
    return replace(call, operands=tuple(operands))


def implementations(call: Call) -> list[str]:
    """Those that run on a CPU without MKL. A MatMul takes the ones of the BLAS routine that it becomes."""
    if _holds_libraries(call):
        return ["OpenBLAS"]
    if isinstance(call.routine, Outside):
        known = _IMPLEMENTATIONS.get(call.kind, call.routine.implementations)
        return [name for name in ("OpenBLAS", "OpenMP", "pure") if name in known]
    return [] if isinstance(call.routine, Abort) else [*_IMPLEMENTATIONS.get(call.kind, ["pure"]), "loops"]


def _holds_libraries(call: Call) -> bool:
    return isinstance(call.routine, Outside) and call.routine.holds_libraries and call.kind != "MatMul"
