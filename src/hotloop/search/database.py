"""The choices that won earlier searches on this machine, as a place for the next one to start.

They are only hints: whatever they lead to is checked for legality, measured and verified like any candidate.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hotloop.measure.machine import Machine
from hotloop.schedule.draft import NEST
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.search.moves import Move, Point
from hotloop.support import cache
from hotloop.support.codehash import code_hash
from hotloop.support.errors import HotloopError
from hotloop.tree.signature import signature

CHOICES = cache.Cache("choices")
MAX_ENTRIES = 20_000


@dataclass(frozen=True)
class Database:
    """A choice about a nest is kept under that nest, and the others under the whole program."""

    entry: str
    program: str

    @classmethod
    def of(cls, planner: Planner, machine: Machine) -> "Database":
        tree = planner.start.tree
        program = signature(tree, tree.body, (), planner.target.sizes)
        return cls(cache.key(machine, code_hash(__name__)), program)

    def recall(self) -> tuple[Move, ...]:
        entries = self._read()
        moves: list[Move] = [(key, value) for key, value in entries.items() if NEST in key]
        with suppress(HotloopError, KeyError, TypeError, AttributeError):
            own = entries[self.program]
            moves += [*own["choices"].items(), *Schedule.parse(own["actions"]).actions]
        return tuple(moves)

    def keep(self, winner: Point) -> None:
        changed = {key: d.chosen for key, d in winner.decisions.items() if d.chosen != d.options[0]}
        with CHOICES.lock(self.entry):
            entries = self._read()
            for key in (*winner.decisions, self.program):
                entries.pop(key, None)
            entries |= {key: value for key, value in changed.items() if NEST in key}
            entries[self.program] = {
                "choices": {key: value for key, value in changed.items() if NEST not in key},
                "actions": str(Schedule((), winner.extras)),
            }
            CHOICES.write(self.entry, json.dumps(dict(list(entries.items())[-MAX_ENTRIES:])).encode())

    def _read(self) -> dict[str, Any]:
        return json.loads(CHOICES.read(self.entry) or "{}")
