"""Runs the first and last iterations of a loop apart, so that the others need no test for a boundary.

Always legal: the iterations keep their order, and a test is dropped only where the bounds imply it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.parallelize import still_parallel
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add, coefficient, constant, is_size, mul, simplify, sub
from hotloop.tree.expr import Const, Expr, Load, Name, Op, loads, mentioned, op, subexpressions
from hotloop.tree.nodes import Body, Loop, Node, Tree
from hotloop.tree.operators import OPERATORS
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import expressions, map_expressions, walk, written

_AT_LEAST_ZERO = {">=": (1, 0), ">": (1, -1), "<=": (-1, 0), "<": (-1, -1)}


@dataclass(frozen=True)
class SplitEdges(Action):
    name = "split_edges"
    summary = "ran the edges of {n} loop{s} apart from the interior"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.movable()
        require(loop.step == 1 and is_innermost(loop), f"{self.loop} is no innermost loop with step 1")
        settled, first, stop = interior(tree, loop)
        require(settled, f"{self.loop} tests no boundary")

        def inside(part: Expr) -> Expr:
            if part in settled:
                return settled[part]
            match part:
                case Op("and", tests) if Const(True) in tests:
                    rest = [test for test in tests if test != Const(True)]
                    return op("and", *rest) if rest[1:] else rest[0] if rest else Const(True)
                case Op("if", (Const(True), value, _)):
                    return value
            return part

        main = replace(loop, start=first, stop=stop, body=map_expressions(loop.body, inside))
        before, after = (
            cursor.copy((replace(loop, start=low, stop=high),)) if low != high else ()
            for low, high in ((loop.start, first), (stop, loop.stop))
        )
        return still_parallel(cursor.replaced((*before, main, *after)), cursor.loop, self.loop)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and is_innermost(node) and any(_boundaries(node)):
            yield cls(node.var)


def _boundaries(loop: Loop) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Each test, clamp or wrap, a sum that is not negative in the interior, and its value there."""
    parts = (
        part for node, _ in walk(loop.body) for expr in expressions(node) for part in subexpressions(expr)
    )
    for part in parts:
        if isinstance(part, Op) and part.op == "if":
            test = part.args[0]
            for each in test.args if isinstance(test, Op) and test.op == "and" else (test,):
                if isinstance(each, Op) and each.op in _AT_LEAST_ZERO and not loads(each):
                    sign, shift = _AT_LEAST_ZERO[each.op]
                    yield each, add(mul(sub(*each.args), sign), shift), Const(True)
        if isinstance(part, Op) and part.op in ("mod", "%") and loop.var in mentioned(part) and is_size(part):
            value, size = part.args
            # As in `(i + n - 1) % n`.
            once = sub(value, size)
            value = (
                once
                if len(mentioned(once)) < len(mentioned(value)) or _is_nearer(once, value, loop)
                else value
            )
            if loop.var not in mentioned(size):
                yield from ((part, margin, value) for margin in (value, sub(sub(size, 1), value)))
        for each in (
            (p for index in part.index for p in subexpressions(index)) if isinstance(part, Load) else ()
        ):
            if isinstance(each, Op) and each.op in ("min", "max") and len(each.args) == 2:
                limit, moving = sorted(each.args, key=lambda arg: loop.var in mentioned(arg))
                yield each, sub(moving, limit) if each.op == "max" else sub(limit, moving), moving


def _is_nearer(first: Expr, second: Expr, loop: Loop) -> bool:
    a, b = (constant(sub(each, Name(loop.var))) for each in (first, second))
    return a is not None and b is not None and abs(a) < abs(b)


def interior(tree: Tree, loop: Loop) -> tuple[dict[Expr, Expr], Expr, Expr]:
    """What the tests come to in the interior, and its start and stop."""
    settled, starts, stops = {}, {loop.start: None}, {loop.stop: None}
    changing = written(loop.body)
    for part, margin, value in _boundaries(loop):
        inner = list(subexpressions(part))
        is_plain = all(dtype_of(each, tree) == "int64" for each in inner[1:]) and not loads(part)
        may_trap = any(isinstance(each, Op) and OPERATORS[each.op].traps for each in inner[1:])
        if (
            is_plain
            and not may_trap
            and changing.isdisjoint(mentioned(part))
            and (slope := coefficient(margin, loop.var)) in (1, -1)
        ):
            rest = sub(margin, mul(Name(loop.var), slope))
            (starts if slope > 0 else stops)[sub(0, rest) if slope > 0 else add(rest, 1)] = None
            settled[part] = value
    first = simplify(op("min", op("max", *starts), loop.stop)) if len(starts) > 1 else loop.start
    return settled, first, simplify(op("max", op("min", *stops), first)) if len(stops) > 1 else loop.stop
