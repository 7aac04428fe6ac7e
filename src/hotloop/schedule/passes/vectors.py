"""Runs in SIMD what the compiler leaves scalar: `while` loops, complex numbers, and searches for a record."""

from hotloop.codegen.vector_math import called
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.pack_block import PackBlock, copied_sizes, strided_blocks
from hotloop.schedule.actions.screen import Screen, screening
from hotloop.schedule.actions.simd import Simd
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import height, is_innermost
from hotloop.tree.affine import constant
from hotloop.tree.dtypes import component, itemsize, kind
from hotloop.tree.expr import Load, Op, mentioned, subexpressions
from hotloop.tree.nodes import Assign, Loop, While
from hotloop.tree.reductions import reductions
from hotloop.tree.sizes import extent, trips
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import accesses, loops, read, walk, written

_HOT = 0.02
_SHORT = 32
LONG_SEARCH = 256
"""In a shorter loop, too many blocks hold a new record."""


def use_vectors(draft: Draft) -> None:
    for levels in (3, 2):
        for var in [loop.var for loop in loops(draft.tree.body) if height(loop) == levels]:
            _across(draft, find_loop(draft.tree, var))
    for var in [loop.var for loop in loops(draft.tree.body) if is_innermost(loop)]:
        cursor = find_loop(draft.tree, var)
        if (share := draft.share(cursor.loop, cursor.around)) >= _HOT and not _mask(draft, cursor, share):
            _screen(draft, cursor, share)


def _lanes(draft: Draft, loop: Loop) -> int:
    arrays = (draft.tree.arrays[name] for name in read(loop.body) if name in draft.tree.arrays)
    sizes = (itemsize(component(array.dtype)) for array in arrays if kind(array.dtype) in "fc")
    return draft.target.vector_bytes // max(sizes, default=8)


def _mask(draft: Draft, cursor: Cursor, share: float) -> bool:
    loop, lanes = cursor.loop, _lanes(draft, cursor.loop)
    nodes = [node for node, _ in walk(loop.body)]
    parts = (part for node in nodes if isinstance(node, Assign) for part in subexpressions(node.value))
    is_complex = any(
        isinstance(part, Op)
        and part.op in ("*", "**", "abs")
        and all(kind(dtype_of(arg, draft.tree)) == "c" for arg in part.args[: 1 + (part.op == "*")])
        for part in parts
    )
    repeats = any(isinstance(node, While) for node in nodes)
    if not (repeats or is_complex) or trips(loop, draft.values(cursor.around)) < 4 * lanes:
        return False
    before = draft.candidate
    if not draft.attempt(Simd(loop.var, lanes)):
        return False
    # A statement that runs lane by lane can cost more than the others gain.
    new = loops(find_loop(draft.tree, loop.var).loop.body)
    scalar = sum(draft.cost(each, ()) for each in new if not each.simd)
    usual = scalar < 0.2 * sum(draft.cost(each, ()) for each in new)
    draft.candidate = before
    # Several vectors hide each other's latency, where each step waits for the last.
    widths = (4 * lanes, 2 * lanes, lanes) if repeats else (lanes, 2 * lanes)
    width = draft.pick("simd", (*widths, 0) if usual else (0, widths[0]), share * 0.7, cursor)
    return bool(width) and draft.attempt(Simd(loop.var, width))


def _across(draft: Draft, cursor: Cursor) -> None:
    """Independent iterations that each hold short loops, as a solver for a few unknowns or a softmax has."""
    loop, values = cursor.loop, draft.values((*cursor.around, cursor.loop))
    share, lanes = draft.share(loop, cursor.around), _lanes(draft, loop)
    rows = [
        (node, around) for node, around in walk(loop.body) if isinstance(node, Loop) and not loops(node.body)
    ]
    if share < _HOT or trips(loop, values) < 16 * lanes:
        return
    if any(trips(row, draft.values((*cursor.around, loop, *around))) > _SHORT for row, around in rows):
        return
    repeats = any(height(each) == 2 and _iterates(each) for each in loops(loop.body))
    is_costly = height(loop) == 2 and any(_leaves_lanes_idle(draft, row, lanes) for row, _ in rows)
    if not ((repeats or is_costly) and draft.allows(Simd(loop.var, lanes))):
        return
    widths = (4 * lanes, 2 * lanes, 0) if repeats else (2 * lanes, 0, 4 * lanes)
    width = draft.pick("simd across", widths, share * 0.7, cursor)
    if width and draft.attempt(Simd(loop.var, width)):
        for name, axis in strided_blocks(find_loop(draft.tree, loop.var).loop):
            sizes = copied_sizes(find_loop(draft.tree, loop.var), name, axis)
            if all(extent(size, values) <= _SHORT for size in sizes):
                draft.attempt(PackBlock(loop.var, name, axis))


def _leaves_lanes_idle(draft: Draft, row: Loop, lanes: int) -> bool:
    """Whether it sums the values of a maths function, and its length is no multiple of a vector's."""
    return bool(called(row.body) and reductions(draft.tree, row.body) and (constant(row.stop) or 0) % lanes)


def _iterates(loop: Loop) -> bool:
    """Whether it works on the same elements again and again."""
    elements = (load for node, _ in walk(loop.body) for load, _ in accesses(node))
    return not any(loop.var in mentioned(load) for load in elements)


def keeps_a_record(cursor: Cursor) -> bool | None:
    """Whether the loop's tests read what it changes, and so soon fail. None if `screen` does not fit it."""
    hit = Load("any lane")
    try:
        tests = screening(cursor, hit)
    except IllegalError:
        return None
    fixed = (n.target for n, _ in walk(cursor.loop.body) if isinstance(n, Assign))
    records = {target.array for target in fixed if cursor.loop.var not in mentioned(target)}
    return bool(records & read(tests) - written(tests))


def _screen(draft: Draft, cursor: Cursor, share: float) -> None:
    count, width = trips(cursor.loop, draft.values(cursor.around)), 4 * _lanes(draft, cursor.loop)
    if count >= 4 * width and not cursor.loop.parallel and (is_record := keeps_a_record(cursor)) is not None:
        options = (width, 0, width // 2) if is_record and count >= LONG_SEARCH else (0, width // 2)
        if width := draft.pick("screen", options, share * (0.6 if is_record else 0.2), cursor):
            draft.attempt(Screen(cursor.loop.var, width))
