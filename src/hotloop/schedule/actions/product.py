"""Recognises three loops as a matrix product, and makes a library call of them.

Legal for `c[m, n] += factor * a[m, k] * b[k, n]` in a rectangular nest where `c` overlaps nothing that is
read. Like a reordered sum, it changes only the rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require, require_none
from hotloop.schedule.actions.hoist import is_size, largest
from hotloop.schedule.matrices import is_matrix
from hotloop.schedule.nests import perfect_nest
from hotloop.schedule.place import find_loop
from hotloop.tree.affine import add, sub
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.expr import ZERO, Expr, Load, Name, Op, cast, mentioned, op, substitute
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Loop, Node, Operand, Tree
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import loops, storage, written


@dataclass(frozen=True)
class Product(Action):
    name = "product"
    summary = "recognised {n} matrix product{s}"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        from dace.libraries.blas import MatMul

        place = find_loop(tree, self.loop)
        band = perfect_nest(place.movable())
        statement = band[-1].body[0] if len(band) == 3 and len(band[-1].body) == 1 else None
        if (
            not isinstance(statement, Assign)
            or statement.atomic
            or not (found := match(tree, band, statement))
        ):
            raise IllegalError(f"{self.loop} is not a matrix product")
        (m, k, n), left, right, factors = found
        target = statement.target
        sources = {storage(tree, name) for part in (left, right, *factors) for name in mentioned(part)}
        require_none(sources & {storage(tree, target.array)}, "the result overlaps an input in")
        extent = {loop.var: sub(loop.stop, loop.start) for loop in band}
        shape = tuple(largest(extent[loop.var], place.around) for loop in (m, n))
        moving = written(tree.body) | {loop.var for loop in loops(tree.body)}
        require(
            all(is_size(size) and not mentioned(size) & moving for size in shape), "its size has no bound"
        )

        def block(element: Load, *axes: Loop) -> Load:
            at = {loop.var: add(loop.start, name) for loop, name in zip(axes, position(2), strict=True)}
            return element_at(
                Load(element.array, tuple(substitute(i, at) for i in element.index)), position(2)
            )

        label = place.fresh("product")
        result = Load(
            place.declare(f"{label}_result", Array(tree.arrays[target.array].dtype, shape)), position(2)
        )
        operands = (
            Operand("_a", block(left, m, k), (extent[m.var], extent[k.var])),
            Operand("_b", block(right, k, n), (extent[k.var], extent[n.var])),
            Operand("_c", result, (extent[m.var], extent[n.var]), written=True),
        )
        index = [Name(m.var), Name(n.var)]
        element = element_at(block(target, m, n), index)
        term = reduce(lambda a, b: op("*", a, b), (*factors, element_at(result, index)))
        update = nest(
            [m.var, n.var], operands[2].shape, (Assign(element, op(_sign(statement), element, term)),)
        )
        # BLAS complains of an empty matrix.
        filled = op("and", *(op(">", size, ZERO) for size in extent.values()))
        return place.replaced((If(filled, (Call("MatMul", operands, MatMul(label), label=label), *update)),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and len(perfect_nest(node)) == 3:
            yield cls(node.var)


def _sign(statement: Assign) -> str:
    assert isinstance(statement.value, Op)
    return statement.value.op


def match(
    tree: Tree, band: list[Loop], statement: Assign
) -> tuple[tuple[Loop, ...], Load, Load, list[Expr]] | None:
    """The loops as m, k and n, the two matrices, and the factors that are the same in every iteration."""
    target, value, variables = statement.target, statement.value, {loop.var for loop in band}
    dtype = tree.arrays[target.array].dtype
    changing = variables | {target.array}
    if any(loop.step != 1 or (mentioned(loop.start) | mentioned(loop.stop)) & changing for loop in band):
        return None
    if not (
        isinstance(value, Op) and value.op in "+-" and target in value.args[: 2 if value.op == "+" else 1]
    ):
        return None

    def factors(part: Expr) -> list[Expr]:
        if isinstance(part, Op) and part == cast(dtype, part) and dtype_of(part.args[0], tree) == dtype:
            return factors(part.args[0])
        is_product = isinstance(part, Op) and part.op == "*"
        return [each for arg in part.args for each in factors(arg)] if is_product else [part]  # type: ignore[union-attr]

    parts = factors(value.args[1] if value.args[0] == target else value.args[0])
    fixed = [part for part in parts if not mentioned(part) & variables]
    matrices = [part for part in parts if isinstance(part, Load) and part not in fixed]
    if len(matrices) != 2 or len(fixed) != len(parts) - 2 or {dtype_of(p, tree) for p in matrices} != {dtype}:
        return None
    for (m, k, n), (left, right) in ((a, b) for a in permutations(band) for b in permutations(matrices)):
        roles = ((left, m, k, n), (right, k, n, m))
        if (
            all(is_matrix(tree, e, a.var, b.var) and c.var not in mentioned(e) for e, a, b, c in roles)
            and mentioned(target) & variables == {m.var, n.var}
            and (not target.index or m.var not in mentioned(target.index[-1]))
        ):
            return (m, k, n), left, right, fixed
    return None
