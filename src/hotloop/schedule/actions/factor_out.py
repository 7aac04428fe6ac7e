"""Turns `(s * A) @ B` into `s * (A @ B)`, so that the scaled copy of `A` need not be stored.

Legal when the copy is made for this product alone, and neither `s` nor `A` changes before the product. Like a
reordered sum, it changes only the rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError
from hotloop.schedule.place import Place, find_call
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.expr import ZERO, Expr, Load, Name, Op, mentioned, op
from hotloop.tree.nodes import Assign, Body, Call, Loop, Node, Operand, Tree
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import storage, usage, written


@dataclass(frozen=True)
class FactorOut(Action):
    name = "factor_out"
    summary = "moved {n} scalar factor{s} out of matrix products"
    call: str

    def apply(self, tree: Tree) -> Tree:
        place, call = find_call(tree, self.call)
        results = [operand for operand in call.operands if operand.written]
        for operand in call.operands if call.kind == "MatMul" and len(call.operands) == 3 else ():
            if found := _scaled_copy(place, call, operand):
                at, factor, source = found
                operands = tuple(replace(o, element=source) if o is operand else o for o in call.operands)
                variables = [place.fresh(f"{call.label}_i") for _ in results[0].shape]
                element = element_at(results[0].element, [Name(variable) for variable in variables])
                scale = nest(variables, results[0].shape, (Assign(element, op("*", factor, element)),))
                between = place.siblings[at + 1 : place.position]
                count, place.position = place.position - at + 1, at
                return place.replaced((*between, replace(call, operands=operands), *scale), count)
        raise IllegalError(f"{self.call} is not a product with a scaled copy")

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Call) and node.kind == "MatMul":
            yield cls(node.label)


def _scaled_copy(place: Place, call: Call, operand: Operand) -> tuple[int, Expr, Load] | None:
    """The position of the nest `operand = factor * source`, the factor, and the source as a block."""
    tree, name = place.tree, operand.element.array
    array, (reads, writes) = tree.arrays[name], usage(tree.body)
    whole = operand.element.index == position(len(array.shape)) and operand.shape == array.shape
    aliased = any(other.base == name for other in tree.arrays.values())
    at = next(
        (n for n, node in enumerate(place.siblings[: place.position]) if name in written((node,))), None
    )
    if (
        at is None
        or not whole
        or aliased
        or array.role != "temporary"
        or not reads[name] == writes[name] == 1
    ):
        return None
    node, index = place.siblings[at], []
    for size in array.shape:
        if not isinstance(node, Loop) or (node.start, node.stop, node.step, len(node.body)) != (
            ZERO,
            size,
            1,
            1,
        ):
            return None
        index.append(Name(node.var))
        node = node.body[0]
    if not (
        isinstance(node, Assign)
        and node.target.index == tuple(index)
        and isinstance(node.value, Op)
        and node.value.op == "*"
    ):
        return None
    changed = {storage(tree, each) for each in written(place.siblings[at + 1 : place.position + 1])}
    if {storage(tree, each) for each in mentioned(node.value)} & changed:
        return None
    for factor, source in (node.value.args, node.value.args[::-1]):
        fixed = not mentioned(factor) & {variable.id for variable in index}
        if (
            fixed
            and isinstance(source, Load)
            and source.index == tuple(index)
            and tree.arrays[source.array].strides is None
        ):
            types = {dtype_of(part, tree) for part in (factor, source, *(o.element for o in call.operands))}
            if types == {array.dtype}:
                return at, factor, Load(source.array, operand.element.index)
    return None
