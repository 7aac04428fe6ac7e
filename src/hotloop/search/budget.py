"""The budget of one command, and its lines of progress."""

import time
from dataclasses import dataclass, field

from hotloop.support.progress import Progress


@dataclass(frozen=True)
class Budget:
    budget: float
    verbose: bool = False
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.budget - self.elapsed

    def say(self, text: str) -> None:
        Progress(self.verbose, self.budget, self.started).say(text)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"
