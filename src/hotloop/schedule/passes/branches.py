"""Takes the branches out of hot innermost loops where they keep the compiler from using SIMD."""

from hotloop.schedule.actions.select import Select
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.tree.nodes import If, Loop
from hotloop.tree.walk import walk

_HOT = 0.02


def remove_branches(draft: Draft) -> None:
    for loop, around in list(walk(draft.tree.body)):
        if not (isinstance(loop, Loop) and is_innermost(loop) and any(isinstance(n, If) for n in loop.body)):
            continue
        share, cursor = draft.share(loop, around), find_loop(draft.tree, loop.var)
        if (
            share >= _HOT
            and draft.allows(Select(loop.var))
            and draft.pick("select", (True, False), share * 0.5, cursor)
        ):
            draft.apply(Select(loop.var))
