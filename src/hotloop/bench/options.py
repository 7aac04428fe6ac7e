"""What the user can ask of a comparison."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from hotloop.search.options import MAX_THREADS
from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Options:
    threads: int
    backends: tuple[str, ...] = ()
    """Empty for the model's own framework, `iree-cpu` and `dace`."""
    cpus: str | None = None
    numa_node: int | None = None
    inputs: Path | None = None
    seconds: float = 2.0
    budget: float = 60.0
    timeout: float = 900.0
    tolerance: float | None = None
    search_flags: bool = True
    iree_flags: tuple[str, ...] = ()
    tuning_spec: Path | None = None
    keep_steps: bool = False
    profile: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.threads, int) and 1 <= self.threads <= MAX_THREADS):
            raise HotloopError(f"threads is {self.threads!r}. Give a whole number from 1 to {MAX_THREADS}.")
        for name, most in {"seconds": 1e6, "budget": 1e6, "timeout": 1e6, "tolerance": 0.5}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) <= most):
                raise HotloopError(f"{name} is {value!r}. Give a positive number up to {most:g}.")
