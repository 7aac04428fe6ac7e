"""Pads temporaries whose rows would evict each other, and aligns or streams the stores of long rows."""

from collections import Counter

from hotloop.schedule.actions.align import Align, stores_a_row
from hotloop.schedule.actions.pad import Pad
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import Op, mentioned, subexpressions
from hotloop.tree.nodes import Assign, Loop
from hotloop.tree.operators import FUNCTIONS
from hotloop.tree.sizes import elements, extent, stride, trips
from hotloop.tree.walk import accesses, read, walk

_HOT = 0.05
_CONFLICT_BYTES, _LINE_BYTES = 1024, 64
"""Rows of a multiple of the first use a sixteenth of a cache's sets, or fewer."""
_LONG_ROW = 128


def use_memory_well(draft: Draft) -> None:
    strided: Counter[str] = Counter()
    for loop, around in list(walk(draft.tree.body)):
        if isinstance(loop, Loop) and is_innermost(loop) and (share := draft.share(loop, around)) >= _HOT:
            values = draft.values((*around, loop))
            for load, _ in (each for node, _ in walk(loop.body) for each in accesses(node)):
                strided[load.array] += (
                    abs(stride(load, draft.tree.arrays[load.array], loop.var, values) or 0) > 1
                )
            if stores_a_row(loop) and trips(loop, draft.values(around)) >= _LONG_ROW:
                _align(draft, find_loop(draft.tree, loop.var), share)
    for name, count in strided.items():
        array, sizes = draft.tree.arrays[name], draft.target.sizes
        size, pad = itemsize(array.dtype), Pad(name, _LINE_BYTES // itemsize(array.dtype))
        conflicts = array.shape[1:] and extent(array.shape[-1], sizes) * size % _CONFLICT_BYTES == 0
        if conflicts and draft.allows(pad) and draft.pick(f"pad {name}", (count > 0, count == 0), 0.2):
            draft.apply(pad)


def _align(draft: Draft, cursor: Cursor, share: float) -> None:
    """Only a measurement can tell whether streaming pays: that depends on whether the memory is new."""
    statements = [node for node in cursor.loop.body if isinstance(node, Assign)]
    parts = (part for node in statements for part in subexpressions(node.value))
    if any(isinstance(part, Op) and part.op in FUNCTIONS for part in parts):
        return  # Their last digits would depend on the address.
    name = next(node.target.array for node in statements if node.target.index)
    array = draft.tree.arrays[name]
    is_large = elements(array.shape, draft.target.sizes) * itemsize(array.dtype) > draft.target.l3_bytes / 2
    streams = is_large and name not in read(cursor.loop.body)
    # The rows of a skewed tile begin anywhere. Aligning one aligns those above and below it, if they fit.
    row = extent(array.shape[-1], draft.target.sizes) * itemsize(array.dtype)
    is_skewed = len(mentioned(cursor.loop.start) - set(draft.tree.symbols)) > 1
    usual = is_skewed and len(array.shape) > 1 and row % draft.target.vector_bytes == 0
    ways = ("aligned", "") if usual else ("", *["streaming"] * streams, "aligned")
    if way := draft.pick("stores", ways, share * (0.7 if streams else 0.3), cursor):
        draft.attempt(Align(cursor.loop.var, int(way == "streaming")))
