"""Turns a substitution, in which each result gathers terms from those before it, into one that hands them on.

    for j                                  for j: before(j)
      before(j)                            for k
      for k in first:j          ->           after(k)
        update(j, k)                         for j in k + 1:stop
      after(j)                                 update(j, k)

The inner loop then walks a row in SIMD, and no longer a column. Each result keeps the order of its updates.
Legal when no statement passes another that touches the same element, one of them writing it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require, require_none
from hotloop.schedule.actions.hoist import largest
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.grid import extreme
from hotloop.tree.affine import add, is_size, may_trap, sub
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import Expr, Load, Name, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node, Tree
from hotloop.tree.walk import aborts, bind, changing_names, loops, map_expressions, used, written


@dataclass(frozen=True)
class RightLooking(Action):
    name = "right_looking"
    summary = "made {n} substitution{s} right-looking"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, j = cursor.movable(), Name(self.loop)
        at = _inner_place(loop)
        require(at is not None and loop.step == 1, f"{self.loop} holds no loop that ends at its own variable")
        assert at is not None
        (inner,) = loops(loop.body)
        moving = written(loop.body) | {loop.var}
        is_plain = is_size(inner.start) and not may_trap(inner.start) and not mentioned(inner.start) & moving
        require(is_plain and not aborts(loop), "the inner loop's start moves, or a check is in the way")
        parts = loop.body[:at], inner.body, loop.body[at + 1 :]
        own = cursor.privatizable(written(loop.body))
        crossing = {name for name in own if sum(name in used(part) for part in parts) > 1}
        crossing |= (own & written(inner.body)) - cursor.privatizable(own, inner)
        require_none(
            {name for name in crossing if name not in tree.arrays or tree.arrays[name].shape}, "it shares"
        )
        length = largest(sub(loop.stop, loop.start), cursor.around)
        settable = changing_names(tree)
        require(is_size(length) and not mentioned(length) & settable, "its length has no bound")
        _check_order(cursor, loop, inner, parts, own)
        rows = {
            name: cursor.declare(name, Array(tree.arrays[name].dtype, (length,))) for name in sorted(crossing)
        }

        def expand(part: Expr) -> Expr:
            is_row = isinstance(part, Load) and part.array in rows
            return (
                Load(rows[part.array], (sub(j, loop.start),)) if is_row and isinstance(part, Load) else part
            )

        before, updates, after = (map_expressions(part, expand) for part in parts)
        k = Name(inner.var)
        later = replace(loop, start=extreme("max", [loop.start, add(k, 1)]), body=updates)
        step: Body = (
            *_from(k, loop.start, inner.start, bind(after, {loop.var: k})),
            *_from(k, inner.start, loop.start, (later,)),
        )
        first = cursor.copy((replace(loop, body=before),)) if before else ()
        return cursor.replaced(
            (*first, Loop(k.id, extreme("min", [loop.start, inner.start]), loop.stop, step))
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and _inner_place(node) is not None:
            yield cls(node.var)


def _inner_place(loop: Loop) -> int | None:
    inner = loops(loop.body)
    if len(inner) != 1 or (inner[0].stop, inner[0].step, inner[0].parallel) != (Name(loop.var), 1, False):
        return None
    is_plain = all(isinstance(node, Assign) for node in inner[0].body)
    return next((at for at, node in enumerate(loop.body) if node is inner[0] and is_plain), None)


def _from(k: Name, start: Expr, other: Expr, body: Body) -> Body:
    """`body` from `start` on, in a loop that begins at the lesser of the two."""
    return body if not body or extreme("min", [start, other]) == start else (If(op(">=", k, start), body),)


def _check_order(cursor: Cursor, loop: Loop, inner: Loop, parts: tuple[Body, ...], own: set[str]) -> None:
    """The statements of a later iteration that now come before those of this one."""
    (before, updates, after), j, k = parts, Name(loop.var), Name(inner.var)
    later, step = Name(cursor.fresh("later")), Name(cursor.fresh("step"))

    def ahead(body: Body, stop: Expr | None = None) -> Body:
        body = bind(body, {j.id: later, k.id: step})
        return (
            Loop(later.id, add(j, 1), loop.stop, (Loop(step.id, inner.start, stop, body),) if stop else body),
        )

    around = (*cursor.around, loop)
    found = conflicts(cursor.tree, around, (inner, *after), ahead(before), ignore=own)
    found |= conflicts(cursor.tree, around, after, ahead(updates, j), ignore=own)
    found |= conflicts(cursor.tree, (*around, inner), updates, ahead(updates, k), ignore=own)
    require_none(found, "that would reverse a dependence through")
