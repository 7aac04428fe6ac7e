"""Writes out a tree's calls, but for aborts and for products of single matrices that go to BLAS."""

from dataclasses import replace

from hotloop.codegen.c.blas import LETTERS
from hotloop.tree.affine import coefficient
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.expr import Load, Name, UnsupportedError
from hotloop.tree.lowering import LOWERED, as_loops, einsum
from hotloop.tree.nodes import Array, Assign, Body, Call, Node, Operand, Tree
from hotloop.tree.routines import Abort, Contraction, Reduction, Vectors
from hotloop.tree.walk import Namer, declared, storage, transform


def is_blas(call: Call, tree: Tree) -> bool:
    dtypes = {tree.arrays[operand.element.array].dtype for operand in call.operands}
    return (
        isinstance(call.routine, Contraction)
        and call.implementation == "OpenBLAS"
        and len(dtypes) == 1
        and dtypes <= set(LETTERS)
        and all(
            coefficient(index, f"_d{axis}") is not None
            for operand in call.operands
            for index in operand.element.index
            for axis in range(len(operand.shape))
        )
    )


class Lowering:
    """With `overlapping`, any two arguments may share memory."""

    def __init__(self, tree: Tree, overlapping: bool) -> None:
        self.arrays, self._overlapping = dict(tree.arrays), overlapping
        self.tree, self._fresh = replace(tree, arrays=self.arrays), Namer(declared(tree))

    def body(self, body: Body) -> Body:
        return transform(body, self._node)

    def _node(self, node: Node) -> Body:
        if not isinstance(node, Call) or isinstance(node.routine, Abort | Vectors):
            return (node,)
        if not isinstance(node.routine, LOWERED):
            raise UnsupportedError(f"only DaCe can generate code for its {node.kind}")
        (result,) = (operand for operand in node.operands if operand.written)
        if not any(
            self._share(each, result) for each in node.operands if each.connector and not each.written
        ):
            return self._written_out(node)
        name, dtype = self._fresh(f"{node.label}_result"), self.arrays[result.element.array].dtype
        self.arrays[name] = Array(dtype, result.shape)
        staged = replace(result, element=Load(name, position(len(result.shape))))
        call = replace(node, operands=tuple(staged if each is result else each for each in node.operands))
        continues = isinstance(node.routine, Reduction) and node.routine.identity is None
        before = self._copy(result, staged, node) if continues else ()
        return (*before, *self._written_out(call), *self._copy(staged, result, node))

    def _share(self, *operands: Operand) -> bool:
        owners = {storage(self.tree, operand.element.array) for operand in operands}
        return len(owners) == 1 or (
            self._overlapping and all(self.arrays[n].role == "argument" for n in owners)
        )

    def _copy(self, source: Operand, target: Operand, call: Call) -> Body:
        variables = [self._fresh(f"{call.label}_copy") for _ in source.shape]
        new, old = (element_at(each.element, list(map(Name, variables))) for each in (target, source))
        return nest(variables, source.shape, (Assign(new, old, line=call.line),))

    def _written_out(self, call: Call) -> Body:
        if not is_blas(call, self.tree):
            return as_loops(call, self.tree, self._fresh)
        found = einsum(call, self.tree)
        extents = found.extents or {}
        batch = {axis: self._fresh(f"{call.label}_{axis}") for axis in found.axes if axis not in "mkn"}

        def single(operand: Operand, axes: str) -> Operand:
            kept = [axis for axis in axes if axis not in batch]
            index = [Name(batch.get(axis) or f"_d{kept.index(axis)}") for axis in axes]
            return replace(
                operand, element=element_at(operand.element, index), shape=tuple(extents[a] for a in kept)
            )

        one = replace(call, operands=tuple(single(*each) for each in (*found.inputs, found.result)))
        return nest(list(batch.values()), [extents[axis] for axis in batch], (one,))
