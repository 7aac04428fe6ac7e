"""Inner loops that can be moved outside a loop around them, because their iterations never meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hotloop.schedule.action import IllegalError, require, require_none
from hotloop.schedule.actions.fuse import same_length
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.nests import height, replace_outermost
from hotloop.tree.affine import add, sub
from hotloop.tree.dependences import can_be_private, carried
from hotloop.tree.expr import Expr, Name, mentioned
from hotloop.tree.nodes import Body, Call, Loop
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import bind, loops, storage, touches, used, walk, written


@dataclass(frozen=True)
class Columns:
    """A column is one iteration of `inner`, and of each loop like it, through all iterations of `outer`."""

    outer: Loop
    inner: Loop
    chosen: tuple[Loop, ...]

    def rebuilt(self, change: Callable[[Loop], Body]) -> Loop:
        """`outer` with something else in the place of each chosen loop."""
        variables = {loop.var for loop in self.chosen}
        body = replace_outermost(
            self.outer.body, lambda loop: change(loop) if loop.var in variables else None
        )
        return replace(self.outer, body=body)

    def at(self, loop: Loop, column: Expr) -> Body:
        """The body of a chosen loop for the column at which `inner`'s variable is `column`."""
        return bind(loop.body, {loop.var: add(column, sub(loop.start, self.inner.start))})


def independent_columns(cursor: Cursor, var: str) -> Columns:
    """Raises IllegalError unless the columns may run one after the other, in any order.

    What stands outside the chosen loops runs once for each column, so it may only compute scalars for them.
    """
    tree, outer = cursor.tree, cursor.movable()
    inner = next((loop for loop in loops(outer.body) if loop.var == var), None)
    if inner is None:
        raise IllegalError(f"there is no loop {var} inside {outer.var}")
    require(
        not any(loop.parallel for loop in loops((cursor.loop,))), f"{outer.var} is or holds a parallel loop"
    )
    moving = {storage(tree, name) for name in written(outer.body)} | {loop.var for loop in loops((outer,))}
    chosen: list[Loop] = []

    def choose(loop: Loop) -> Body | None:
        fixed = not {storage(tree, name) for name in mentioned(loop.start) | mentioned(loop.stop)} & moving
        if not (fixed and loop.step == 1 and same_length(inner, loop) and height(loop) == height(inner)):
            return None
        chosen.append(cursor.movable(loop))
        return ()

    rest = replace_outermost(outer.body, choose)
    require(any(loop.var == var for loop in chosen), f"{var} needs fixed bounds and a step of 1")
    repeated = written(rest)
    require(
        not any(isinstance(node, Call) for node, _ in walk(rest))
        and not any(name in tree.arrays and tree.arrays[name].shape for name in repeated),
        f"{outer.var} writes arrays outside the loops like {var}",
    )
    require_none(repeated & written(tuple(chosen)), "both the columns and the rest write")
    columns = Columns(outer, inner, tuple(chosen))

    column = cursor.fresh(f"{var}_column")
    moved = Loop(column, inner.start, inner.stop, (columns.rebuilt(lambda n: columns.at(n, Name(column))),))
    trial = find_loop(cursor.replaced((moved,)), column)
    shared = carried(trial.tree, trial.around, trial.loop) | repeated
    shared -= set(reductions(tree, outer.body)) - repeated
    shared -= trial.privatizable(repeated)
    for name in shared - repeated - used(rest):
        users = [find_loop(tree, loop.var) for loop in chosen if touches(loop, name)]
        if users and all(can_be_private(tree, user.around, user.loop, name) for user in users):
            shared = shared - {name}
    require_none(shared, "the columns depend on each other through")
    return columns
