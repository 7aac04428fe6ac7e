"""Spreads the reductions of an innermost loop over `width` accumulators, so that the compiler can use SIMD.

Legal for updates with an associative operator to an element that the loop neither moves nor otherwise
touches. Every other statement keeps its order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.schedule.actions.split_reduction import always_in_bounds
from hotloop.schedule.actions.unroll import blocked
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.blocks import nest
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, mentioned, op, rewrite
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Loop, Node, Tree
from hotloop.tree.reductions import Accumulation, update_operator
from hotloop.tree.walk import bind, loops, map_expressions, reading, storage, transform, walk, written


@dataclass(frozen=True)
class Lanes(Action):
    name = "lanes"
    summary = "gave {n} reduction loop{s} SIMD accumulators"
    loop: str
    width: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop, width = cursor.loop, Const(self.width)
        require(self.width <= 256 and not loop.parallel, "lanes need a sequential loop and a width up to 256")
        require(
            not any(isinstance(node, Loop | Call) for node, _ in walk(loop.body)),
            f"{self.loop} is not innermost",
        )
        found = accumulated(cursor)
        require(found, f"{self.loop} holds no reduction into one element")
        main, rest = blocked(cursor, self.width)
        lanes = {
            t: cursor.declare(f"{t.array.strip('_')}_lanes", Array(tree.arrays[t.array].dtype, (width,)))
            for t in found
        }
        first, lane, last = (cursor.fresh(f"{self.loop}_lane") for _ in range(3))

        def redirect(part: Expr) -> Expr:
            return Load(lanes[part], (Name(lane),)) if isinstance(part, Load) and part in lanes else part

        def start(target: Load) -> Assign:
            value = found[target].start(target, tree.arrays[target.array].dtype)
            return Assign(Load(lanes[target], (Name(first),)), value)

        def finish(target: Load) -> Assign:
            return Assign(target, op(found[target].operator, target, Load(lanes[target], (Name(last),))))

        def fold(target: Load, at: Expr, half: int) -> Assign:
            low, high = (Load(lanes[target], (index,)) for index in (at, add(at, half)))
            return Assign(low, op(found[target].operator, low, high))

        body = bind(
            map_expressions(main.body, redirect), {loop.var: add(Name(loop.var), mul(Name(lane), loop.step))}
        )
        # Adding one half of the lanes to the other takes SIMD steps, where a sum from left to right cannot.
        left = self.width
        folds: Body = ()
        while left % 2 == 0 and left > 4:
            left, var = left // 2, cursor.fresh(f"{self.loop}_fold")
            folds += nest([var], [Const(left)], tuple(fold(target, Name(var), left) for target in found))
        wide = (
            *nest([first], [width], tuple(map(start, found))),
            replace(main, body=nest([lane], [width], body)),
            *folds,
            *nest([last], [Const(left)], tuple(map(finish, found))),
        )
        is_long = op(">=", mul(sub(loop.stop, loop.start), loop.step), width)
        return cursor.replaced((If(is_long, wide), *rest))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not loops(node.body):
            yield from (cls(node.var, width) for width in (4, 8, 16, 32))


def accumulated(cursor: Cursor) -> dict[Load, Accumulation]:
    """The elements that the loop at `cursor` touches only by updating them with one operator."""
    tree, loop = cursor.tree, cursor.loop
    moving = {storage(tree, name) for name in written(loop.body)} | {loop.var}
    updates: dict[Load, list[tuple[str, Assign]]] = {}
    own = {name for outer in cursor.around if isinstance(outer, Loop) for name in outer.private}
    for node, guards in walk(loop.body):
        if isinstance(node, Assign) and not node.atomic and (operator := update_operator(tree, node)):
            fixed = not any(
                storage(tree, name) in moving for index in node.target.index for name in mentioned(index)
            )
            # The accumulators are always written back, but a guard may be what keeps other threads away.
            contested = guards and cursor.in_parallel and node.target.array not in own
            if fixed and not contested and always_in_bounds(loop, node):
                updates.setdefault(node.target, []).append((operator, node))
    found = {}
    for target, group in updates.items():
        reduction = Accumulation(group[0][0], tuple(node for _, node in group))
        store = replace(loop, body=(Assign(target, ZERO),))
        others = replace(loop, body=_without(loop.body, reduction))
        if len({operator for operator, _ in group}) == 1 and not conflicts(
            tree, cursor.around, (store,), (others,)
        ):
            found[target] = reduction
    return found


def _without(body: Body, reduction: Accumulation) -> Body:
    """`body` with only the reads of the updates' other operands left of them."""

    def strip(node: Node) -> Body:
        if not isinstance(node, Assign) or node not in reduction.updates:
            return (node,)
        return (reading(rewrite(node.value, lambda part: ZERO if part == node.target else part)),)

    return transform(body, strip)
