"""Runs a reduction in parallel: each chunk of the loop adds up a partial result, and these are combined.

Legal when the iterations share nothing but arrays that they only update with one associative operator.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.parallelize import isolated
from hotloop.schedule.cursor import Cursor
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.blocks import nest
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node, Tree
from hotloop.tree.reductions import Accumulation, reductions
from hotloop.tree.walk import loops, map_expressions, walk, written


@dataclass(frozen=True)
class SplitReduction(Action):
    name = "split_reduction"
    summary = "split {n} reduction{s} among the threads"
    loop: str
    chunks: int

    def apply(self, tree: Tree) -> Tree:
        require(2 <= self.chunks <= 4096, "the number of chunks must be 2 to 4096")
        cursor, shared = isolated(tree, self.loop)
        loop = cursor.loop
        found = reductions(cursor.tree, loop.body)
        require(shared and loop.step == 1, f"{self.loop} is no reduction with step 1")
        require(
            all(
                always_in_bounds(loop, update)
                for name in shared & set(found)
                for update in found[name].updates
            ),
            "a guard may be what keeps an update in bounds",
        )
        require_none(shared - set(found), f"iterations of {self.loop} depend on each other through")
        chunk = cursor.fresh(f"{self.loop}_chunk")
        body = loop.body
        before: list[Node] = []
        after: list[Node] = []
        combine: list[Node] = []
        private: list[str] = []
        for name in sorted(shared):
            partial = _Partial(cursor, name, found[name], self.chunks)
            body = map_expressions(body, partial.redirect)
            before += partial.started()
            after += partial.saved(chunk)
            combine += partial.combined()
            private.append(partial.own)
        count = sub(loop.stop, loop.start)
        first, last = (
            add(loop.start, op("/", mul(count, add(Name(chunk), n)), Const(self.chunks))) for n in (0, 1)
        )
        inner = (*before, replace(loop, start=first, stop=last, body=body), *after)
        outer = Loop(chunk, ZERO, Const(self.chunks), inner, parallel=True, private=tuple(private))
        # An empty loop may name an element that does not exist.
        return cursor.replaced((If(op(">", loop.stop, loop.start), (outer, *combine)),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not any(getattr(n, "parallel", False) for n in (*around, node)):
            yield cls(node.var, 8)


def always_in_bounds(loop: Loop, update: Assign) -> bool:
    """Whether the indices of the update that `loop` leaves fixed are valid whenever the loop runs at all."""
    around = next(around for node, around in walk(loop.body) if node is update)
    moving = written(loop.body) | {inner.var for inner in loops((loop,))}
    fixed = [index for index in update.target.index if not mentioned(index) & moving]
    return all(isinstance(node, Loop) for node in around) or all(index == ZERO for index in fixed)


def free_axes(tree: Tree, loop: Loop, reduction: Accumulation) -> list[int]:
    """The dimensions in which the updates do not all stay at one index."""
    moving = written(loop.body) | {inner.var for inner in loops((loop,))}
    first = reduction.updates[0].target.index
    return [
        axis
        for axis, index in enumerate(first)
        if mentioned(index) & moving
        or any(update.target.index[axis] != index for update in reduction.updates)
    ]


class _Partial:
    """The partial results for one array: a private one for each chunk, and a table of them all."""

    def __init__(self, cursor: Cursor, name: str, reduction: Accumulation, chunks: int) -> None:
        array = cursor.tree.arrays[name]
        self.cursor, self.name, self.reduction, self.chunks, self.dtype = (
            cursor,
            name,
            reduction,
            chunks,
            array.dtype,
        )
        self.axes = free_axes(cursor.tree, cursor.loop, reduction)
        self.shape = tuple(array.shape[axis] for axis in self.axes)
        self.own = cursor.declare(f"{name.strip('_')}_part", Array(array.dtype, self.shape))
        self.results = cursor.declare(
            f"{name.strip('_')}_parts", Array(array.dtype, (Const(chunks), *self.shape))
        )

    def redirect(self, part: Expr) -> Expr:
        if isinstance(part, Load) and part.array == self.name:
            return Load(self.own, tuple(part.index[axis] for axis in self.axes))
        return part

    def visit(self, statement: Callable[[Load, Load], Node]) -> Body:
        """Loops over the partial result; `statement` gets the matching elements of the array and of it."""
        variables = [self.cursor.fresh(f"{self.own}_i") for _ in self.axes]
        index = list(self.reduction.updates[0].target.index)
        for axis, variable in zip(self.axes, variables, strict=True):
            index[axis] = Name(variable)
        own = Load(self.own, tuple(map(Name, variables)))
        return nest(variables, self.shape, (statement(Load(self.name, tuple(index)), own),))

    def started(self) -> Body:
        return self.visit(lambda whole, own: Assign(own, self.reduction.start(whole, self.dtype)))

    def saved(self, chunk: str) -> Body:
        return self.visit(lambda _, own: Assign(Load(self.results, (Name(chunk), *own.index)), own))

    def combined(self) -> Body:
        chunk = self.cursor.fresh(f"{self.own}_chunk")

        def update(whole: Load, own: Load) -> Node:
            return Assign(
                whole, op(self.reduction.operator, whole, Load(self.results, (Name(chunk), *own.index)))
            )

        return nest([chunk], [Const(self.chunks)], self.visit(update))
