"""Cutting a sequence of operators into groups that can each run as one kernel."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_OPERATORS = 64
BYTES_PER_SECOND = 25e9
"""For each thread, a little more than a kernel moves through the last-level cache."""


class Access(NamedTuple):
    """An operator, by the memory that it touches."""

    fusable: bool
    reads: set[Hashable]
    writes: set[Hashable]
    is_layer: bool = False
    """A product, convolution, pooling or attention. It starts a group, and no group has two."""
    starts: bool = False
    """It starts a group too."""


@dataclass(eq=False)
class _Group:
    members: list[int] = field(default_factory=list)
    reads: set[Hashable] = field(default_factory=set)
    writes: set[Hashable] = field(default_factory=set)
    has_layer: bool = False


def cut(operators: Iterable[Access]) -> list[list[int]]:
    """Groups of positions. Running each group in the place of its last member changes no result.

    A group takes in whatever fusable operator uses its results, until another kind of operator does.
    """
    groups: dict[_Group, None] = {}
    touching: dict[Hashable, dict[_Group, None]] = {}

    def close(group: _Group) -> None:
        for memory in group.reads | group.writes:
            del touching[memory][group]

    for position, (fusable, reads, writes, is_layer, starts) in enumerate(operators):
        near = {group: None for memory in reads | writes for group in touching.get(memory, ())}
        producers = [group for group in near if group.writes & (reads | writes)]
        for group in near:
            if group in producers or group.reads & writes:
                close(group)
        if not fusable:
            continue
        joined = _Group([position], set(reads), set(writes), is_layer)
        if not (is_layer or starts) and sum(len(group.members) for group in producers) < MAX_OPERATORS:
            for group in sorted(producers, key=lambda group: -max(group.members)):
                if joined.has_layer and group.has_layer:
                    continue
                joined.has_layer |= group.has_layer
                del groups[group]
                joined.members += group.members
                joined.reads |= group.reads
                joined.writes |= group.writes
        groups[joined] = None
        for memory in joined.reads | joined.writes:
            touching.setdefault(memory, {})[joined] = None
    return sorted((sorted(group.members) for group in groups), key=max)


def could_save(seconds: float, moved: int, threads: int) -> float:
    """A kernel still has to read its inputs and write its outputs once."""
    return max(seconds - moved / (BYTES_PER_SECOND * threads), 0.0)
