"""Does away with NumPy's temporary arrays where computing an element is cheaper than storing it."""

import math

from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.inline import Inline, producer
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import perfect_nest
from hotloop.tree.expr import loads
from hotloop.tree.nodes import Assign, Body, Call, Loop
from hotloop.tree.sizes import trips
from hotloop.tree.walk import accesses, loops, touches, walk

_RECOMPUTED = 24
"""Operations for each element: about what storing it and loading it again costs."""
_COSTLY = 16


def inline_temporaries(draft: Draft) -> None:
    before = draft.candidate
    if draft.pick("inline temporaries", (True, False), 0.3):
        # An expression is whole before anyone decides whether to compute it several times.
        for recompute in (False, True, False):
            for var in _producers(draft):
                if _pays(draft, var, recompute):
                    draft.attempt(Inline(var))
    if draft.candidate is not before:
        draft.attempt(Clean())


def _producers(draft: Draft) -> list[str]:
    inner = {loop.body[0].var for loop in loops(draft.tree.body) if len(perfect_nest(loop)) > 1}  # type: ignore[union-attr]
    return [loop.var for loop in loops(draft.tree.body) if loop.var not in inner]


def _pays(draft: Draft, var: str, recompute: bool) -> bool:
    cursor = find_loop(draft.tree, var)
    try:
        band, statement = producer(draft.tree, cursor.loop)
    except IllegalError:
        return False
    name = statement.target.array

    def runs(around: Body) -> int:
        return math.prod(
            trips(node, draft.values(cursor.around + around[:depth]))
            for depth, node in enumerate(around)
            if isinstance(node, Loop)
        )

    later = tuple(node for node in cursor.siblings[cursor.position + 1 :] if touches(node, name))
    uses = [
        (node, around, load)
        for node, around in walk(later)
        for load, _ in accesses(node)
        if load.array == name
    ]
    if any(isinstance(node, Call) for node, _, _ in uses):
        return len(uses) == 1
    cost = draft.cost(statement, ())
    if cost > _COSTLY and any(isinstance(node, Assign) and _recurs(node) for node, _, _ in uses):
        return False
    distinct = {(id(node), load): around for node, around, load in uses}
    times = sum(map(runs, distinct.values())) / runs(tuple(band))
    if (len(uses) == 1 and times < 1.5) or (
        cost < 3 and not any(load.index for load in loads(statement.value))
    ):
        return True
    if recompute and len(distinct) == 1 and times < 1.5 and cost * len(uses) <= _RECOMPUTED:
        return True  # The compiler merges the copies.
    # Users that all read the same element are left to fusion.
    if not recompute or times > 9.5 or len({load.index for _, _, load in uses}) == 1:
        return False
    is_stencil = len({load.index for _, _, load in uses}) > len(
        {id(around[-1:] and around[-1]) for _, around, _ in uses}
    )
    usual = (is_stencil or cost < 4) and (times - 1) * (cost - 1) <= _RECOMPUTED
    return draft.pick(
        "recompute", (usual, not usual), min(3 * draft.share(cursor.loop, cursor.around), 1) / 2, cursor
    )


def _recurs(node: Assign) -> bool:
    return any(load.array == node.target.array and load != node.target for load in loads(node.value))
