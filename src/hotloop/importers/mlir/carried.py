"""The variables that carry values out of a branch or from one iteration to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hotloop.importers.mlir.memory import options
from hotloop.importers.mlir.translator import Translator
from hotloop.importers.mlir.values import Choice, Memref, Scalar, UnconvertibleError, Value, View
from hotloop.tree.expr import Const, Expr, Load, op
from hotloop.tree.nodes import Assign


@dataclass
class Slot:
    """Holds a scalar, or for a memref its position in `views`."""

    variable: Load
    dtype: str | None
    views: list[View] = field(default_factory=list)
    closed: bool = False
    """Code that reads the slot has been translated, so no further view may join."""

    @classmethod
    def like(cls, t: Translator, value: Value) -> "Slot":
        dtype = value.dtype if isinstance(value, Scalar) else None
        return cls(t.variable(dtype or "int32"), dtype)

    def read(self) -> Value:
        self.closed = True
        if self.dtype:
            return Scalar(self.variable, self.dtype)
        return self.views[0] if len(self.views) == 1 else Choice(self.variable, tuple(self.views))

    def admit(self, memref: Memref) -> None:
        for view in options(memref):
            if view not in self.views:
                if self.closed:
                    raise UnconvertibleError("a loop may only pass on the memrefs that it started with")
                self.views.append(view)

    def encode(self, value: Value) -> Scalar:
        if isinstance(value, Scalar):
            return value
        self.admit(value)
        *others, last = (Const(self.views.index(view)) for view in options(value))
        expr: Expr = last
        for position, number in enumerate(others):
            assert isinstance(value, Choice)
            expr = op("if", op("==", value.selector, Const(position)), number, expr)
        return Scalar(expr, "int32")


def assign(t: Translator, slots: Sequence[Slot], values: Sequence[Value]) -> None:
    """All at once, so that one slot may receive the old value of another."""
    encoded = [slot.encode(value) for slot, value in zip(slots, values, strict=True)]
    changes = [(s, t.bind(v)) for s, v in zip(slots, encoded, strict=True) if v.expr != s.variable]
    t.body.extend(Assign(slot.variable, value.expr) for slot, value in changes)


def carry(t: Translator, initial: Sequence[Value], exchanged: Sequence[bool]) -> list[Slot]:
    """Slots for a loop. The memrefs that it exchanges, as a double buffer does, may each be any of them."""
    slots = [Slot.like(t, value) for value in initial]
    moving = [v for v, moves in zip(initial, exchanged, strict=True) if moves and not isinstance(v, Scalar)]
    for slot, value, moves in zip(slots, initial, exchanged, strict=True):
        if not isinstance(value, Scalar):
            for other in moving if moves else [value]:
                if _kind(other) == _kind(value):
                    slot.admit(other)
    return slots


def _kind(memref: Memref) -> tuple[str, int]:
    view = options(memref)[0]
    return view.dtype, len(view.shape)
