"""What a piece of memory holds: an argument, a formula for each element, a reduction or a layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.importers.fx.body import Body, Buffer, Scalar
from hotloop.importers.fx.index import Index, Position, Split, flat
from hotloop.importers.fx.sizes import Size, Unsupported, product, rough
from hotloop.tree.layers import Layer

_SHORTEST_ROW = 8


class Description(NamedTuple):
    """Of a layer. Its value is a dense matrix."""

    layer: Callable[..., Layer]
    """From a `Strided` for each operand, and then for each of `also`."""
    columns: Size
    also: tuple["Value", ...] = ()
    """What it stores itself."""


@dataclass(eq=False)
class Value:
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    kind: str
    operands: tuple["View", ...] = ()
    formula: Callable[[Body, Position], Scalar] | None = None
    cost: int = 0
    reduction: tuple[str, tuple[int, ...]] | None = None
    """`sum`, `dot`, `max` or `shift`, a maximum that may drop a NaN; and the axes, which keep a size of 1."""
    layer: Description | None = None
    table: "Value | None" = None
    """An operand that is read at places which the data decides."""
    is_elementwise: bool = False
    """Whether its formula reads each operand at the position that it is given."""
    buffer: Buffer | None = None
    """Where it is stored. Without one it is computed wherever it is read."""
    is_transposed: bool = False
    """Whether an element's place follows from the buffer's strides, and not from its own."""

    @property
    def order(self) -> list[int]:
        return order_of(self.strides)

    @property
    def whole(self) -> "View":
        return View(self, self.shape, self.strides, 0)

    def at(self, body: Body, offset: Index) -> Scalar:
        if (self, offset) not in body.known:
            if not self.buffer:
                assert self.formula
                element = self.formula(body, self._position(offset))
            elif not self.is_transposed:
                element = body.load(self.buffer, offset)
            else:
                element = body.load(self.buffer, flat(self._position(offset), self.buffer.strides))
            body.known[self, offset] = body.convert(element, self.kind)
        return body.known[self, offset]

    def _position(self, offset: Index) -> Position:
        position = [Index()] * len(self.shape)
        for axis in (axis for axis in self.order if self.shape[axis] != 1):
            position[axis], offset = divmod(offset, self.strides[axis])
        return tuple(position)


class View(NamedTuple):
    """Every view of PyTorch's is strides and an offset into the memory of a value."""

    value: Value
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size

    @property
    def order(self) -> list[int]:
        return order_of(self.strides)

    def source_order(self) -> list[int]:
        """The order of the memory that it is computed from, where all of that has another innermost axis."""
        body, position = Body(), tuple(map(Index.over, self.shape))
        try:
            self.at(body, position)
        except (Split, Unsupported):
            return self.order
        loops = {axis: index.loops[0] for axis, index in enumerate(position) if index.loops}
        steps = ({axis: each.offset.step(loop) for axis, loop in loops.items()} for each in body.loads)
        orders = [sorted(own, key=lambda axis: -rough(own[axis])) for own in steps if all(own.values())]
        innermost = {order[-1] for order in orders if order}
        if len(innermost) != 1 or innermost == set([axis for axis in self.order if axis in loops][-1:]):
            return self.order
        if rough(self.shape[orders[0][-1]]) < _SHORTEST_ROW:
            return self.order
        return [*(axis for axis in self.order if axis not in loops), *orders[0]]

    @property
    def repeats(self) -> bool:
        return any(size != 1 and not stride for size, stride in zip(self.shape, self.strides, strict=True))

    def broadcast(self, shape: tuple[Size, ...]) -> "View":
        own = [stride if size != 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)]
        padded = [0] * len(shape) + own
        return View(self.value, shape, tuple(padded[len(own) :]), self.offset)

    def at(self, body: Body, position: Position) -> Scalar:
        return self.value.at(body, flat(position, self.strides, self.offset))

    def fills(self, shape: tuple[Size, ...], strides: tuple[Size, ...]) -> bool:
        """Whether a dense tensor that copies it has each element of the value at the same offset."""
        steps = zip(shape, self.strides, strides, strict=True)
        is_whole = (self.shape, self.offset, product(shape)) == (shape, 0, product(self.value.shape))
        return is_whole and all(size == 1 or own == other for size, own, other in steps)


def order_of(strides: tuple[Size, ...]) -> list[int]:
    """The axes, outermost in memory first."""
    return sorted(range(len(strides)), key=lambda axis: -rough(strides[axis]))


def dense_strides(shape: tuple[Size, ...], order: list[int]) -> tuple[Size, ...]:
    return tuple(product(shape[n] for n in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def is_dense(shape: tuple[Size, ...], strides: tuple[Size, ...]) -> bool:
    """Whether the elements fill their memory, each once."""
    steps = zip(shape, strides, dense_strides(shape, order_of(strides)), strict=True)
    return all(size == 1 or own == dense for size, own, dense in steps)
