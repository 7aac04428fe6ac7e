"""Positions as sums of loop variables. Where a view would need a division or a branch, the loop is split."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

_numbers = count()


class Unsupported(Exception):
    """Why operators stay with PyTorch."""


class Loop(NamedTuple):
    number: int
    size: int


@dataclass(frozen=True)
class Index:
    terms: tuple[tuple[Loop, int], ...] = ()
    """Each with a positive step, the largest first."""
    offset: int = 0

    @classmethod
    def over(cls, size: int) -> "Index":
        """The variable of a new loop. A single iteration needs none."""
        return cls(((Loop(next(_numbers), size), 1),) if size > 1 else ())

    @property
    def loops(self) -> list[Loop]:
        return [loop for loop, _ in self.terms]

    @property
    def highest(self) -> int:
        return self.offset + sum((loop.size - 1) * step for loop, step in self.terms)

    def step(self, loop: Loop) -> int:
        return dict(self.terms).get(loop, 0)

    def __add__(self, other: "Index | int") -> "Index":
        other = Index(offset=other) if isinstance(other, int) else other
        steps = {loop: self.step(loop) + other.step(loop) for loop in self.loops + other.loops}
        terms = sorted(steps.items(), key=lambda term: (-term[1], term[0]))
        return Index(tuple(terms), self.offset + other.offset)

    def __mul__(self, factor: int) -> "Index":
        return Index(
            tuple((loop, step * factor) for loop, step in self.terms if factor), self.offset * factor
        )

    def replaced(self, loop: Loop, by: "Index") -> "Index":
        return Index(tuple(term for term in self.terms if term[0] != loop), self.offset) + by * self.step(
            loop
        )

    def __divmod__(self, size: int) -> tuple["Index", "Index"]:
        whole = tuple((loop, step // size) for loop, step in self.terms if step % size == 0)
        rest = Index(tuple(term for term in self.terms if term[1] % size), self.offset % size)
        if rest.highest < size:
            return Index(whole, self.offset // size), rest
        for loop, step in rest.terms:
            if size % step == 0 and loop.size > (inner := size // step) and loop.size % inner == 0:
                raise Split(loop, [Index.over(loop.size // inner) * inner + Index.over(inner)])
        raise rest._cut(size)

    def is_below(self, limit: int) -> bool:
        if self.highest < limit or self.offset >= limit:
            return self.highest < limit
        raise self._cut(limit)

    def _cut(self, limit: int) -> "Split":
        loop, step = self.terms[0]
        first = min(-((self.offset - limit) // step), loop.size - 1)
        return Split(loop, [Index.over(first), Index.over(loop.size - first) + first])


class Split(Exception):
    """Asks for the nest to be made again: once for each piece, with that in place of `loop`."""

    def __init__(self, loop: Loop, pieces: list[Index]) -> None:
        self.loop, self.pieces = loop, pieces


Position = tuple[Index, ...]


def flat(position: Position, strides: tuple[int, ...], offset: int = 0) -> Index:
    return sum(
        (index * stride for index, stride in zip(position, strides, strict=True)), Index(offset=offset)
    )
