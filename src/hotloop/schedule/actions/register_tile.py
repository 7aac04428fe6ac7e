"""Keeps `width` elements of a row in registers while an outer loop updates them again and again.

Legal under the conditions of `strips`. An element is held only if the nest reaches it in no other way, and
without a branch that might be what keeps it in bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.columns import Columns, independent_columns
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add, coefficient, constant, sub
from hotloop.tree.blocks import nest
from hotloop.tree.expr import Const, Expr, Load, Name, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, If, Let, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import loops, map_expressions, storage, walk, written


@dataclass(frozen=True)
class RegisterTile(Action):
    name = "register_tile"
    summary = "kept the running results of {n} nest{s} in registers"
    loop: str
    width: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        rows = [loop for loop in loops(cursor.loop.body) if is_innermost(loop)]
        require(len(rows) == 1 and 2 <= self.width <= 256, "that needs one innermost loop and a width to 256")
        columns = independent_columns(cursor, rows[0].var)
        outer, (row,), width = columns.outer, columns.chosen, Const(self.width)
        path = (outer, *next(around for node, around in walk(outer.body) if node is columns.inner))
        moving = {storage(tree, name) for name in written(outer.body)} | {n.var for n in loops((outer,))}
        between = [node for node in path if isinstance(node, Loop)]
        require(
            len(between) == len(path)
            and not any((mentioned(n.start) | mentioned(n.stop)) & moving for n in between),
            f"the loops around {row.var} are not rectangular",
        )
        held = {
            target: cursor.declare(
                f"{target.array.strip('_')}_tile", Array(tree.arrays[target.array].dtype, (width,))
            )
            for target in _held(tree, columns, moving - {row.var})
        }
        require(held, f"{self.loop} updates no row again and again")
        block, first, last = (cursor.fresh(f"{row.var}_{stem}") for stem in ("block", "load", "store"))

        def over_lanes(var: str, statements: Body, count: int = self.width, skip: int = 0) -> Body:
            """`statements`, which are written for the row's variable, for lanes of one block."""
            body = columns.at(replace(row, body=statements), add(add(Name(block), Name(var)), skip))
            return nest([var], [Const(count)], body)

        def updates(_: Loop) -> Body:
            body, half = map_expressions(row.body, redirect), self.width // 2
            if not any(isinstance(node, Let) for node, _ in walk(outer.body)):
                return over_lanes(row.var, body)
            # Around a single loop, g++ would jam the outer one, and then gather the rows that data picks.
            second = cursor.copy(over_lanes(row.var, body, self.width - half, half))
            return (*over_lanes(row.var, body, half), *second)

        def lane(target: Load) -> Load:
            return Load(held[target], (sub(Name(row.var), Name(block)),))

        def redirect(part: Expr) -> Expr:
            return lane(part) if isinstance(part, Load) and part in held else part

        tile = (
            *over_lanes(first, tuple(Assign(lane(target), target) for target in held)),
            columns.rebuilt(updates),
            *over_lanes(last, tuple(Assign(target, lane(target)) for target in held)),
        )
        blocks = Loop(block, row.start, sub(row.stop, self.width - 1), tile, self.width)
        runs = [op(">" if n.step > 0 else "<", n.stop, n.start) for n in between]
        left = op("%", sub(row.stop, row.start), width)
        rest = cursor.copy((columns.rebuilt(lambda _: (replace(row, start=sub(row.stop, left)),)),))
        guard = op("and", *runs) if len(runs) > 1 else runs[0]
        return cursor.replaced((If(guard, (blocks,)), If(op(">", left, Const(0)), rest)))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and sum(map(is_innermost, loops(node.body))) == 1:
            yield from (cls(node.var, width) for width in (8, 32))


def _held(tree: Tree, columns: Columns, moving: set[str]) -> list[Load]:
    (row,) = columns.chosen
    targets = dict.fromkeys(n.target for n in row.body if isinstance(n, Assign) and not n.atomic)
    return [
        target
        for target in targets
        if any(coefficient(index, row.var) for index in target.index)
        and not {storage(tree, name) for index in target.index for name in mentioned(index)} & moving
        and all(
            site.element == target or _is_another_row(site.element, target, row.var)
            for site in sites(tree, (columns.outer,), {storage(tree, target.array)})
        )
    ]


def _is_another_row(element: Load, target: Load, var: str) -> bool:
    pairs = zip(element.index, target.index, strict=True) if element.array == target.array else ()
    return any(var not in mentioned(own) and constant(sub(other, own)) for other, own in pairs)
