"""What the user can ask of `hotloop accelerate`."""

import math
from dataclasses import dataclass
from numbers import Real

from hotloop.search.options import MAX_THREADS
from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Options:
    budget: float = 60.0
    """For the step that is rebuilt from the trace, and again for the compiled model."""
    threads: int | None = None
    inference: bool = False
    inductor: bool = True
    seconds: float = 3.0
    """Of timing, for each backend."""

    def __post_init__(self) -> None:
        if not (isinstance(self.budget, Real) and 0 <= float(self.budget) < math.inf):
            raise HotloopError(f"budget is {self.budget!r}. Give seconds, or 0 for no search.")
        if not (isinstance(self.seconds, Real) and 0 < float(self.seconds) < math.inf):
            raise HotloopError(f"seconds is {self.seconds!r}. Give a positive number of seconds.")
        if self.threads is not None and self.threads not in range(1, MAX_THREADS + 1):
            raise HotloopError(f"threads is {self.threads!r}. Give a whole number from 1 to {MAX_THREADS}.")
