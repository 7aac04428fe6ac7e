"""What the user can ask of a search."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path

from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError

MODES = ("hybrid", "model", "measure", "random")
MAX_THREADS = 4096


@dataclass(frozen=True)
class Options:
    mode: str = "hybrid"
    model: Path | None = None
    plugins: tuple[Path, ...] = ()
    beam_width: int = 3
    depth: int = 8
    max_candidates: int | None = None
    budget: float = 60.0
    threads: int = field(default_factory=available_cpus)
    seed: int = 0
    cache: bool = True

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise HotloopError(f"There is no mode `{self.mode}`. Choose from: {', '.join(MODES)}.")
        if not (isinstance(self.budget, Real) and 0 < self.budget < math.inf):
            raise HotloopError(f"The budget is {self.budget!r}. Give a positive number of seconds.")
        for name, least in {
            "beam_width": 1,
            "depth": 1,
            "max_candidates": 1,
            "threads": 1,
            "seed": 0,
        }.items():
            value = getattr(self, name)
            if value is None and name == "max_candidates":
                continue
            if not isinstance(value, Integral) or value < least:
                raise HotloopError(f"{name} is {value!r}. Give a whole number of at least {least}.")
            object.__setattr__(self, name, int(value))
        if self.threads > MAX_THREADS:
            raise HotloopError(f"threads is {self.threads}. Give at most {MAX_THREADS}.")
