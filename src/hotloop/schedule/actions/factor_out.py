"""Turns `(s * A) @ B` into `s * (A @ B)`, so that the scaled copy of `A` need not be stored.

Legal when the copy is made for this product alone, and neither `s` nor `A` changes before the product.
Where `A @ B` overflows, or a large `s` could magnify an underflow, loops compute it again as it was written.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError
from hotloop.schedule.cursor import Cursor, find_call
from hotloop.schedule.lowering import lowered
from hotloop.schedule.overflow import overflow_test
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.dtypes import component
from hotloop.tree.expr import ZERO, Expr, Load, Name, Op, mentioned, op, operands
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Loop, Node, Operand, Tree
from hotloop.tree.routines import Contraction
from hotloop.tree.types import dtype_of, number
from hotloop.tree.walk import map_expressions, storage, usage, written

_LARGEST_FACTOR = 2**20


@dataclass(frozen=True)
class FactorOut(Action):
    name = "factor_out"
    summary = "moved {n} scalar factor{s} out of matrix products"
    call: str

    def apply(self, tree: Tree) -> Tree:
        cursor, call = find_call(tree, self.call)
        for operand in (
            call.operands if call.kind == "MatMul" and isinstance(call.routine, Contraction) else ()
        ):
            if found := _scaled_copy(cursor, call, operand):
                at, factor, source = found
                operands = tuple(replace(o, element=source) if o is operand else o for o in call.operands)
                scale = _scaling(cursor, call, operand, factor, source)
                between = cursor.siblings[at + 1 : cursor.position]
                count, cursor.position = cursor.position - at + 1, at
                return cursor.replaced((*between, replace(call, operands=operands), *scale), count)
        raise IllegalError(f"{self.call} is not a product with a scaled copy")

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Call) and node.kind == "MatMul":
            yield cls(node.label)


def _scaling(cursor: Cursor, call: Call, copy: Operand, factor: Expr, source: Load) -> Body:
    """What follows the product of the unscaled operands."""
    (result,) = (operand for operand in call.operands if operand.written)
    dtype = cursor.tree.arrays[result.element.array].dtype

    def unfactored(part: Expr) -> Expr:
        is_copy = isinstance(part, Load) and part.array == copy.element.array
        return op("*", factor, Load(source.array, operands(part))) if is_copy else part

    scale = Load(cursor.declare(f"{call.label}_scale", Array(dtype, ())))
    test, overflowed = overflow_test(cursor, call.label, result, dtype)
    unsafe = op(
        "or", overflowed, op("not", op("<=", op("abs", scale), number(_LARGEST_FACTOR, component(dtype))))
    )
    again = map_expressions(lowered(cursor, replace(call, label=f"{call.label}_again")), unfactored)
    variables = [cursor.fresh(f"{call.label}_i") for _ in result.shape]
    element = element_at(result.element, [*map(Name, variables)])
    # A sum starts from 0.0, so it is never -0.0.
    scaled = Assign(element, op("+", number(0, dtype), op("*", scale, element)))
    flag = Load(cursor.declare(f"{call.label}_unsafe", Array("bool", ())))
    return (
        Assign(scale, factor),
        *test,
        Assign(flag, unsafe),
        If(flag, (*again, Assign(scale, number(1, dtype)))),
        *nest(variables, result.shape, (scaled,)),
    )


def _scaled_copy(cursor: Cursor, call: Call, operand: Operand) -> tuple[int, Expr, Load] | None:
    """The position of the nest `operand = factor * source`, the factor, and the source as a block."""
    tree, name = cursor.tree, operand.element.array
    array, (reads, writes) = tree.arrays[name], usage(tree.body)
    whole = operand.element.index == position(len(array.shape)) and operand.shape == array.shape
    aliased = any(other.base == name for other in tree.arrays.values())
    at = next(
        (n for n, node in enumerate(cursor.siblings[: cursor.position]) if name in written((node,))), None
    )
    if (
        at is None
        or not whole
        or aliased
        or array.role != "temporary"
        or not reads[name] == writes[name] == 1
    ):
        return None
    node, index = cursor.siblings[at], []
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
    changed = {storage(tree, each) for each in written(cursor.siblings[at + 1 : cursor.position + 1])}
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
