"""A schedule: the steps that lead from a program to a faster one, as data and as text."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hotloop.schedule.action import Action, Step, actions, parse_step
from hotloop.schedule.openings import OPENINGS, Opening, Simplify
from hotloop.support.errors import HotloopError
from hotloop.support.formats import Format

FORMAT = Format("a schedule", "Name a schedule.json that `hotloop tune` wrote.")


@dataclass(frozen=True)
class _Document:
    actions: list[str]


@dataclass(frozen=True)
class Schedule:
    openings: tuple[Opening, ...] = ()
    actions: tuple[Action, ...] = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.openings, *self.actions)

    @property
    def has_unproven_steps(self) -> bool:
        """DaCe's passes come with no dependence argument. `simplify` is what its frontend always runs."""
        return any(not isinstance(step, Simplify) for step in self.openings)

    def __str__(self) -> str:
        return "; ".join(map(str, self.steps))

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        steps = [parse_step(part, {**OPENINGS, **actions()}) for part in text.split(";") if part.strip()]
        schedule = cls(
            tuple(step for step in steps if isinstance(step, Opening)),
            tuple(step for step in steps if isinstance(step, Action)),
        )
        if list(schedule.steps) != steps:
            raise HotloopError(
                "DaCe's own passes can only open a schedule. Move them before the other actions."
            )
        return schedule

    def changes(self) -> list[str]:
        """What the schedule does, in words."""
        counts = Counter(type(step) for step in self.steps)
        return [kind.summary.format(n=n, s="s" * (n > 1)) for kind, n in counts.items() if kind.summary]

    def to_json(self, program: str) -> str:
        document = {"version": FORMAT.version, "program": program, "actions": list(map(str, self.steps))}
        return json.dumps(document, indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Schedule":
        text = ";".join(FORMAT.read(path, _Document).actions)
        try:
            return cls.parse(text)
        except HotloopError as error:
            raise HotloopError(f"{path}: {error}") from None
