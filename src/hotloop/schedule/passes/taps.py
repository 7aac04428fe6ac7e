"""Writes out a short loop over a stencil's taps, so that the loop over the grid becomes the innermost."""

from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.unroll import UnrollFully
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import constant_trips, is_innermost
from hotloop.tree.expr import mentioned
from hotloop.tree.nodes import Assign, Loop
from hotloop.tree.sizes import trips
from hotloop.tree.walk import loops, walk

_HOT = 0.02
_MOST_TAPS, _MOST_STATEMENTS = 9, 32
_LONG = 16


def unroll_taps(draft: Draft) -> None:
    before = draft.candidate
    for var in [
        loop.var for loop in reversed(loops(draft.tree.body)) if 1 < constant_trips(loop) <= _MOST_TAPS
    ]:
        cursor = find_loop(draft.tree, var)
        share = draft.share(cursor.loop, cursor.around)
        if (
            share >= _HOT
            and _walks_taps(draft, cursor)
            and draft.pick("unroll taps", (True, False), share * 0.6)
        ):
            draft.attempt(UnrollFully(var))
    if draft.candidate is not before:
        draft.attempt(Clean())


def _walks_taps(draft: Draft, cursor: Cursor) -> bool:
    """Whether it only updates running results, for each iteration of a long loop."""
    loop, statements = cursor.loop, [node for node, _ in walk(cursor.loop.body)]
    values = draft.values(cursor.around)
    return (
        is_innermost(loop)
        and constant_trips(loop) * len(statements) <= _MOST_STATEMENTS
        and not any(isinstance(node, Assign) and loop.var in mentioned(node.target) for node in statements)
        and any(isinstance(outer, Loop) and trips(outer, values) >= _LONG for outer in cursor.around)
    )
