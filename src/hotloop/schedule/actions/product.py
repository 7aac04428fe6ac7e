"""Recognises three loops as a matrix product, and makes a library call of them.

Legal for `c[m, n] += factor * a[m, k] * b[k, n]` in a rectangular nest where `c` overlaps nothing that is
read. Like a reordered sum, it changes only the rounding. A factor goes into a copy of the matrix that it was
written with, since scaling the result instead could overflow where the original does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require, require_none
from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.matrices import is_matrix
from hotloop.schedule.negative_zero import settle_sign
from hotloop.schedule.nests import perfect_nest
from hotloop.schedule.overflow import overflow_test
from hotloop.tree.affine import add, bound, is_size, sub
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.expr import (
    ZERO,
    Const,
    Expr,
    Load,
    Name,
    Op,
    mentioned,
    op,
    substitute,
    uncast,
)
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Loop, Node, Operand, Tree
from hotloop.tree.promotion import promoted
from hotloop.tree.reductions import update_operator
from hotloop.tree.routines import Contraction
from hotloop.tree.types import Declared, converted, dtype_of, narrowest, number
from hotloop.tree.walk import changing_names, storage

_HEADROOM = 2**24
"""A sum of this many finite terms does not overflow once each is divided by it."""


@dataclass(frozen=True)
class Product(Action):
    name = "product"
    summary = "recognised {n} matrix product{s}"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        band = perfect_nest(cursor.movable())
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
        moving = changing_names(tree)

        def temporary(stem: str, *axes: Loop) -> Load:
            shape = tuple(largest(extent[loop.var], cursor.around) for loop in axes)
            require(all(is_size(n) and not mentioned(n) & moving for n in shape), "its size has no bound")
            return Load(cursor.declare(stem, Array(tree.arrays[target.array].dtype, shape)), position(2))

        def block(element: Load, *axes: Loop) -> Load:
            at = {loop.var: add(loop.start, name) for loop, name in zip(axes, position(2), strict=True)}
            return element_at(
                Load(element.array, tuple(substitute(i, at) for i in element.index)), position(2)
            )

        label = cursor.fresh("product")
        copies: list[Node] = []

        def matrix(connector: str, value: Expr, *axes: Loop) -> Operand:
            shape = tuple(extent[loop.var] for loop in axes)
            if isinstance(value, Load):
                return Operand(connector, block(value, *axes), shape)
            scaled = temporary(f"{label}_scaled", *axes)
            variables = [cursor.fresh(f"{label}_{loop.var}") for loop in axes]
            at = {loop.var: add(loop.start, Name(var)) for loop, var in zip(axes, variables, strict=True)}
            store = Assign(element_at(scaled, [*map(Name, variables)]), bound(value, at))
            copies.extend(nest(variables, shape, (store,)))
            return Operand(connector, scaled, shape)

        def times(a: Expr, b: Expr) -> Expr:
            return promoted("*", (a, b), Declared({**tree.arrays, **cursor.arrays}, tree.symbols))

        dtype = tree.arrays[target.array].dtype
        result = temporary(f"{label}_result", m, n)
        index = [Name(m.var), Name(n.var)]
        term: Expr = element_at(result, index)
        blocks = (
            matrix("_a", left, m, k),
            matrix("_b", right, k, n),
            Operand("_c", result, (extent[m.var], extent[n.var]), written=True),
        )
        steps: list[Node] = [*copies, Call("MatMul", blocks, Contraction(), label=label)]
        if factors:
            # A small factor of whole terms may be what kept their sum finite.
            again = cursor.fresh(f"{label}_again")
            factor = reduce(times, factors)
            scale = Load(cursor.declare(f"{label}_scale", Array(dtype_of(factor, tree), ())))
            test, overflowed = overflow_test(cursor, label, blocks[2], dtype)
            copies.clear()
            smaller = matrix("_a", op("*", number(1 / _HEADROOM, dtype), left), m, k)
            retry = Call("MatMul", (smaller, *blocks[1:]), Contraction(), label=again)
            rescale = Assign(scale, times(scale, Const(_HEADROOM)))
            steps += [Assign(scale, factor), *test, If(overflowed, (*copies, retry, rescale))]
            term = times(scale, term)
        element = element_at(block(target, m, n), index)
        tables = Declared({**tree.arrays, **cursor.arrays}, tree.symbols)
        sign, written_term = _term(tree, statement)
        # Subtracting 0.0 changes no element, and this is never -0.0.
        minus = promoted("-" if sign == "+" else "+", (number(0, dtype), term), tables)
        total = converted(promoted("-", (element, minus), tables), dtype, tables)
        shifted = bound(written_term, {loop.var: add(loop.start, Name(loop.var)) for loop in (m, n)})
        added = converted(op("neg", shifted) if sign == "-" else shifted, dtype, tables)
        settle = settle_sign(cursor, label, element, added, k)
        update = nest([m.var, n.var], blocks[2].shape, (*settle, Assign(element, total)))
        # BLAS complains of an empty matrix.
        filled = op("and", *(op(">", size, ZERO) for size in extent.values()))
        return cursor.replaced((If(filled, (*steps, *update)),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and len(perfect_nest(node)) == 3:
            yield cls(node.var)


def _term(tree: Tree, statement: Assign) -> tuple[str, Expr]:
    """Whether the statement adds or subtracts, and what."""
    value = uncast(statement.value)
    assert isinstance(value, Op)
    first, second = value.args
    return value.op, second if narrowest(first, tree) == statement.target else first


def match(
    tree: Tree, band: list[Loop], statement: Assign
) -> tuple[tuple[Loop, ...], Expr, Expr, list[Expr]] | None:
    """The loops as m, k and n, the two matrices with their own factors, and the factors of the whole."""
    target, value, variables = statement.target, uncast(statement.value), {loop.var for loop in band}
    dtype = tree.arrays[target.array].dtype
    changing = variables | {target.array}
    if any(loop.step != 1 or (mentioned(loop.start) | mentioned(loop.stop)) & changing for loop in band):
        return None
    if not isinstance(value, Op) or update_operator(tree, statement) != "+":
        return None
    first, second = (narrowest(arg, tree) for arg in value.args)
    if target not in (first, second):
        return None

    def moving(part: Expr) -> list[Expr]:
        """The factors that differ between iterations."""
        if isinstance(part, Op) and part.op == "*":
            return [each for arg in part.args for each in moving(arg)]
        return [part] if mentioned(part) & variables else []

    def fits(side: Expr, rows: Loop, columns: Loop, other: Loop) -> bool:
        match moving(side):
            case [Load() as element] if dtype_of(element, tree) == dtype_of(side, tree) == dtype:
                return is_matrix(tree, element, rows.var, columns.var) and other.var not in mentioned(element)
        return False

    term = second if first == target else first
    factors: list[Expr] = []
    sides = [term]
    while len(sides) == 1 and isinstance(term := sides[0], Op) and term.op == "*":
        factors += [arg for arg in term.args if not moving(arg)]
        sides = [narrowest(arg, tree) for arg in term.args if moving(arg)]
    for (m, k, n), (left, right) in ((a, b) for a in permutations(band) for b in permutations(sides, 2)):
        if (
            fits(left, m, k, n)
            and fits(right, k, n, m)
            and mentioned(target) & variables == {m.var, n.var}
            and (not target.index or m.var not in mentioned(target.index[-1]))
        ):
            return (m, k, n), left, right, factors
    return None
