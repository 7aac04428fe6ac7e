"""Tests `width` iterations at once for whether any would change something, and skips them if none would.

That runs a search for a maximum and its place in SIMD, since a new record soon becomes rare. The blocks that
are not skipped run as they were written, so ties and NaN keep their meaning.

Legal when only branches and selections change anything but private scalars, and their tests can be computed
ahead of time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require
from hotloop.schedule.actions.unroll import blocked
from hotloop.schedule.cursor import Cursor, find_loop, renamed
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import add
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, If, Loop, Node, Tree
from hotloop.tree.speculation import is_harmless, sure_loads
from hotloop.tree.walk import bind, read, written


@dataclass(frozen=True)
class Screen(Action):
    name = "screen"
    summary = "skipped the idle iterations of {n} loop{s} in SIMD"
    is_final = True
    loop: str
    width: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, width = cursor.loop, Const(self.width)
        require(self.width <= 256 and loop.step == 1, "that needs a step of 1 and a width up to 256")
        require(not loop.parallel, f"{self.loop} is parallel")
        hit = Load(cursor.declare("any_lane", Array("bool", ())))
        tests = screening(cursor, hit)
        main, rest = blocked(cursor, self.width)
        lane, each = (Name(cursor.fresh(f"{self.loop}_{stem}")) for stem in ("lane", "each"))
        twins = {name: cursor.twin(name) for name in sorted(written(tests) - {hit.array})}
        tests = bind(renamed(tests, twins), {loop.var: add(Name(loop.var), lane)})
        whole = Loop(each.id, Name(loop.var), add(Name(loop.var), width), bind(loop.body, {loop.var: each}))
        body = (
            Assign(hit, Const(False)),
            Loop(lane.id, ZERO, width, tests, private=tuple(twins.values()), simd=True),
            If(hit, (whole,)),
        )
        return cursor.replaced((replace(main, body=body, private=(hit.array,)), *rest))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and is_innermost(node) and not node.simd:
            yield cls(node.var, 16)


def screening(cursor: Cursor, hit: Load) -> Body:
    """Statements that set `hit` if the iteration changes something. Raises IllegalError."""
    tree, loop = cursor.tree, cursor.loop
    scalars = {name for name in written(loop.body) if name in tree.arrays and not tree.arrays[name].shape}
    own, sure = cursor.privatizable(scalars), sure_loads(loop.body)
    steps: list[Assign] = []
    copies: dict[Expr, tuple[Expr, Expr]] = {}
    """For a private scalar: a test, and what it equals unless that holds."""

    def visit(body: Body) -> None:
        for node in body:
            match node:
                case If():
                    steps.append(Assign(hit, op("|", hit, node.condition)))
                    visit(node.orelse)
                case Assign(Load(name) as target, value) if name in own:
                    stale = [
                        key
                        for key, parts in copies.items()
                        if any(name in mentioned(e) for e in (key, *parts))
                    ]
                    for key in stale:
                        del copies[key]
                    if (choice := _choice(value)) and name not in mentioned(value):
                        copies[target] = choice
                    steps.append(node)
                case Assign(target, value, False) if found := copies.get(value) or _choice(value):
                    require(found[1] == target, f"every iteration changes {target.array}")
                    steps.append(Assign(hit, op("|", hit, found[0])))
                case _:
                    raise IllegalError(f"every iteration of {loop.var} changes something")

    visit(loop.body)
    needed: list[Assign] = []
    for step in reversed(steps):
        if step.target == hit or step.target.array in read(tuple(needed)):
            needed.insert(0, step)
    is_safe = all(is_harmless(tree, (*cursor.around, loop), step.value, sure | {hit}) for step in needed)
    require(needed and is_safe, "a test cannot be computed ahead of time")
    return tuple(needed)


def _choice(value: Expr) -> tuple[Expr, Expr] | None:
    return (value.args[0], value.args[2]) if isinstance(value, Op) and value.op in ("if", "where") else None
