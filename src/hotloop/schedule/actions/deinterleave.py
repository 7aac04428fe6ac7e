"""Gives a loop copies of its arrays with the even and the odd elements of each row apart.

Sweeps over every second element, as in a red-black relaxation, then walk consecutive addresses. What the
loop writes is copied back after it. Legal where no other name or thread reaches the arrays meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add, coefficient, mul, sub
from hotloop.tree.blocks import nest
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, op
from hotloop.tree.nodes import Array, Assign, Body, Call, Let, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import (
    accesses,
    bind,
    changing_names,
    loops,
    map_expressions,
    walk,
    written,
)

_TWO = Const(2)
_ALIGNED = 16
"""Each half of a row has room for a multiple of this many elements."""


@dataclass(frozen=True)
class Deinterleave(Action):
    name = "deinterleave"
    summary = "stored the two colours of {n} stencil{s} apart"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.loop
        require(not cursor.in_parallel, f"{self.loop} is in a parallel loop")
        names = interleaved(loop) - {name for each in loops((loop,)) for name in each.private}
        require(names, f"{self.loop} has no sweep over every second element")
        settable = changing_names(tree)
        for name in sorted(names):
            array, found = tree.arrays[name], list(sites(tree, (loop,), {name}))
            require(array.role != "alias" and not array.layout & settable, f"the layout of {name} changes")
            is_plain = all(s.element.array == name and not isinstance(s.node, Call) for s in found)
            require(is_plain, f"an alias or a call uses {name}")
        sweeps = [each.var for each in loops(loop.body) if _skipped(each)]
        for var in sweeps:
            if (sweep := find_loop(tree, var)).loop.step == 2:
                tree = _counted(sweep)
        cursor = find_loop(tree, self.loop)
        halves = {name: _halves(cursor, name) for name in sorted(names)}

        def apart(part: Expr) -> Expr:
            if not (isinstance(part, Load) and part.array in halves):
                return part
            *outer, last = part.index
            pair = next((Name(var) for var in sweeps if coefficient(last, var) == 2), ZERO)
            rest = sub(last, mul(pair, 2))
            side = op("%", add(op("%", rest, _TWO), 2), _TWO)
            return Load(halves[part.array], (*outer, side, add(op("/", sub(rest, side), _TWO), pair)))

        new = map_expressions((cursor.loop,), apart)
        changed = sorted(names & written((loop,)))
        before = (node for name, own in halves.items() for node in _copy(cursor, name, own, False))
        after = (node for name in changed for node in _copy(cursor, name, halves[name], True))
        return cursor.replaced((*before, *new, *after))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and interleaved(node):
            yield cls(node.var)


def _skipped(loop: Loop) -> set[str]:
    """The arrays of which it takes every second element, by its own step or as a slice does."""
    is_sweep = loop.step > 0 and is_innermost(loop) and not loop.parallel
    found = (load for node, _ in walk(loop.body) if is_sweep for load, _ in accesses(node) if load.index)
    return {load.array for load in found if (coefficient(load.index[-1], loop.var) or 0) * loop.step == 2}


def _counted(cursor: Cursor) -> Tree:
    """With a sweep that counts its pairs from 0."""
    loop, first = cursor.loop, Name(cursor.fresh(f"{cursor.loop.var}_first"))
    cursor.movable()
    cursor.symbols[first.id] = "int64"
    body = bind(loop.body, {loop.var: add(first, mul(Name(loop.var), 2))})
    count = op("/", add(sub(loop.stop, first), 1), _TWO)
    return cursor.replaced(
        (Let(first.id, loop.start), replace(loop, start=ZERO, stop=count, step=1, body=body))
    )


def interleaved(loop: Loop) -> set[str]:
    """The arrays of whose rows a loop inside it takes every second element."""
    return {name for sweep in loops(loop.body) for name in _skipped(sweep)}


def _halves(cursor: Cursor, name: str) -> str:
    array = cursor.tree.arrays[name]
    half = mul(op("/", add(array.shape[-1], 2 * _ALIGNED - 1), Const(2 * _ALIGNED)), _ALIGNED)
    return cursor.declare(f"{name.strip('_')}_halves", Array(array.dtype, (*array.shape[:-1], _TWO, half)))


def _copy(cursor: Cursor, name: str, halves: str, is_back: bool) -> Body:
    *shape, length = cursor.tree.arrays[name].shape
    *variables, pair = (cursor.fresh(f"{halves}_i") for _ in range(len(shape) + 1))

    def move(side: Expr, at: Expr) -> Assign:
        row = tuple(map(Name, variables))
        element, own = Load(name, (*row, add(mul(at, 2), side))), Load(halves, (*row, side, at))
        return Assign(element, own) if is_back else Assign(own, element)

    count, odd = op("/", length, _TWO), cursor.fresh(f"{halves}_odd")
    pairs = Loop(pair, ZERO, count, (move(ZERO, Name(pair)), move(ONE, Name(pair))))
    last = Loop(odd, count, op("/", add(length, 1), _TWO), (move(ZERO, Name(odd)),))
    return nest(variables, tuple(shape), (pairs, last))
