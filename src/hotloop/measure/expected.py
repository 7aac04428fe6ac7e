"""What the reference left in an array, and checking a worker's buffer against that, a chunk at a time."""

from dataclasses import dataclass

import numpy as np

from hotloop.measure.compare import KERNEL_TOLERANCE, bits, chunks, describe, differs
from hotloop.measure.memory import same_bytes
from hotloop.measure.shared import Shared
from hotloop.runtime.layout import Layout
from hotloop.support.results import Failure


@dataclass(frozen=True)
class Expected:
    """All parts are flat, with any gaps between rows."""

    values: Shared
    scale: float = 0.0
    undefined: Shared | None = None
    """True where the reference writes nothing."""
    slack: Shared | None = None
    """Further absolute tolerance, from the reference's own sensitivity to rounding."""
    precise: Shared | None = None
    """The result in double precision. Whatever lies between it and `values` is right too."""
    signed: bool = False
    """Whether a zero must have the same sign."""


@dataclass(frozen=True)
class Mismatch(Failure):
    """An element differs from the reference's."""


@dataclass(frozen=True)
class Inexact(Mismatch):
    """Finite floats differ by more than the tolerance, which slack might yet explain."""


class Checker:
    """An expectation mapped into this process."""

    def __init__(self, name: str, layout: Layout, expected: Expected) -> None:
        self.name, self.layout, self.scale, self.signed = name, layout, expected.scale, expected.signed
        self.values = expected.values.read()
        self.undefined, self.slack, self.precise = (
            part.read() if part else None for part in (expected.undefined, expected.slack, expected.precise)
        )

    @np.errstate(all="ignore")
    def check(self, actual: np.ndarray, precision: int = 64) -> Failure | None:
        """`precision` gives the bits that `actual` was computed with, where those are fewer than it has."""
        if same_bytes(actual, self.values):
            return None
        dtype, absolute, relative = self.values.dtype, 0.0, 0.0
        if dtype.kind in "fc":
            relative = KERNEL_TOLERANCE[min(bits(dtype), precision)]
            absolute = relative * self.scale + float(np.finfo(dtype).tiny)
        for part in chunks(actual.size):
            got, wanted = actual[part], self.values[part]
            # Most chunks are settled by this, in a third of the time.
            if relative and not self.signed and np.abs(got - wanted).max() <= absolute:
                continue
            allowed = absolute if self.slack is None else absolute + self.slack[part]
            precise = None if self.precise is None else self.precise[part]
            wrong = differs(got, wanted, allowed, relative, signed=self.signed, precise=precise)
            if self.undefined is not None:
                wrong &= ~self.undefined[part]
            if wrong.any():
                return self._describe(actual, part.start + int(wrong.argmax()))
        return None

    def _describe(self, actual: np.ndarray, position: int) -> Failure:
        got, wanted = actual[position], self.values[position]
        marks = np.zeros(actual.size, bool)
        marks[position] = True
        found = np.argwhere(np.ndarray(self.layout.shape, bool, marks, strides=self.layout.strides))
        if not len(found):
            return Failure("wrong", f"it writes into the gaps between the elements of {self.name}")
        inexact = actual.dtype.kind in "fc" and np.isfinite(got) and np.isfinite(wanted)
        return (Inexact if inexact else Mismatch)("wrong", describe(self.name, found[0], got, wanted))
