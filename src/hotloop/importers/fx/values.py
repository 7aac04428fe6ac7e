"""What a piece of memory holds: an argument, a formula for each element, or a reduction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.importers.fx.body import Body, Buffer, Scalar
from hotloop.importers.fx.index import Index, Position, flat


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    kind: str
    operands: tuple["View", ...] = ()
    formula: Callable[[Body, Position], Scalar] | None = None
    """None for an argument and for a reduction."""
    cost: int = 0
    reduction: tuple[str, tuple[int, ...]] | None = None
    """`sum`, `max` or `shift`, a maximum that may drop a NaN; and the axes, which keep a size of 1."""
    buffer: Buffer | None = None
    """Where it is stored. Without one it is computed wherever it is read."""

    @property
    def order(self) -> list[int]:
        """The axes, outermost in memory first."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def place(self, position: Position) -> Position:
        """In its own buffer."""
        return tuple(position[axis] for axis in self.order if self.shape[axis] > 1) or (Index(),)

    def at(self, body: Body, offset: Index) -> Scalar:
        if self.buffer and not (self.formula or self.reduction):
            return body.load(self.buffer, (offset,))
        if (self, offset) not in body.known:
            position, rest = [Index()] * len(self.shape), offset
            for axis in (axis for axis in self.order if self.shape[axis] > 1):
                position[axis], rest = divmod(rest, self.strides[axis])
            if self.buffer:
                element = body.load(self.buffer, self.place(tuple(position)))
            else:
                assert self.formula
                element = self.formula(body, tuple(position))
            body.known[self, offset] = body.convert(element, self.kind)
        return body.known[self, offset]


class View(NamedTuple):
    """Every view of PyTorch's is strides and an offset into the memory of a value."""

    value: Value
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def repeats(self) -> bool:
        return any(size > 1 and not stride for size, stride in zip(self.shape, self.strides, strict=True))

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        own = [stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)]
        padded = [0] * len(shape) + own
        return View(self.value, shape, tuple(padded[len(own) :]), self.offset)

    def at(self, body: Body, position: Position) -> Scalar:
        return self.value.at(body, flat(position, self.strides, self.offset))


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether the elements fill their memory, each once."""
    axes = sorted((stride, size) for size, stride in zip(shape, strides, strict=True) if size > 1)
    return all(stride == math.prod(size for _, size in axes[:n]) for n, (stride, _) in enumerate(axes))
