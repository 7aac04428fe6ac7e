"""A program in the making: its buffers, and the accesses and loops that every kind of nest is made of."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hotloop.forge.arithmetic import INTEGER_INPUTS, Arithmetic, Value
from hotloop.forge.plan import Block, Buffer, For, Range
from hotloop.forge.random_choices import RandomChoices
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, op

SLACK = 8
"""An array may be longer than a loop by this much and still be read by it, as a slice."""


@dataclass(frozen=True)
class Axis:
    var: str
    extent: int


Space = Sequence[Axis]


def point(space: Space) -> tuple[Expr, ...]:
    return tuple(Name(axis.var) for axis in space) or (ZERO,)


def volume(space: Space) -> int:
    return math.prod(axis.extent for axis in space)


def nested(ranges: Sequence[Range], body: Block) -> Block:
    for loop in reversed(ranges):
        body = (For(loop, body),)
    return body


class Draft:
    def __init__(self, choices: RandomChoices, dtype: str, shape: tuple[int, ...], timed: bool) -> None:
        self.choices, self.dtype, self.timed = choices, dtype, timed
        self.math = Arithmetic(choices, dtype)
        self.buffers: list[Buffer] = []
        self.scratch: list[Buffer] = []
        """Temporaries inside one statement, which no other reads."""
        self.effort = 1.0
        """Scales the number of operators in an expression."""
        self.form = choices.pick("loop")
        """How the current nest spells a loop that could run in parallel."""
        self._numbers = itertools.count()
        self.source = self.input(shape)
        """The latest array of full rank, which the next nest works on."""
        self.latest = self.source
        self.source.exact = not timed or self.math.integer

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def space(self, shape: Sequence[int]) -> list[Axis]:
        return [Axis(self.fresh("i"), extent) for extent in shape]

    def input(self, shape: Sequence[int], dtype: str | None = None) -> Buffer:
        low, high = INTEGER_INPUTS if dtype else self.math.inputs
        self.buffers.append(Buffer(self.fresh("a"), dtype or self.dtype, tuple(shape), low, high))
        return self.buffers[-1]

    def output(self, shape: Sequence[int], value: Value, whole: bool = True, steers: bool = True) -> Buffer:
        """A new buffer for `value`. Unless it is written as a whole, the rest of it is input.

        If it `steers` and has the source's rank, it becomes the source.
        """
        buffer, source = self.input(shape or (1,)), self.source
        wanted = self.choices.happens("chance.temporary")
        buffer.computed, buffer.temporary = whole, whole and wanted
        self.written(buffer, value, whole)
        self.source = self.source if steers else source
        return buffer

    def written(self, buffer: Buffer, value: Value, whole: bool) -> None:
        buffer.low = value.low if whole else min(value.low, buffer.low)
        buffer.high = value.high if whole else max(value.high, buffer.high)
        buffer.exact, buffer.unread = self.math.integer, True
        self.latest = buffer
        if len(buffer.shape) == len(self.source.shape) and buffer.shape != (1,):
            self.source = buffer

    def writable(self, buffer: Buffer) -> bool:
        """In a time loop, updating anything else would let its interval grow from step to step."""
        return buffer.computed or not self.timed

    def load(self, buffer: Buffer, index: Sequence[Expr]) -> Value:
        buffer.unread = False
        return Value(Load(buffer.name, tuple(index)), buffer.low, buffer.high, buffer.exact)

    def read(self, buffer: Buffer, space: Space) -> Value:
        """The buffer broadcast over the space. A dimension that no loop fits gets a fixed index."""
        free, index = list(space), []
        for size in buffer.shape:
            fitting = [axis for axis in free if axis.extent <= size <= axis.extent + SLACK]
            axis = max(fitting, key=lambda axis: axis.extent, default=None)
            index.append(add(Name(axis.var), (size - axis.extent) // 2) if axis else Const(size // 2))
            free = [other for other in free if other is not axis]
        return self.load(buffer, index)

    def chained(self, value: Value, space: Space) -> Value:
        """`value` combined with the result of the last nest, if nothing has consumed that yet."""
        return self.math.combined(value, self.read(self.latest, space)) if self.latest.unread else value

    def some(self, shape: Sequence[int]) -> Buffer:
        """An earlier buffer of about this shape, or a new input."""
        fitting = [
            buffer
            for buffer in self.buffers
            if buffer.dtype == self.dtype
            and len(buffer.shape) == len(shape)
            and all(need <= size <= need + SLACK for need, size in zip(shape, buffer.shape, strict=True))
        ]
        return self.choices.choice(fitting) if self.choices.chance(0.55) and fitting else self.input(shape)

    def operand(self, space: Space) -> Value:
        """An array element under a random access pattern."""
        choices, axes = self.choices, list(space)
        pattern = choices.pick("access")
        if pattern == "transposed" and len(axes) > 1:
            other = choices.between(0, len(axes) - 2)
            axes[other], axes[-1] = axes[-1], axes[other]
        elif pattern == "broadcast":
            kept = choices.shuffled(axes)[: choices.between(min(1, len(axes) - 1), len(axes) - 1)]
            axes = [axis for axis in axes if axis in kept]
        if not axes:
            return self.load(self.input(()), ())
        shape, index = [axis.extent for axis in axes], list(point(axes))
        where = choices.between(0, len(axes) - 1)
        if pattern == "shifted":
            shift = choices.between(1, 2)
            shape[where], index[where] = shape[where] + shift, add(index[where], shift)
        elif pattern == "strided":
            shape[where], index[where] = 2 * shape[where], add(mul(2, index[where]), choices.between(0, 1))
        elif pattern == "reversed":
            index[where] = sub(shape[where] - 1, index[where])
        elif pattern == "indirect":
            table = self.load(self.input((shape[where],), "i32"), (index[where],))
            index[where] = op("clamp", table.expr, Const(shape[where]))
        return self.load(self.some(shape), index)

    def expression(self, first: Value, space: Space, share: float = 1.0) -> Value:
        first = self.chained(first, space)
        return self.math.expression(first, lambda: self.operand(space), share * self.effort)

    def ordered(self, space: Space) -> list[Axis]:
        """The loop order: by falling stride, or now and then any other."""
        if self.choices.happens("chance.permuted") and len(space) > 1:
            order = self.choices.shuffled(space)
            return order if order != list(space) else order[::-1]
        return list(space)

    def ranges(self, order: Space, carrying: Collection[Axis] = ()) -> list[Range]:
        """The loops over `order`. Those in `carrying` have a dependence and stay sequential."""
        sequential = "affine.for" if self.form == "affine.for" else "scf.for"
        result = []
        for position, axis in enumerate(order):
            # Nobody starts threads for a handful of elements inside a sequential loop.
            small = any(outer in carrying for outer in order[:position]) and volume(order[position:]) < 256
            form = sequential if axis in carrying or small else self.form
            result.append(Range(axis.var, ZERO, Const(axis.extent), form))
        return result

    def triangle(self, ranges: list[Range]) -> bool:
        """Now and then bounds one loop by an outer one of the same length. Says whether it did."""
        pairs = [(a, b) for a, b in itertools.combinations(ranges, 2) if a.stop == b.stop]
        if not (self.choices.happens("chance.triangular") and pairs):
            return False
        outer, inner = self.choices.choice(pairs)
        lower: tuple[Expr, Expr] = (ZERO, add(Name(outer.var), 1))
        start, stop = self.choices.choice((lower, (Name(outer.var), inner.stop)))
        ranges[ranges.index(inner)] = Range(inner.var, start, stop, inner.form)
        return True
