"""The programs that schedules can reach from one program."""

import copy
import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property

from dace import SDFG, config, nodes

from hotloop.measure.results import brief
from hotloop.programs.program import Program
from hotloop.schedule.action import Action, IllegalError
from hotloop.schedule.openings import Opening, time_limit
from hotloop.schedule.schedule import Schedule
from hotloop.tree.emit import emit
from hotloop.tree.lift import lift
from hotloop.tree.nodes import Tree
from hotloop.tree.races import races
from hotloop.tree.text import show_tree


@dataclass(frozen=True, eq=False)
class Candidate:
    schedule: Schedule
    opened: SDFG
    """The SDFG after the schedule's openings. Never modified."""
    transformed: Tree | None = None

    @cached_property
    def tree(self) -> Tree:
        return self.transformed or lift(self.opened)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for candidates that must give the same code. Equal code is only known after generating it."""
        opening = "" if self.transformed else str(self.schedule)
        return hashlib.sha256(
            f"{opening}{self.tree.prelude}{show_tree(self.tree)}{self.tree.arrays}".encode()
        ).hexdigest()

    def sdfg(self, general: bool = True) -> SDFG:
        """A fresh SDFG, which the caller may modify. `general` is that of `emit`."""
        return emit(self.transformed, general) if self.transformed else copy.deepcopy(self.opened)

    def then(self, action: Action) -> "Candidate":
        try:
            tree = action.apply(self.tree)
        except IllegalError as error:
            raise IllegalError(f"{action}: {error}") from None
        return Candidate(
            Schedule(self.schedule.openings, (*self.schedule.actions, action)), self.opened, tree
        )


class Space:
    def __init__(self, program: Program, opening_seconds: float = 60.0) -> None:
        self.program, self.opening_seconds = program, opening_seconds
        self.root = Candidate(Schedule(), program.sdfg)
        self._opened: dict[tuple[Opening, ...], Candidate | IllegalError] = {(): self.root}
        self._steps: dict[tuple[Candidate, Action], Candidate] = {}

    def replay(self, schedule: Schedule) -> Candidate:
        candidate = self.opened(*schedule.openings)
        for action in schedule.actions:
            if (candidate, action) not in self._steps:
                self._steps[candidate, action] = candidate.then(action)
            candidate = self._steps[candidate, action]
        return candidate

    def opened(self, *openings: Opening) -> Candidate:
        """The program after DaCe's passes. Raises IllegalError if they fail or may have made a race."""
        if openings not in self._opened:
            sdfg = self.opened(*openings[:-1]).sdfg()
            try:
                self._opened[openings] = self.checked(
                    Candidate(Schedule(openings), self._run(openings[-1], sdfg))
                )
            except IllegalError as error:
                self._opened[openings] = IllegalError(f"{openings[-1]}: {error}")
        if isinstance(found := self._opened[openings], IllegalError):
            raise found
        return found

    def _run(self, opening: Opening, sdfg: SDFG) -> SDFG:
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
    return {node.map.label for node, _ in sdfg.all_nodes_recursive() if isinstance(node, nodes.MapEntry)}
