"""Repeats a loop's body `factor` times, and runs the iterations that are left over in a second loop.

That keeps the order and is always legal, as is `unroll_fully`, which leaves no loop. With `jam`, the copies
of the inner loops are merged as well, which needs iterations that are independent apart from reductions and
private temporaries.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.cursor import Cursor, find_loop, renamed
from hotloop.schedule.nests import constant_trips
from hotloop.tree.affine import add, sub
from hotloop.tree.dependences import carried
from hotloop.tree.expr import Const, Name, op
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import bind, loops, walk

MAX_STATEMENTS = 512


@dataclass(frozen=True)
class Unroll(Action):
    name = "unroll"
    summary = "unrolled {n} loop{s}"
    loop: str
    factor: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        main, rest = blocked(cursor, self.factor)
        body = tuple(node for copy in _copies(cursor, main, self.factor, set()) for node in copy)
        return still_parallel(cursor.replaced((replace(main, body=body), *rest)), cursor.loop, self.loop)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not loops(node.body):
            yield from (cls(node.var, factor) for factor in (2, 4))


@dataclass(frozen=True)
class UnrollFully(Action):
    name = "unroll_fully"
    summary = "wrote out {n} short loop{s}"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, count = cursor.movable(), constant_trips(cursor.loop)
        require(count, f"{self.loop} has no constant number of iterations")
        _require_small(loop, count)
        bodies = (loop.body, *(cursor.copy(loop.body) for _ in range(count - 1)))
        copies = (bind(body, {loop.var: add(loop.start, n * loop.step)}) for n, body in enumerate(bodies))
        return cursor.replaced(tuple(node for copy in copies for node in copy))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and 1 < constant_trips(node) <= 8:
            yield cls(node.var)


@dataclass(frozen=True)
class UnrollAndJam(Action):
    name = "unroll_and_jam"
    summary = "interleaved the iterations of {n} outer loop{s}"
    loop: str
    factor: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        require(loops(cursor.loop.body), f"{self.loop} has no inner loop")
        shared = carried(tree, cursor.around, replace(cursor.loop, private=()))
        private = cursor.privatizable(shared)
        require_none(shared - private - set(reductions(tree, cursor.loop.body)), "the iterations share")
        main, rest = blocked(cursor, self.factor)
        require(not any(inner.parallel for inner in loops(main.body)), f"{self.loop} holds a parallel loop")
        body = _jammed(_copies(cursor, main, self.factor, private))
        return still_parallel(cursor.replaced((replace(main, body=body), *rest)), cursor.loop, self.loop)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and loops(node.body):
            yield from (cls(node.var, factor) for factor in (2, 4, 8))


def blocked(cursor: Cursor, size: int) -> tuple[Loop, Body]:
    """The loop in steps of `size` over its whole blocks, and a copy for the iterations that are left."""
    loop = cursor.movable()
    require(size >= 2 and abs(loop.step) == 1, "that needs a factor of at least 2 and a step of 1 or -1")
    main = replace(loop, stop=sub(loop.stop, (size - 1) * loop.step), step=size * loop.step)
    # C's remainder has the sign of the length, so a loop that is empty leaves an empty rest.
    start = sub(loop.stop, op("%", sub(loop.stop, loop.start), Const(size)))
    return main, () if start == loop.stop else cursor.copy((replace(loop, start=start),))


def _require_small(loop: Loop, factor: int) -> None:
    require(
        factor * sum(1 for _ in walk(loop.body)) <= MAX_STATEMENTS, "the unrolled body would be too large"
    )


def _copies(cursor: Cursor, main: Loop, factor: int, private: set[str]) -> list[Body]:
    _require_small(main, factor)
    copies = [main.body]
    for shift in range(1, factor):
        own = renamed(cursor.copy(main.body), {name: cursor.twin(name) for name in sorted(private)})
        copies.append(bind(own, {main.var: add(Name(main.var), shift * main.step // factor)}))
    return copies


def _jammed(copies: list[Body]) -> Body:
    result: list[Node] = []
    for twins in zip(*copies, strict=True):
        first, inner = twins[0], [twin for twin in twins if isinstance(twin, Loop)]
        if isinstance(first, Loop) and len({(loop.start, loop.stop) for loop in inner}) == 1:
            bodies = [bind(loop.body, {loop.var: Name(first.var)}) for loop in inner]
            private = tuple(name for loop in inner for name in loop.private)
            result.append(replace(first, body=_jammed(bodies), private=private))
        else:
            result += twins
    return tuple(result)
