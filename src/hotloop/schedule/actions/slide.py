"""Fuses two stencil sweeps: the second follows `shift` rows behind the first, in chunks of `rows` on threads.

Legal when each sweep is parallel by itself, and iterations of the two that touch one element are at most
`shift` apart. The first sweep runs ahead of time for the rows within `shift` of a chunk's edge, so that no
chunk waits for another. A temporary that only passes between the two shrinks to those rows and a ring for
each chunk.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.fuse import sibling, stepped_aside
from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.affine import add, constant, is_size, mul, sub
from hotloop.tree.dependences import conflicts, starts_fresh
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, mentioned, op
from hotloop.tree.nodes import Assign, Body, If, Let, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import (
    bind,
    changing_names,
    loops,
    map_expressions,
    read,
    storage,
    usage,
    walk,
    written,
)

MAX_SHIFT = 4


@dataclass(frozen=True)
class Slide(Action):
    name = "slide"
    summary = "fused {n} pair{s} of stencil sweeps with a shift"
    first: str
    second: str
    shift: int
    rows: int

    def apply(self, tree: Tree) -> Tree:
        shift, rows = self.shift, self.rows
        require(0 <= shift <= MAX_SHIFT and rows > 2 * shift, "a chunk needs more rows than twice the shift")
        for var in (self.first, self.second):
            tree = tree if find_loop(tree, var).loop.parallel else Parallelize(var).apply(tree)
        cursor = find_loop(tree, self.first)
        between, second = sibling(cursor, self.second)
        first = cursor.loop
        for loop in (first, second):
            cursor.movable(loop)
            plain = not any(isinstance(node, Assign) and node.atomic for node in _statements(loop))
            require(loop.step == 1 and plain, f"{loop.var} needs a step of 1 and no atomic update")
            require(
                not any(inner.parallel for inner in loops(loop.body)), f"{loop.var} holds a parallel loop"
            )
        bounds = {name for loop in (first, second) for name in mentioned(loop.start) | mentioned(loop.stop)}
        changed = {storage(tree, name) for name in written((first, *between, second))}
        require_none({storage(tree, name) for name in bounds} & changed, "the bounds read")
        ahead, beyond = constant(sub(second.start, first.start)), constant(sub(second.stop, first.stop))
        require(ahead is not None and beyond is not None, "their ranges differ by more than a constant")
        start, stop = add(first.start, min(ahead or 0, 0)), add(first.stop, max(beyond or 0, 0))
        for sign in (-1, 1):
            far = conflicts(
                tree, cursor.around, (first,), (_shifted(first, second, sign * shift),), [(first, sign)]
            )
            require_none(far, f"iterations more than {shift} apart share")
        before, after = stepped_aside(cursor, between, second)

        ring = _Ring(cursor, start, stop, shift, rows)
        produce, consume = ring.contracted(first, second)
        edge, offset, chunk, step = (
            Name(cursor.fresh(f"{self.first}_{stem}")) for stem in ("edge", "offset", "chunk", "step")
        )
        early = cursor.copy((produce,))[0]
        assert isinstance(early, Loop)
        edges = Loop(offset.id, Const(-shift), Const(shift), _guarded(early, add(edge, offset)))
        row = add(chunk, step)
        steps = (
            If(op("<", step, Const(rows - 2 * shift)), _guarded(produce, add(row, shift))),
            *_guarded(consume, row),
        )
        ahead_of_time = Loop(edge.id, start, add(stop, shift), (edges,), rows, True, early.private)
        sweep = Loop(step.id, ZERO, op("min", Const(rows), sub(stop, chunk)), steps)
        chunks = Loop(chunk.id, start, stop, (sweep,), rows, True, produce.private + consume.private)
        return cursor.replaced((*before, *[ahead_of_time] * bool(shift), chunks, *after), len(between) + 2)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        following = next((each for each in after[:3] if isinstance(each, Loop)), None)
        if isinstance(node, Loop) and following and written((node,)) & read((following,)):
            yield from (cls(node.var, following.var, *sizes) for sizes in ((1, 3), (1, 64), (2, 64)))


def _statements(loop: Loop) -> Iterator[Node]:
    return (node for node, _ in walk(loop.body))


def _shifted(first: Loop, second: Loop, by: int) -> Loop:
    """`second` over the variable of `first`, with each iteration `by` further on."""
    body = bind(second.body, {second.var: sub(Name(first.var), by)})
    return replace(second, var=first.var, start=add(second.start, by), stop=add(second.stop, by), body=body)


def _guarded(loop: Loop, row: Expr) -> Body:
    within = op("and", op(">=", row, loop.start), op("<", row, loop.stop))
    return (If(within, bind(loop.body, {loop.var: row})),)


@dataclass
class _Ring:
    """Maps rows to slots: a chunk has one for each row around its first edge, and a ring for the rest."""

    cursor: Cursor
    start: Expr
    stop: Expr
    shift: int
    rows: int

    def contracted(self, first: Loop, second: Loop) -> tuple[Loop, Loop]:
        tree = self.cursor.tree
        chunks = add(op("/", op("max", sub(self.stop, self.start), ZERO), Const(self.rows)), 2)
        size = mul(chunks, 4 * self.shift + 1)
        moving = changing_names(tree)
        origins = {}
        for name in sorted(written((first,)) & read((second,))):
            origin = self._origin(first, second, name)
            if origin is not None and is_size(size) and not mentioned(size) & moving:
                array, origins[name] = tree.arrays[name], origin
                self.cursor.arrays[name] = replace(array, shape=(size, *array.shape[1:]), strides=None)
        return self._redirected(first, origins), self._redirected(second, origins)

    def _origin(self, first: Loop, second: Loop, name: str) -> int | None:
        """How far the row that `first` writes is from its variable, if `name` can shrink."""
        tree, both = self.cursor.tree, (first, second)
        array = tree.arrays.get(name)
        if array is None or array.role != "temporary" or not array.shape or name in written((second,)):
            return None
        if any(each.base == name for each in tree.arrays.values()):
            return None
        if [counts[name] for counts in usage(tree.body)] != [counts[name] for counts in usage(both)]:
            return None
        own, theirs = (
            {
                None if s.block else constant(sub(s.element.index[0], Name(n.var)))
                for s in sites(tree, (n,), {name})
            }
            for n in both
        )
        origin = own.pop()
        if own or origin is None or any(at is None or abs(at - origin) > self.shift for at in theirs):
            return None
        return origin if starts_fresh(tree, self.cursor.around, both, name) else None

    def _redirected(self, loop: Loop, origins: dict[str, int]) -> Loop:
        slots: dict[Expr, str] = {}

        def redirect(part: Expr) -> Expr:
            if not (isinstance(part, Load) and part.array in origins):
                return part
            row = sub(part.index[0], origins[part.array])
            if row not in slots:
                slots[row] = self.cursor.fresh("slot")
                self.cursor.symbols[slots[row]] = "int64"
            return Load(part.array, (Name(slots[row]), *part.index[1:]))

        body = map_expressions(loop.body, redirect)
        lets = tuple(Let(name, self._slot(row)) for row, name in slots.items())
        return replace(loop, body=lets + body, private=(*loop.private, *slots.values()))

    def _slot(self, row: Expr) -> Expr:
        edge, position = 2 * self.shift, add(sub(row, self.start), self.shift)
        within = op("%", position, Const(self.rows))
        # C's remainder keeps a negative number as it is, which gives the rows at the edge slots of their own.
        local = add(op("%", sub(within, edge), Const(edge + 1)), edge)
        return add(mul(op("/", position, Const(self.rows)), 2 * edge + 1), local)
