"""Shapes the innermost loops for the processor: interleaved rows, SIMD accumulators and SIMD maths."""

import math

from hotloop.schedule.actions.lanes import Lanes, accumulated
from hotloop.schedule.actions.register_tile import RegisterTile
from hotloop.schedule.actions.unroll import UnrollAndJam
from hotloop.schedule.actions.vector_math import VectorMath
from hotloop.schedule.actions.wavefront import Wavefront
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.schedule.passes.order import follows
from hotloop.tree.dependences import starts_fresh
from hotloop.tree.dtypes import itemsize, kind
from hotloop.tree.expr import Load, mentioned
from hotloop.tree.nodes import Assign, Let, Loop
from hotloop.tree.sizes import elements, trips
from hotloop.tree.walk import accesses, loops, walk, written

_HOT = 0.02
"""Smaller shares of the work are not worth the code."""
_TILE_BYTES = 1024
"""Half the vector registers of AVX-512, and twice those of AVX2, which then spills to the nearest cache."""
_CACHED_BYTES = 2**22
_LONG_SUM = 64


def fill_registers(draft: Draft) -> None:
    jam = draft.pick("unroll and jam", (True, False), 0.6)
    tiled = {var for var in _hot(draft) if _wants_a_tile(draft, var)}
    seen: set[str] = set()
    for var in _hot(draft):
        _jam(draft, var, var in tiled, jam, seen)
    for var in _hot(draft):
        if not (var in tiled and _tile(draft, var)):
            _lanes(draft, var)
    draft.attempt(VectorMath())


def _hot(draft: Draft) -> list[str]:
    found = ((node, around) for node, around in walk(draft.tree.body) if isinstance(node, Loop))
    return [node.var for node, around in found if is_innermost(node) and draft.share(node, around) >= _HOT]


def _elements(loop: Loop) -> set[Load]:
    return {load for node, _ in walk(loop.body) for load, _ in accesses(node) if load.index}


def _targets(loop: Loop) -> set[Load]:
    return {node.target for node, _ in walk(loop.body) if isinstance(node, Assign)}


def _repeating(cursor: Cursor) -> list[Loop]:
    """The loops right around an innermost one that make it update the same row, outermost first."""
    walked = {name for target in _targets(cursor.loop) if target.index for name in mentioned(target)}
    found: list[Loop] = []
    for outer in cursor.around[::-1] if cursor.loop.var in walked else ():
        if not isinstance(outer, Loop) or outer.parallel or sum(map(is_innermost, loops(outer.body))) > 1:
            break
        if walked & ({outer.var} | {n.name for n, _ in walk(outer.body) if isinstance(n, Let)}):
            break
        found.insert(0, outer)
    return found


def _repeats(draft: Draft, cursor: Cursor) -> int:
    values = draft.values((*cursor.around, cursor.loop))
    return math.prod(trips(loop, values) for loop in _repeating(cursor))


def _wants_a_tile(draft: Draft, var: str) -> bool:
    cursor = find_loop(draft.tree, var)
    values = draft.values((*cursor.around, cursor.loop))
    repeats = _repeats(draft, cursor)
    if repeats < 3 or trips(cursor.loop, values) < 4:
        return False
    arrays = [draft.tree.arrays[load.array] for load in _elements(cursor.loop)]
    size = max(elements(array.shape, values) * itemsize(array.dtype) for array in arrays)
    # A tile walks down the columns of what it reads, which is slow for many rows that come from memory.
    # A window that slides along the row reads them from cache.
    usual = repeats <= 32 or size <= _CACHED_BYTES or _slides(cursor) > 0
    return draft.pick(
        "register tile", (usual, not usual), draft.share(cursor.loop, cursor.around) * 0.6, cursor
    )


def _tile(draft: Draft, var: str) -> bool:
    cursor = find_loop(draft.tree, var)
    count = trips(cursor.loop, draft.values(cursor.around))
    sizes = [itemsize(draft.tree.arrays[t.array].dtype) for t in _targets(cursor.loop) if t.index]
    shares_rows = _slides(cursor) >= 2
    # Several rows that share an operand are bound by arithmetic, and then a spill costs more than it saves.
    must_fit = shares_rows or (len(sizes) > 1 and _repeats(draft, cursor) >= _LONG_SUM)
    room = min(_TILE_BYTES, 12 * draft.target.vector_bytes) if must_fit else _TILE_BYTES
    width = 2 ** int(math.log2(max(min(256 / max(sizes), room / sum(sizes)), 2)))
    while width > 4 and count % width > count / 6:
        width //= 2
    share = draft.share(cursor.loop, cursor.around)
    width = draft.pick("tile width", (width, max(width // 2, 2), width * 2), share * 0.3, cursor)
    outer = next((each for each in _repeating(cursor) if draft.attempt(RegisterTile(each.var, width))), None)
    if outer and shares_rows:
        _share_rows(draft, cursor)
    return outer is not None


def _slides(cursor: Cursor) -> int:
    """The rank of a window that the loops which repeat an update move over an operand. A diagonal has 1."""
    taps = {loop.var for loop in _repeating(cursor)}
    points = {name for target in _targets(cursor.loop) for name in mentioned(target)}
    windows = (load for load in _elements(cursor.loop) if load.array not in written(cursor.loop.body))
    moves = (
        [bool(taps & names and points & names) for names in map(mentioned, load.index)] for load in windows
    )
    return min(max((sum(each) for each in moves if each[-1]), default=0), len(taps))


def _share_rows(draft: Draft, cursor: Cursor) -> None:
    """Interleaved rows of the result read the same rows of the window, a few taps apart."""
    taps = _repeating(cursor)[-2]
    count = trips(taps, draft.values(cursor.around))
    factor = next((n for n in (5, 4, 3, 7) if count % n == 0), 1 if count < 8 else 4)
    share = draft.share(cursor.loop, cursor.around)
    if factor > 1 and draft.pick("jam taps", (True, False), share * 0.3, cursor):
        draft.attempt(UnrollAndJam(taps.var, factor))


def _jam(draft: Draft, var: str, tiled: bool, wanted: bool, seen: set[str]) -> None:
    """Interleaves iterations of a loop around `var` that share loads or each wait for a recurrence."""
    cursor = find_loop(draft.tree, var)
    outers = cursor.around[: len(cursor.around) - len(_repeating(cursor)) * tiled][::-1][: 1 if tiled else 2]
    share, found = draft.share(cursor.loop, cursor.around), _elements(cursor.loop)
    recurs = _recurs(cursor)
    for level, outer in enumerate(outers):
        if not isinstance(outer, Loop) or outer.var in seen or trips(outer, draft.values(cursor.around)) < 8:
            continue
        seen.add(outer.var)
        moving = {outer.var} | written(outer.body) - {load.array for load in found}
        shared = [load for load in found if var in mentioned(load) and not mentioned(load) & moving]
        shared = [load for load in shared if load.array not in outer.private]
        light = draft.cost(cursor.loop, cursor.around) / trips(cursor.loop, draft.values(cursor.around)) < 20
        pays = level == 0 and (recurs or (light and 3 * len(shared) >= len(found) > 0))
        usual = 6 if tiled and _slides(cursor) >= 2 else 4 if pays else 1
        options = (usual if wanted else 1, 4, 8, 2, 1)
        if (factor := draft.pick(f"jam loop {level}", options, share * 0.5 / (1 + level), cursor)) > 1:
            jammed = draft.attempt(UnrollAndJam(outer.var, factor))
            if recurs and level == 0 and not jammed:
                any(draft.attempt(Wavefront(outer.var, factor, skew)) for skew in (2, 3))


def _recurs(cursor: Cursor) -> bool:
    """Whether an iteration waits for the one before it, other than to add to a reduction."""
    var, targets = cursor.loop.var, _targets(cursor.loop)
    if any(follows(load, target, var) for load in _elements(cursor.loop) for target in targets):
        return True
    fixed = {target.array for target in targets if var not in mentioned(target)}
    fixed -= {target.array for target in accumulated(cursor)}
    return any(
        not starts_fresh(cursor.tree, (*cursor.around, cursor.loop), cursor.loop.body, name) for name in fixed
    )


def _lanes(draft: Draft, var: str) -> None:
    cursor = find_loop(draft.tree, var)
    count = trips(cursor.loop, draft.values(cursor.around))
    dtypes = [draft.tree.arrays[target.array].dtype for target in accumulated(cursor)]
    # The compiler reorders integer sums by itself.
    if count < 8 or not any(kind(dtype) in "fc" for dtype in dtypes):
        return
    size = max(map(itemsize, dtypes))
    width = 256 // size
    while width > 4 and (
        width * size * len(dtypes) > _TILE_BYTES
        or (width * 4 > count and width * size > 64)
        or count % width > count / 8
    ):
        width //= 2
    options = (width, max(width // 2, 2), width * 2, 1)
    if (width := draft.pick("lanes", options, draft.share(cursor.loop, cursor.around) * 0.5, cursor)) > 1:
        draft.attempt(Lanes(var, width))
