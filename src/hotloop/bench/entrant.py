"""A backend in the race of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from hotloop.bench.backends.base import Job
from hotloop.bench.plugins import load_plugin
from hotloop.bench.remote import Failed, RemoteSteps
from hotloop.measure.race import Entrant, Race, Turn
from hotloop.measure.statistics import Speedup, noise, speedup

ROUNDS = 15


@dataclass(eq=False)
class Setting(Entrant):
    """One backend with one of its settings."""

    backend: str
    job: Job
    start: Callable[[bool], RemoteSteps]
    """Its argument says whether the process is to run the model."""
    limits: Sequence[Sequence[float]]
    facts: dict[str, Any] = field(default_factory=dict)
    failure: Failed | None = None
    process: RemoteSteps | None = None
    turns: list[Turn] = field(default_factory=list)
    seconds: float = 0.0
    """Of all its turns in a race."""

    def take_turn(self) -> Turn | None:
        return self.ask("turn", self.seconds / ROUNDS, extra_s=self.seconds)

    def ask(self, step: str, *arguments: Any, extra_s: float = 0.0) -> Any:
        """None once it has failed."""
        if self.failure:
            return None
        self.process = self.process or self.start(step != "compile")
        try:
            return self.process.ask(step, *arguments, extra_s=extra_s)
        except Failed as failure:
            self.fail(failure)
            return None

    def fail(self, failure: Failed) -> None:
        self.failure = failure
        self.close()

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None

    def compile(self, extra_s: float) -> None:
        self.facts |= self.ask("compile", self.backend, self.job, extra_s=extra_s) or {}
        self.close()

    def load(self) -> None:
        self.facts |= self.ask("load", self.backend, self.job) or {}
        self.check()
        if fault := self.ask("probe"):
            if (kind := load_plugin("backend", self.backend)).frontends and kind.is_baseline:
                self.facts["differs"] = fault
            else:
                self.fail(Failed("wrong", fault))

    def check(self) -> None:
        if verdict := self.ask("check", self.limits):
            self.facts["max_abs_error"], fault = verdict
            if fault:
                self.fail(Failed("wrong", fault))

    def finish(self) -> None:
        """The last timed call has to be right too."""
        self.check()
        self.facts["peak_mb"], self.facts["runtime"] = self.ask("peak_mb"), self.ask("describe")

    @property
    def medians_ms(self) -> list[float]:
        return [1e3 * seconds for seconds in self.medians]

    def timing(self) -> dict[str, Any]:
        calls = self.calls
        return {
            "median_ms": median(self.medians_ms),
            "spread": noise(calls),
            "calls": len(calls),
            "turn_medians_ms": self.medians_ms,
            "waiting": self.waiting,
        }

    def over(self, other: "Setting") -> Speedup:
        """Calls within a turn share its moment, so the turns are the samples."""
        return speedup(other.medians_ms, self.medians_ms)


def race(entrants: Sequence[Setting], seconds: float) -> None:
    """Each is timed for about `seconds` in all."""
    for entrant in entrants:
        entrant.seconds = seconds
    Race(entrants).run(ROUNDS)
