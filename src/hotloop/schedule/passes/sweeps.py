"""Lets a stencil sweep follow the one before it, while the rows that they share are still in cache."""

import math

from hotloop.schedule.actions.fuse import Fuse, same_length
from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.actions.slide import MAX_SHIFT, Slide
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import height
from hotloop.tree.dtypes import itemsize
from hotloop.tree.nodes import Body, Loop
from hotloop.tree.sizes import elements, trips
from hotloop.tree.walk import children, read, used, written

_CACHE_BYTES = 2**19
"""For each thread."""
_MIN_ROWS = 16


def slide_sweeps(draft: Draft) -> None:
    _visit(draft, draft.tree.body, ())


def _visit(draft: Draft, body: Body, around: Body) -> None:
    nests = [node for node in body if isinstance(node, Loop) and height(node) > 1]
    taken: set[str] = set()
    for at, first in enumerate(nests):
        users = [n for n in nests[at + 1 :] if n.var not in taken and written((first,)) & read((n,))]
        if first.var not in taken and users and draft.share(first, around) > 0.02:
            taken |= _slide(draft, first, users, around)
    for node in body:
        if isinstance(node, Loop) and (node.var in taken or node.parallel or height(node) < 3):
            continue
        # Threads are better used on the loop itself, if they can be.
        if not (isinstance(node, Loop) and draft.allows(Parallelize(node.var))):
            _visit(draft, children(node), (*around, node))


def _slide(draft: Draft, first: Loop, users: list[Loop], around: Body) -> set[str]:
    """The loops that it has merged."""
    tree, values, before = draft.tree, draft.values(around), draft.candidate
    second, rows = users[0], math.ceil(trips(first, values) / draft.target.threads) + 1
    if rows < _MIN_ROWS:
        return set()
    joined = [n for n in users[1:] if same_length(second, n) and draft.attempt(Fuse(second.var, n.var))]
    arrays = [tree.arrays[name] for name in used((first, second, *joined)) if name in tree.arrays]
    size = sum(elements(array.shape, values) * itemsize(array.dtype) for array in arrays)
    usual = size > _CACHE_BYTES * draft.target.threads
    cursor = find_loop(draft.tree, first.var)
    weight = draft.share(first, around)
    slid = any(draft.attempt(Slide(first.var, second.var, shift, rows)) for shift in range(MAX_SHIFT - 1))
    if slid and draft.pick("slide", (usual, not usual), min(2 * weight, 1) * 0.7, cursor):
        return {loop.var for loop in (first, second, *joined)}
    draft.candidate = before
    return set()
