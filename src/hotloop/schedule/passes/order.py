"""Makes the loop innermost that walks memory best, and moves repeated updates of a large array inside."""

import math
from collections.abc import Iterator, Mapping

from hotloop.schedule.actions.right_looking import RightLooking
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.schedule.passes.fusion import fuse_loops
from hotloop.schedule.passes.layouts import packing_loop
from hotloop.schedule.passes.splitting import sink
from hotloop.schedule.passes.vectors import LONG_SEARCH, keeps_a_record
from hotloop.tree.dependences import carried
from hotloop.tree.expr import Load, Name, loads, mentioned, names
from hotloop.tree.nodes import Assign, Body, Loop
from hotloop.tree.reductions import update_operator
from hotloop.tree.sizes import stride, trips
from hotloop.tree.walk import accesses, loops, usage, walk, written

_REACH = 5
"""How many loops around an innermost one may take its place."""
_WORTH_IT = 0.75
_NEGLIGIBLE = 0.005
_STRIDED, _SCATTERED, _PACKED = 3.0, 7.0, 1.3
"""The cost of a load that skips elements, whole cache lines, or would do so without a transposed copy."""
_IN_CACHE = 4096
"""Elements."""


def order_loops(draft: Draft) -> None:
    before = draft.candidate
    eagerness = draft.pick("loop order", (_WORTH_IT, 0.0), 0.7)
    for cursor, band, share in _nests(draft):
        _look_right(draft, cursor, band[1], share)
    for cursor, band, share in _nests(draft):
        values = draft.values((*cursor.around, cursor.loop))
        costs = [_cost_as_innermost(draft, cursor, loop, values) for loop in band]
        costs[0] *= eagerness
        ranked = sorted(range(len(band)), key=costs.__getitem__)
        for depth in (draft.pick("innermost loop", ranked[:3], share * 0.7, cursor), *ranked):
            if depth == 0 or sink(draft, band[depth].var, cursor.loop.var):
                break
    for cursor, band, share in _nests(draft):
        _sink_updates(draft, cursor, band, share, bool(eagerness))
    if draft.candidate is not before:
        fuse_loops(draft)


def _nests(draft: Draft) -> Iterator[tuple[Cursor, list[Loop], float]]:
    """Each innermost loop that matters, the loops from it outwards, and its share of the work."""
    for var in [loop.var for loop in loops(draft.tree.body) if is_innermost(loop)]:
        cursor = find_loop(draft.tree, var)
        band = [cursor.loop]
        for outer in cursor.around[::-1][:_REACH]:
            if not isinstance(outer, Loop) or outer.parallel:
                break
            band.append(outer)
        if len(band) > 1 and (share := draft.share(cursor.loop, cursor.around)) >= _NEGLIGIBLE:
            yield cursor, band, share


def _look_right(draft: Draft, cursor: Cursor, outer: Loop, share: float) -> None:
    """A substitution cannot be interchanged, as each result is needed for the next."""
    if cursor.loop.stop != Name(outer.var) or not draft.allows(RightLooking(outer.var)):
        return
    if not carried(cursor.tree, cursor.around[:-1], outer) - find_loop(cursor.tree, outer.var).privatizable(
        written(outer.body)
    ):
        return
    values = draft.values((*cursor.around, cursor.loop))

    def strided(var: str) -> int:
        steps = (
            stride(load, cursor.tree.arrays[load.array], var, values) for load in _reads(cursor.loop.body)
        )
        return sum(step is None or abs(step) > 1 for step in steps)

    usual = strided(outer.var) < strided(cursor.loop.var)
    if draft.pick("right looking", (usual, not usual), share * (0.6 if usual else 0.1), cursor):
        draft.apply(RightLooking(outer.var))


def _cost_as_innermost(draft: Draft, cursor: Cursor, loop: Loop, values: Mapping[str, int]) -> float:
    """The relative cost of one execution of the innermost body, were `loop` the loop right around it."""
    tree, nest = cursor.tree, cursor.loop
    statements = [node for node, _ in walk(nest.body)]
    elements = dict.fromkeys(load for node in statements for load, _ in accesses(node))
    outside = written(loop.body) - written(nest.body)
    cost, start_up = 1.0, 8
    for load in elements:
        step = stride(load, tree.arrays[load.array], loop.var, values)
        if step == 0 and loop is not nest and _needs_a_copy(cursor, loop, load):
            # Splitting the loop gives it a dimension, in front.
            cost += _SCATTERED if load.index else load.array in outside
        elif step is None or abs(step) > 1:
            packable = step and packing_loop(draft, (*cursor.around, nest), load)
            cost += _PACKED if packable else _SCATTERED if step and abs(step) >= 8 else _STRIDED
        else:
            cost += abs(step)
    for node in statements:
        if not isinstance(node, Assign):
            continue
        if any(follows(load, node.target, loop.var) for load in elements):
            cost += 2 * sum(bool(load.index) for load in elements) + draft.cost(node, ()) / 4
        elif not any(loop.var in names(index) for index in node.target.index) and node.target in loads(
            node.value
        ):
            if loop is not nest and _needs_a_copy(cursor, loop, node.target):
                cost += 1
            elif update_operator(tree, node):
                start_up = 24  # For adding up the lanes.
            elif loop is nest and keeps_a_record(cursor):
                start_up = LONG_SEARCH
            else:
                cost += 2 * draft.cost(node, ())
    return cost * (1 + start_up / trips(loop, values))


def _reads(body: Body) -> list[Load]:
    return [load for node, _ in walk(body) for load, is_write in accesses(node) if not is_write]


def _needs_a_copy(cursor: Cursor, loop: Loop, load: Load) -> bool:
    """Whether each iteration of `loop` passes new values of the array to or from the innermost loop."""
    inside, everywhere = (
        sum(counts[load.array] for counts in usage((each,))) for each in (cursor.loop, loop)
    )
    is_temporary = cursor.tree.arrays[load.array].role == "temporary"
    return is_temporary and everywhere > inside and load.array in written((loop,))


def follows(load: Load, target: Load, var: str) -> bool:
    """Whether `load` reads what a neighbouring iteration of `var` stores to `target`."""
    if load.array != target.array:
        return False
    differing = [(a, b) for a, b in zip(load.index, target.index, strict=True) if a != b]
    return bool(differing) and all(var in names(a) and var in names(b) for a, b in differing)


def _sink_updates(draft: Draft, cursor: Cursor, band: list[Loop], share: float, usual: bool) -> None:
    """A loop that goes over the same large result again and again belongs just outside the innermost one."""
    targets = [n.target for n, _ in walk(cursor.loop.body) if isinstance(n, Assign) and n.target.index]
    walked = {name for target in targets for name in mentioned(target)}
    if not all(target in _reads(cursor.loop.body) for target in targets):
        return
    values = draft.values((*cursor.around, cursor.loop))
    for depth in range(2, len(band)):
        loop, rows = band[depth], [each for each in band[1:depth] if each.var in walked]
        if not rows or loop.var in walked or any(_needs_a_copy(cursor, loop, target) for target in targets):
            continue
        large = math.prod(trips(each, values) for each in (*rows, band[0])) > _IN_CACHE
        default = usual and large
        if draft.pick(f"sink loop {depth}", (default, not default), share * (0.5 if large else 0.1), cursor):
            sink(draft, loop.var, rows[0].var)
