"""How much time and memory a candidate gets, and how long it is timed."""

from dataclasses import dataclass, fields

from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Limits:
    timeout_s: float = 10.0
    """For one call. It grows to five times the reference's run time where that is longer."""
    memory_mb: int = 4096
    """For what the program allocates, beyond its arguments."""
    min_repeats: int = 5
    max_repeats: int = 1000
    seconds: float = 0.05
    """Timing goes on for this long, within the two bounds on repeats."""
    max_seconds: float = 1.0
    """After this long, timing ends even with fewer than `min_repeats`."""
    reference_timeout_s: float = 600.0

    def __post_init__(self) -> None:
        for item in fields(self):
            if not (value := getattr(self, item.name)) > 0:
                raise HotloopError(f"The limit {item.name} is {value}. Give a positive number.")
        if self.min_repeats > self.max_repeats:
            raise HotloopError(f"min_repeats is above max_repeats ({self.max_repeats}). Lower it.")
