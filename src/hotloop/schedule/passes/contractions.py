"""Gives large products with any operators, and pairwise distances, packed panels and a block of registers."""

import math
from collections.abc import Callable

from hotloop.schedule.action import require
from hotloop.schedule.actions.contract import Contract
from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.contraction import Contraction, contraction_at
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.schedule.passes.splitting import isolate, sink
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import loads, mentioned
from hotloop.tree.nodes import Assign, Loop
from hotloop.tree.sizes import trips
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import loops

_HOT = 0.05
_SHORTEST, _SMALL = 32, 128**3
"""Packing costs more than it saves with a shorter loop, and usually with fewer updates."""
_STEPS, _ROWS = 256, 768


def pack_contractions(draft: Draft) -> None:
    for var in [loop.var for loop in loops(draft.tree.body) if is_innermost(loop)]:
        with draft.all_or_nothing():
            _contract(draft, find_loop(draft.tree, var))


def _contract(draft: Draft, innermost: Cursor) -> None:
    """Raises IllegalError if it leaves the nest to the other passes."""
    path = (*innermost.around, innermost.loop)
    band, values = [each for each in path[-3:] if isinstance(each, Loop)], draft.values(path)
    counts, share = [trips(loop, values) for loop in band], draft.share(innermost.loop, innermost.around)
    require(len(band) == 3 and share >= _HOT and min(counts) >= _SHORTEST, "the nest is small")
    updates = [n for n in innermost.loop.body if isinstance(n, Assign) and n.target in loads(n.value)]
    walked = {name for node in updates for name in mentioned(node.target)}
    reduced = [loop for loop in band if loop.var not in walked]
    require(updates and reduced, "it reduces nothing")
    require(
        reduced[-1] is band[2] or sink(draft, reduced[-1].var, band[2].var), "the reduction stays outside"
    )
    column = find_loop(draft.tree, band[1 if reduced[-1] is band[2] else 2].var)
    row = column.around[-1]
    assert isinstance(row, Loop)
    var = isolate(draft, row.var, column.loop.var)
    found = contraction_at(cursor := find_loop(draft.tree, var))
    sides = (found.of_rows, found.of_columns)
    require(all(any(found.inner.var in mentioned(e) for e in side) for side in sides), "no operand is shared")
    usual = math.prod(counts) > _SMALL
    require(draft.pick("contract", (usual, not usual), share, innermost), "plain loops were asked for")

    def pick(what: str, *options: int) -> int:
        return draft.pick(f"contract {what}", options, share * 0.5, innermost)

    threads = draft.target.threads
    outer = [each for each in cursor.around if isinstance(each, Loop) and trips(each, values) >= 4 * threads]
    chunks = 1 if any(draft.allows(Parallelize(each.var)) for each in outer) else threads
    draft.apply(Contract(var, chunks, _ROWS, *_sizes(draft, found, pick)))


def _sizes(draft: Draft, found: Contraction, pick: Callable[..., int]) -> tuple[int, int, int, int]:
    """Six rows of two vectors leave AVX2 four registers for the operands. The panels fill half of L2."""
    sizes = [itemsize(dtype_of(held, draft.tree)) for held in found.held]
    is_light = len(sizes) == 1 and draft.cost(found.updates[0], ()) <= 5
    height = pick("height", *((6, 4, 8) if is_light else (4, 6, 2)))
    lanes = max(2 * draft.target.vector_bytes // max(sizes), 2)
    width = pick("width", lanes, 2 * lanes, lanes // 2)
    steps = pick("steps", _STEPS, _STEPS // 2, 2 * _STEPS)
    packed = sum(itemsize(dtype_of(expr, draft.tree)) for expr in found.of_columns)
    columns = width * max(min(draft.target.l2_bytes // 2 // (steps * packed), 1024) // width, 1)
    return pick("columns", columns, 2 * columns, max(columns // 2, width)), steps, height, width
