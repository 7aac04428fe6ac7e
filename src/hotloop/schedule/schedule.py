"""A schedule: the steps that lead from a program to a faster one, as data and as text."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hotloop.schedule.action import Action, Step, actions, parse_step
from hotloop.schedule.openings import OPENINGS, Opening, Simplify
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

VERSION = 1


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
        document = {"version": VERSION, "program": program, "actions": list(map(str, self.steps))}
        return json.dumps(document, indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Schedule":
        remedy = "Name a schedule.json that `hotloop tune` wrote."
        try:
            document = json.loads(read_text(path))
            version = document["version"]
            steps = document["actions"] if version == VERSION else []
            if type(version) is not int or version < 1 or not isinstance(steps, list):
                raise ValueError(version)
            text = ";".join(steps)
        except json.JSONDecodeError as error:
            raise HotloopError(f"{path}: not a schedule, as it is no JSON ({error}). {remedy}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            needs = "a whole number in `version` and a list of texts in `actions`"
            raise HotloopError(f"{path}: not a schedule, which has {needs}. {remedy}") from None
        if version != VERSION:
            raise HotloopError(f"{path}: format version {version} is newer than {VERSION}. Upgrade hotloop.")
        try:
            return cls.parse(text)
        except HotloopError as error:
            raise HotloopError(f"{path}: {error}") from None
