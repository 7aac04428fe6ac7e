"""Choices about a kernel's C that are no part of its schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    widest: bool = False
    """Uses all of AVX-512, where the compiler would choose half."""
    least_threaded_work: str = ""
    """A C variable. A parallel loop with fewer operations at the sizes of a call starts no threads."""
    after: Callable[[int], str] | None = None
    """Gives a statement to follow each top-level one, by its number."""
    timed: Sequence[str] | None = None
    """The loops and calls around which `hl_start()` and `hl_stop(place)` run. Every loop then has a label."""


PLAIN = Style()
