"""Gives each iteration of a loop over blocks its own copy of its block of an array, with `axis` last.

After `simd`, that turns the gathers of an inner loop into plain loads. Legal for an array that no loop around
the reads writes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.affine import add, constant, sub
from hotloop.tree.blocks import nest
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, op
from hotloop.tree.nodes import Array, Assign, Body, Call, Loop, Node, Tree
from hotloop.tree.routines import Abort
from hotloop.tree.speculation import is_harmless
from hotloop.tree.walk import accesses, changing_names, loops, map_expressions, storage, walk, written


@dataclass(frozen=True)
class PackBlock(Action):
    name = "pack_block"
    summary = "transposed {n} operand{s} block by block"
    loop: str
    array: str
    axis: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, axis = cursor.loop, self.axis
        require((self.array, axis) in strided_blocks(loop), f"{self.loop} reads no block of {self.array}")
        array = tree.arrays[self.array]
        changed = {storage(tree, name) for name in written((*cursor.around, loop)[:1])}
        require(storage(tree, self.array) not in changed, f"{self.array} changes")
        is_fixed = array.role != "alias" and not array.layout & changing_names(tree)
        require(is_fixed, f"the layout of {self.array} changes")
        routines = (node.routine for node, _ in walk(loop.body) if isinstance(node, Call))
        require(all(isinstance(each, Abort) for each in routines), f"{self.loop} holds a call")
        fixed = _fixed_indices(cursor, self.array, axis)
        kept = [n for n in range(len(array.shape)) if n != axis and n not in fixed]
        others = copied_sizes(cursor, self.array, axis)
        copy = cursor.declare(
            f"{self.array.strip('_')}_block", Array(array.dtype, (*others, Const(loop.step)))
        )
        first, lanes = Name(loop.var), _lanes(loop)

        def own(element: Load) -> Load:
            return Load(copy, (*(element.index[n] for n in kept), sub(element.index[axis], first)))

        def redirect(part: Expr) -> Expr:
            is_read = isinstance(part, Load) and part.array == self.array and part.index[axis] in lanes
            return own(part) if isinstance(part, Load) and is_read else part

        variables = [cursor.fresh(f"{copy}_i") for _ in array.shape]
        element = Load(self.array, tuple(fixed.get(n, Name(var)) for n, var in enumerate(variables)))
        row, variables = variables[axis], [variables[n] for n in kept]
        stop = op("min", add(first, loop.step), array.shape[axis])
        fill = Loop(
            row, op("max", first, ZERO), stop, nest(variables, others, (Assign(own(element), element),))
        )
        body = (fill, *map_expressions(loop.body, redirect))
        return cursor.replaced((replace(loop, body=body, private=(*loop.private, copy)),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop):
            yield from (cls(node.var, *found) for found in strided_blocks(node))


def _fixed_indices(cursor: Cursor, name: str, axis: int) -> dict[int, Expr]:
    """By axis, where the loop reads only at the variable of a loop around it, and that is within bounds."""
    outer = {Name(each.var) for each in cursor.around if isinstance(each, Loop)}
    reads = (load for node, _ in walk(cursor.loop.body) for load, _ in accesses(node) if load.array == name)
    columns = list(zip(*(load.index for load in reads), strict=True))
    fixed = {n: own[0] for n, own in enumerate(columns) if own[0] in outer and len(set(own)) == 1}
    first = {axis: Name(cursor.loop.var)} | fixed
    element = Load(name, tuple(first.get(n, ZERO) for n in range(len(columns))))
    return fixed if is_harmless(cursor.tree, (*cursor.around, cursor.loop), element, set()) else {}


def copied_sizes(cursor: Cursor, name: str, axis: int) -> list[Expr]:
    """Of the copy's other dimensions."""
    fixed, shape = _fixed_indices(cursor, name, axis), cursor.tree.arrays[name].shape
    return [size for n, size in enumerate(shape) if n != axis and n not in fixed]


def _lanes(loop: Loop) -> set[Expr]:
    """The indices that stay in an iteration's block."""
    inner = (each for each in loops(loop.body) if each.start == ZERO and each.step > 0)
    return {
        add(Name(loop.var), Name(each.var)) for each in inner if 0 < (constant(each.stop) or 0) <= loop.step
    }


def strided_blocks(loop: Loop) -> list[tuple[str, int]]:
    """The arrays that it reads by blocks of a dimension before their last, each with that dimension."""
    lanes = _lanes(loop) if loop.step > 1 else set()
    found = (
        load for node, _ in walk(loop.body) if lanes for load, is_write in accesses(node) if not is_write
    )
    return sorted({(load.array, n) for load in found for n, at in enumerate(load.index[:-1]) if at in lanes})
