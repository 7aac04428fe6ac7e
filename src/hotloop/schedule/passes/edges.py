"""Frees the interior of a hot loop from its tests for a boundary, which keep the compiler from using SIMD."""

from dataclasses import replace

from hotloop.schedule.actions.split_edges import SplitEdges, interior
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import evaluate
from hotloop.tree.nodes import Loop
from hotloop.tree.sizes import trips
from hotloop.tree.walk import walk

_HOT = 0.005


def split_edges(draft: Draft) -> None:
    for loop, around in list(walk(draft.tree.body)):
        if not (isinstance(loop, Loop) and is_innermost(loop)):
            continue
        settled, first, stop = interior(draft.tree, loop)
        if settled and (share := draft.share(loop, around)) >= _HOT:
            values = draft.values(around)
            is_known = None not in (evaluate(first, values), evaluate(stop, values))
            usual = not is_known or trips(replace(loop, start=first, stop=stop), values) >= max(
                trips(loop, values) / 3, 4
            )
            if draft.pick("split edges", (usual, not usual), share * 0.4, find_loop(draft.tree, loop.var)):
                draft.attempt(SplitEdges(loop.var))
