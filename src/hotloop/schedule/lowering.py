"""A call written out as loops, where that is legal."""

from dataclasses import replace

from hotloop.schedule.action import IllegalError, require_none
from hotloop.schedule.cursor import Cursor
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.lowering import as_loops
from hotloop.tree.nodes import Body, Call


def lowered(cursor: Cursor, call: Call) -> Body:
    reads, writes = (
        replace(call, operands=tuple(o for o in call.operands if o.connector and o.written == written))
        for written in (False, True)
    )
    require_none(
        conflicts(cursor.tree, cursor.around, (reads,), (writes,)), "the result overlaps an input in"
    )
    try:
        return as_loops(call, cursor.tree, cursor.fresh)
    except UnsupportedError as error:
        raise IllegalError(str(error)) from None
