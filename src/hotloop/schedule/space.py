"""The programs that schedules can reach from one program."""

from __future__ import annotations

import copy
import hashlib
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from hotloop.schedule.action import Action, IllegalError, NothingToDo, require
from hotloop.schedule.openings import Opening, allocate_in_each_call, time_limit
from hotloop.schedule.schedule import Schedule
from hotloop.support.results import brief
from hotloop.tree.nodes import Tree
from hotloop.tree.races import races
from hotloop.tree.text import show_tree

# DaCe is imported where an SDFG is made or read, so that a tree can be scheduled without it.
if TYPE_CHECKING:
    from dace import SDFG

    from hotloop.programs.program import Program


@dataclass(eq=False)
class Original:
    """What a candidate runs where its arguments overlap."""

    sdfg: SDFG
    stand_in: SDFG | None = None
    """The simplified program, once it is known that DaCe cannot compile the given one."""

    @cached_property
    def tree(self) -> Tree:
        from hotloop.importers.sdfg import lift

        return lift(self.sdfg)

    @cached_property
    def has_state(self) -> bool:
        """Whether a call may read what an earlier one left in a persistent array."""
        from hotloop.importers.sdfg.state import outlives_call

        if not outlives_call(self.sdfg):
            return False
        return self.tree.is_opaque or any(array.persistent for array in self.tree.arrays.values())

    def copy(self) -> SDFG:
        """Its state is among its arguments, under the names that it has in every candidate."""
        from hotloop.codegen.sdfg import emit
        from hotloop.codegen.sdfg.staging import stage_reads

        if self.has_state:
            arrays = {name: replace(array, persistent=False) for name, array in self.tree.arrays.items()}
            return emit(replace(self.tree, arrays=arrays), scheduled=False)
        allocate_in_each_call(sdfg := copy.deepcopy(self.stand_in or self.sdfg))
        stage_reads(sdfg)
        return sdfg


@dataclass(frozen=True, eq=False)
class Candidate:
    schedule: Schedule
    opened: SDFG
    """The SDFG after the schedule's openings. Never modified."""
    transformed: Tree | None = None
    origin: Original | None = None
    """None for the program as it was given."""

    @cached_property
    def original(self) -> Original:
        return self.origin or Original(self.opened)

    @cached_property
    def tree(self) -> Tree:
        return (
            self.transformed
            or (self.original if self.opened is self.original.sdfg else Original(self.opened)).tree
        )

    @cached_property
    def fingerprint(self) -> str:
        """Equal for candidates that must give the same code. Equal code is only known after generating it."""
        opening = "" if self.transformed else str(self.schedule)
        return hashlib.sha256(
            f"{opening}{self.tree.vector_math}{show_tree(self.tree)}{self.tree.arrays}".encode()
        ).hexdigest()

    def sdfg(self, general: bool = True) -> SDFG:
        """A fresh SDFG, which the caller may modify.

        Without `general` it is only for timing: at the sizes that it is specialised for, on separate arrays.
        """
        from hotloop.codegen.sdfg import emit
        from hotloop.codegen.sdfg.overlap import allow_overlap, guard_overlap, pairs_at_risk
        from hotloop.codegen.sdfg.prelude import add_prelude

        sdfg = emit(self.transformed, general) if self.transformed else copy.deepcopy(self.opened)
        if not self.original.has_state:
            allocate_in_each_call(sdfg)
        if self.schedule.steps or general:
            add_prelude(sdfg)
        if general and (pairs := pairs_at_risk(self.original.sdfg)):
            if self.opened is self.original.sdfg and (not self.transformed or self.tree.is_opaque):
                allow_overlap(sdfg)
            else:
                guard_overlap(sdfg, self.original.copy(), pairs)
        return sdfg

    @cached_property
    def _outcomes(self) -> dict[Action, Candidate | IllegalError]:
        return {}

    def then(self, action: Action) -> Candidate:
        """The same action gives the same object, so that schedules share the work on their first steps."""
        if action not in self._outcomes:
            try:
                tree = action.apply(self.tree)
                schedule = Schedule(self.schedule.openings, (*self.schedule.actions, action))
                self._outcomes[action] = Candidate(schedule, self.opened, tree, self.original)
            except IllegalError as error:
                self._outcomes[action] = type(error)(f"{action}: {error}")
        if isinstance(outcome := self._outcomes[action], IllegalError):
            raise copy.copy(outcome)  # The stored one would keep a traceback's frames alive.
        return outcome

    def after(self, actions: Iterable[Action]) -> Candidate:
        """For a stored schedule, in which a step that changes nothing is no error."""
        candidate = self
        for action in actions:
            with suppress(NothingToDo):
                candidate = candidate.then(action)
        return candidate


class Space:
    def __init__(self, program: Program, opening_seconds: float = 60.0) -> None:
        self.program, self.opening_seconds = program, opening_seconds
        self.root = Candidate(Schedule(), program.sdfg)
        self._opened: dict[tuple[Opening, ...], Candidate | IllegalError] = {(): self.root}

    def replay(self, schedule: Schedule) -> Candidate:
        return self.opened(*schedule.openings).after(schedule.actions)

    def opened(self, *openings: Opening) -> Candidate:
        """The program after DaCe's passes. Raises IllegalError if they fail or may have made a race."""
        if openings not in self._opened:
            sdfg, original = copy.deepcopy(self.opened(*openings[:-1]).opened), self.root.original
            try:
                require(not original.has_state, "it may lose what a persistent array holds between calls")
                opened = self._run(openings[-1], sdfg)
                self._opened[openings] = self.checked(Candidate(Schedule(openings), opened, origin=original))
            except IllegalError as error:
                self._opened[openings] = IllegalError(f"{openings[-1]}: {error}")
        if isinstance(found := self._opened[openings], IllegalError):
            raise found
        return found

    def _run(self, opening: Opening, sdfg: SDFG) -> SDFG:
        from dace import config

        try:
            with (
                time_limit(self.opening_seconds),
                warnings.catch_warnings(action="ignore"),
                config.set_temporary("progress", value=False),
            ):
                opening.run(sdfg)
        except IllegalError:
            raise
        except Exception as error:  # DaCe's passes raise every kind of exception.
            raise IllegalError(f"DaCe failed ({brief(error)})") from error
        return sdfg

    def checked(self, candidate: Candidate) -> Candidate:
        if found := self.new_races(candidate):
            raise IllegalError(f"its parallel loops may race on {', '.join(sorted(found))}")
        return candidate

    def new_races(self, candidate: Candidate) -> dict[str, bool]:
        """As `races`, without those that the user's own maps vouch for."""
        if candidate.tree.is_opaque:
            # No loop of it can be checked, so it may only keep the maps that the user wrote.
            return {"the whole program": False} if _maps(candidate.opened) - _maps(self.root.opened) else {}
        found = races(candidate.tree)
        given = races(self.root.tree) if found else {}
        return {name: certain for name, certain in found.items() if name not in given}


def _maps(sdfg: SDFG) -> set[str]:
    from dace import nodes

    return {node.map.label for node, _ in sdfg.all_nodes_recursive() if isinstance(node, nodes.MapEntry)}
