"""Positions as sums of loop variables. Where a view would need a division or a branch, the loop is split."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from hotloop.importers.fx.sizes import (
    Size,
    Unsupported,
    at_most,
    divided,
    expression,
    quotient,
    rough,
    smaller,
)
from hotloop.tree.expr import Expr
from hotloop.tree.layers import linear

_numbers = count()


class Loop(NamedTuple):
    number: int
    size: Size


@dataclass(frozen=True)
class Index:
    terms: tuple[tuple[Loop, Size], ...] = ()
    """Each with a positive step, the largest first."""
    offset: Size = 0

    @classmethod
    def over(cls, size: Size) -> "Index":
        """The variable of a new loop. A single iteration needs none."""
        return cls(((Loop(next(_numbers), size), 1),) if size != 1 else ())

    @property
    def loops(self) -> list[Loop]:
        return [loop for loop, _ in self.terms]

    @property
    def highest(self) -> Size:
        return self.offset + sum((loop.size - 1) * step for loop, step in self.terms)

    def step(self, loop: Loop) -> Size:
        return dict(self.terms).get(loop, 0)

    def expression(self, values: Mapping[Loop, Expr]) -> Expr:
        steps = [expression(step) for _, step in self.terms]
        return linear([values[loop] for loop in self.loops], steps, expression(self.offset))

    def __add__(self, other: "Index | Size") -> "Index":
        other = other if isinstance(other, Index) else Index(offset=other)
        steps = {loop: self.step(loop) + other.step(loop) for loop in self.loops + other.loops}
        terms = sorted(steps.items(), key=lambda term: (-rough(term[1]), term[0].number))
        return Index(tuple(terms), self.offset + other.offset)

    def __mul__(self, factor: Size) -> "Index":
        terms = tuple((loop, step * factor) for loop, step in self.terms if factor)
        return Index(terms, self.offset * factor)

    def replaced(self, loop: Loop, by: "Index") -> "Index":
        others = Index(tuple(term for term in self.terms if term[0] != loop), self.offset)
        return others + by * self.step(loop)

    def __divmod__(self, size: Size) -> tuple["Index", "Index"]:
        steps = {loop: whole for loop, step in self.terms if (whole := quotient(step, size))}
        above, below = divided(self.offset, size)
        rest = Index(tuple(term for term in self.terms if term[0] not in steps), below)
        if at_most(rest.highest + 1, size):
            return Index(tuple(steps.items()), above), rest
        for loop, step in rest.terms:
            if (inner := quotient(size, step)) and (outer := quotient(loop.size, inner)) and outer != 1:
                raise Split(loop, [Index.over(outer) * inner + Index.over(inner)])
        raise rest._cut(size)

    def is_below(self, limit: Size) -> bool:
        if (below := at_most(self.highest + 1, limit)) or at_most(limit, self.offset):
            return below
        raise self._cut(limit)

    def _cut(self, limit: Size) -> Exception:
        if not (self.terms and at_most(self.offset + 1, limit)):
            return Unsupported(f"a position may lie on either side of {limit}")
        loop, step = self.terms[0]
        whole, rest = divided(limit - self.offset, step)
        first = smaller(whole + bool(rest), loop.size - 1)
        return Split(loop, [Index.over(first), Index.over(loop.size - first) + first])


class Split(Exception):
    """Asks for the nest to be made again: once for each piece, with that in place of `loop`."""

    def __init__(self, loop: Loop, pieces: list[Index]) -> None:
        self.loop, self.pieces = loop, pieces


Position = tuple[Index, ...]


def flat(position: Position, strides: tuple[Size, ...], offset: Size = 0) -> Index:
    steps = (index * stride for index, stride in zip(position, strides, strict=True))
    return sum(steps, Index(offset=offset))
