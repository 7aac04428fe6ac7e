"""Tiles stencils across time steps where the grid is too large for the caches, or is updated in place."""

import math

from hotloop.schedule.action import IllegalError, require
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.deinterleave import Deinterleave, interleaved
from hotloop.schedule.actions.tabulate import Tabulate, clocks
from hotloop.schedule.actions.time_overlap import TimeOverlap
from hotloop.schedule.actions.time_tile import TimeTile
from hotloop.schedule.actions.time_wavefront import TimeWavefront
from hotloop.schedule.actions.unroll import UnrollFully
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.grid import grid_arrays, may_be_time_loop, revisited
from hotloop.schedule.nests import constant_trips
from hotloop.schedule.skew import Dependences, TimeLoop
from hotloop.tree.dtypes import itemsize
from hotloop.tree.nodes import Body, Loop
from hotloop.tree.sizes import elements, extent, trips
from hotloop.tree.walk import children

_HOT = 0.1
_FEWEST_STEPS, _PAYS_FOR_COPIES = 4, 24
_L1_BYTES = 2**14
_BUSY = 400_000
"""Operations in all steps, to pay for a few parallel regions."""
_LAST_CACHE_BYTES = 2**22
"""The most that a thread counts on, since a server's last cache is shared with many other cores."""
_WAVE_POINTS = 2**15
"""Of one tile in one step, to pay for the barrier after each wave."""
_LEAN = {1: 64, 2: 32, 3: 8}
"""By the rank of the grid: how many positions a tile leans back over all of its steps."""


def tile_time_loops(draft: Draft) -> None:
    _visit(draft, draft.tree.body, ())


def _visit(draft: Draft, body: Body, around: Body) -> None:
    for node in body:
        if not children(node) or draft.share(node, around) < _HOT:
            continue
        before = draft.candidate
        if isinstance(node, Loop) and may_be_time_loop(node):
            with draft.all_or_nothing():
                _tile(draft, node.var)
        if draft.candidate is before:
            _visit(draft, children(node), (*around, node))


def _prepared(draft: Draft, loop: Loop) -> Cursor:
    """Without a clock, and with a sweep of its own for each colour or stage."""
    before = draft.candidate
    for name in clocks(loop):
        draft.attempt(Tabulate(loop.var, name))
    for inner in (node for node in loop.body if isinstance(node, Loop) and may_be_time_loop(node)):
        if 2 <= constant_trips(inner) <= _FEWEST_STEPS:
            draft.attempt(UnrollFully(inner.var))
    if draft.candidate is not before:
        draft.attempt(Clean())
    return find_loop(draft.tree, loop.var)


def _tile(draft: Draft, var: str) -> None:
    """Raises IllegalError if it leaves the loop to the other passes."""
    cursor, target = find_loop(draft.tree, var), draft.target
    values = draft.values((*cursor.around, cursor.loop))
    arrays = [draft.tree.arrays[name] for name in revisited(cursor.loop)]
    size = sum(elements(array.shape, values) * itemsize(array.dtype) for array in arrays)
    require(size >= 2 * _L1_BYTES and trips(cursor.loop, values) >= _FEWEST_STEPS, "it is small")
    cursor = _prepared(draft, cursor.loop)
    tree, loop = cursor.tree, cursor.loop
    shapes = (
        [extent(tree.arrays[name].shape[n], values) for n in at] for name, at in grid_arrays(loop).items()
    )
    shape = max(shapes, key=math.prod)
    along, weight = TimeLoop(cursor, 1).along[0], draft.share(loop, cursor.around)
    require(along.backwards.slope, "the threads can share out the rows for all steps at once")
    if along.recurs:
        rows = max(8 * math.ceil(_WAVE_POINTS / math.prod(shape[1:]) / 8), 32)
        usual = shape[0] >= 4 * rows * target.threads
        require(
            target.threads > 1 and draft.pick("time tiles", (usual, not usual), weight, cursor), "no tiles"
        )
        draft.apply(TimeWavefront(loop.var, 2, rows))
        return
    # On a small grid, the gain is that the threads wait for each other less often.
    is_busy = target.threads > 1 and draft.cost(loop, cursor.around) > _BUSY
    usual = is_busy or size > target.l2_bytes
    require(draft.pick("time tiles", (usual, not usual), weight, cursor), "no tiles were asked for")
    _choose_sizes(draft, cursor, shape, size / math.prod(shape[:2]), along)


def _choose_sizes(
    draft: Draft, cursor: Cursor, shape: list[int], point_bytes: float, along: Dependences
) -> None:
    """A tile and the rows that it leans into should stay in cache until the next tile needs them.

    `point_bytes` is what all arrays hold for one position along the first two axes.
    """
    target, loop, rank = draft.target, cursor.loop, min(len(shape), 3)

    def pick(what: str, ideal: float, least: int) -> int:
        usual = 2 ** int(math.log2(max(ideal, least)))
        options = (usual, usual * 2, max(usual // 2, 1))
        return draft.pick(f"time tile {what}", options, draft.share(loop, cursor.around) * 0.5, cursor)

    slope = max(along.inside.slope, 1)
    lean: float = max(_LEAN[rank], 4 * slope)
    whole_rows = (
        min(target.l3_bytes / target.threads / 2, _LAST_CACHE_BYTES) / point_bytes / math.prod(shape[1:2])
    )
    if rank == 1:
        rows, columns = pick("rows", _L1_BYTES / point_bytes, 64), 0
    elif _cuts_rows(draft, cursor, whole_rows >= lean / 2):
        rows = pick("rows", 4 if rank == 2 else 1, 1)
        columns = pick("columns", target.l2_bytes / 2 / lean / point_bytes, 256 if rank == 2 else 16)
    else:
        rows, columns, lean = 1, 0, min(lean, whole_rows)
    # A chunk needs twice as many rows as its tiles lean back, and every thread should get one.
    most = shape[0] / target.threads / 2 / max(along.backwards.slope, along.forwards.slope)
    require((steps := pick("steps", min(lean / slope, most), 1)) > 1, "a tile would span one step")
    overlaps = rank == 1 and draft.pick(
        "time tile overlap", (False, True), draft.share(loop, cursor.around) * 0.5, cursor
    )
    if not (overlaps and draft.attempt(TimeOverlap(loop.var, steps, rows))):
        draft.apply(TimeTile(loop.var, steps, target.threads, rows, columns))
        _separate_colours(draft, cursor)


def _separate_colours(draft: Draft, untiled: Cursor) -> None:
    if interleaved(untiled.loop):
        blocks = find_loop(draft.tree, untiled.loop.var).around[len(untiled.around)]
        assert isinstance(blocks, Loop)
        usual = trips(untiled.loop, draft.values(untiled.around)) >= _PAYS_FOR_COPIES
        weight = draft.share(untiled.loop, untiled.around) * 0.7
        if draft.pick("deinterleave", (usual, not usual), weight, untiled):
            draft.attempt(Deinterleave(blocks.var))


def _cuts_rows(draft: Draft, cursor: Cursor, whole_rows_fit: bool) -> bool:
    """The gap in rows that wrap around is filled in short pieces. That pays only where rows are long."""
    try:
        along = TimeLoop(cursor, 2).along[1]
        require(along.backwards and not (along.wraps and along.recurs), "the rows are recurrences")
    except IllegalError:
        return False
    usual, weight = not (along.wraps and whole_rows_fit), draft.share(cursor.loop, cursor.around)
    return draft.pick("time tile cuts rows", (usual, not usual), weight * 0.5, cursor)
