"""Fuses loops that share data, outermost first, so that temporaries shrink to rows or scalars."""

from dataclasses import dataclass, field
from enum import IntEnum

from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.fuse import Fuse, aligned, same_length
from hotloop.schedule.actions.snapshot import Snapshot, broadcast_loads
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.grid import may_be_time_loop
from hotloop.schedule.nests import height
from hotloop.tree.dependences import can_be_private, carried, conflicts
from hotloop.tree.nodes import Assign, Body, Loop
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import children, loops, read, touches, usage, used, walk, written

_REACH = 24
"""How many earlier siblings are considered."""
_MOST_STORES = 8
"""Of loops that only fill parts of one array. The C compiler's time grows with the square of their number."""


def fuse_loops(draft: Draft) -> None:
    before = draft.candidate
    _Fuser(draft, draft.pick("fusion", ("careful", "eager", "producers only"), 0.9)).visit(draft.tree.body)
    if draft.candidate is not before:
        draft.attempt(Clean())


class _Carries(IntEnum):
    NOTHING = 0
    REDUCTION = 1
    RECURRENCE = 2


@dataclass
class _Fuser:
    draft: Draft
    style: str
    known: dict[str, _Carries] = field(default_factory=dict)

    def visit(self, body: Body, is_step: bool = False) -> None:
        remaining = [node.var for node in body if isinstance(node, Loop) and node.var not in self.draft.final]
        # Each temporary's producer first joins its consumer, before some other neighbour can claim it.
        for temporaries_only in (True,) if self.style == "producers only" else (True, False):
            # Sweeps that join the earliest that they can make the fewest stages, and so the steepest tiles.
            early = is_step and not temporaries_only and len(remaining) > 2
            early = early and self.draft.pick("fuse early", (True, False), 0.5)
            for var in remaining[1:] if early else remaining[:0:-1]:
                while var in remaining and (earlier := self.fuse_backwards(var, temporaries_only, early)):
                    remaining.remove(var)
                    var = earlier
        for var in remaining:
            loop = find_loop(self.draft.tree, var).loop
            self.visit(loop.body, height(loop) > 2 and may_be_time_loop(loop))
        for node in body:
            if not isinstance(node, Loop):
                self.visit(children(node))

    def fuse_backwards(self, var: str, temporaries_only: bool, earliest: bool) -> str | None:
        """Fuses the loop into the nearest or `earliest` one that is worth it, and returns that one's name."""
        cursor = find_loop(self.draft.tree, var)
        tree, second = cursor.tree, cursor.loop
        reads = usage(tree.body)[0]
        arrays = {name for name in used((second,)) if name in tree.arrays and tree.arrays[name].shape}
        for first in cursor.siblings[: cursor.position][-_REACH:][:: 1 if earliest else -1]:
            if (
                not isinstance(first, Loop)
                or first.parallel
                or second.parallel
                or not touches(first, *arrays)
            ):
                continue
            passed = written((first,)) & read((second,)) & arrays
            only_fills = not passed and not read((first,)) & read((second,)) & arrays
            if only_fills and sum(isinstance(n, Assign) for n, _ in walk((first, second))) > _MOST_STORES:
                continue
            if temporaries_only:
                inside = usage((first, second))[0]
                if not any(tree.arrays[n].role == "temporary" and inside[n] == reads[n] for n in passed):
                    continue
            if same_length(first, second) and (
                self.fuse(cursor, first, bool(passed))
                or (temporaries_only and self.fuse_in_place(first, second))
            ):
                if var in self.known:
                    self.known[first.var] = max(self.known[first.var], self.known[var])
                return first.var
        return None

    def fuse(self, cursor: Cursor, first: Loop, passes_data: bool) -> bool:
        return self.is_worthwhile(cursor, first, passes_data) and self.draft.attempt(
            Fuse(first.var, cursor.loop.var)
        )

    def fuse_in_place(self, first: Loop, second: Loop) -> bool:
        """For a second loop that overwrites a row which the first broadcasts."""
        draft, before = self.draft, self.draft.candidate
        arrays = sorted({load.array for load in broadcast_loads(first)} & written((second,)))
        if arrays and all(draft.attempt(Snapshot(first.var, name)) for name in arrays):
            cursor, changed = find_loop(draft.tree, second.var), find_loop(draft.tree, first.var).loop
            if self.fuse(cursor, changed, True):
                return True
        draft.candidate = before
        return False

    def is_worthwhile(self, cursor: Cursor, first: Loop, passes_data: bool) -> bool:
        if self.style == "eager":
            return True
        if conflicts(cursor.tree, cursor.around, (first,), (aligned(first, cursor.loop),), [(first, -1)]):
            return False
        kinds = {self.carries(cursor, loop) for loop in (first, cursor.loop)}
        # A reduction may absorb a parallel loop. A recurrence would cost that loop its threads or its SIMD.
        return len(kinds) == 1 or (
            _Carries.RECURRENCE not in kinds and (passes_data or bool(loops(first.body)))
        )

    def carries(self, cursor: Cursor, loop: Loop) -> _Carries:
        if loop.var not in self.known:
            tree, around = cursor.tree, cursor.around
            shared = {
                name for name in carried(tree, around, loop) if not can_be_private(tree, around, loop, name)
            }
            recurs = shared - set(reductions(tree, loop.body))
            self.known[loop.var] = _Carries(bool(shared) + bool(recurs))
        return self.known[loop.var]
