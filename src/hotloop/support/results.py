"""What becomes of a candidate. Failures are values, so that one never stops a batch."""

from dataclasses import dataclass
from typing import Literal

Status = Literal[
    "ok",
    "load_error",
    "schedule_error",
    "codegen_error",
    "build_error",
    "build_timeout",
    "crash",
    "timeout",
    "out_of_memory",
    "wrong",
    "unverifiable",
]


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str


@dataclass(frozen=True)
class Measurement:
    status: Status
    reason: str = ""
    median_s: float | None = None
    min_s: float | None = None
    noise: float | None = None
    """The samples' scaled median absolute deviation over their median; None for a single sample."""
    repeats: int = 0
    cut_off: bool = False
    """Whether timing stopped early because the candidate was slower than the cutoff."""
    anchor_s: float | None = None
    """The time of the program that it took turns with, at the same moments."""


def brief(error: BaseException) -> str:
    """An exception as one line that fits a table."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
