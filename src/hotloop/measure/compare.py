"""Whether an output matches the reference's: integers exactly, floats within a tolerance."""

from dataclasses import dataclass

import numpy as np

from hotloop.measure.layout import Layout
from hotloop.measure.memory import same_bytes
from hotloop.measure.shared import Shared
from hotloop.support.results import Failure

TOLERANCE = {16: 4e-3, 32: 1e-5, 64: 1e-10}
"""By bits of precision; relative to the element's magnitude plus the array's median magnitude."""
SLACK_LIMIT = {16: 5e-2, 32: 1e-3, 64: 1e-3}
"""How far the tolerance can grow where the reference is shown to be that sensitive to rounding."""

_CHUNK = 2**15


@dataclass(frozen=True)
class Expected:
    """One array as the reference left it. All parts are flat, with any gaps between rows."""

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


def bits(dtype: np.dtype) -> int:
    return min(np.finfo(dtype).bits, 64)


def typical(values: np.ndarray) -> float:
    """The median magnitude of the finite, non-zero elements. One huge element must not excuse the rest."""
    for step in (values.size // 4099 | 1, 1):
        sizes = np.abs(values[::step])
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if sizes.size:
            return float(np.partition(sizes, (sizes.size - 1) // 2)[(sizes.size - 1) // 2])
    return 0.0


class Checker:
    """An expectation mapped into this process."""

    def __init__(self, name: str, layout: Layout, expected: Expected) -> None:
        self.name, self.layout, self.scale = name, layout, expected.scale
        self.signed = expected.signed
        self.values = expected.values.read()
        self.undefined, self.slack, self.precise = (
            part.read() if part else None for part in (expected.undefined, expected.slack, expected.precise)
        )

    def check(self, actual: np.ndarray, precision: int = 64) -> Failure | None:
        """`precision` gives the bits that `actual` was computed with, where those are fewer than it has."""
        if same_bytes(actual, self.values):
            return None
        for start in range(0, actual.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            with np.errstate(all="ignore"):
                wrong = self._wrong(actual[part], part, precision)
            if self.undefined is not None:
                wrong &= ~self.undefined[part]
            if wrong.any():
                return self._describe(actual, start + int(wrong.argmax()))
        return None

    def _wrong(self, actual: np.ndarray, part: slice, precision: int) -> np.ndarray:
        values = self.values[part]
        if values.dtype.kind == "b":
            return actual.view(np.uint8) != values.view(np.uint8)
        if values.dtype.kind not in "fc":
            return actual != values
        tolerance = TOLERANCE[min(bits(values.dtype), precision)]
        allowed = np.abs(values) * tolerance + (tolerance * self.scale + np.finfo(values.dtype).tiny)
        if self.slack is not None:
            allowed = allowed + self.slack[part]
        error = np.abs(actual - values)
        if self.precise is not None:
            precise = self.precise[part]
            error = np.minimum(error, (error + np.abs(actual - precise) - np.abs(values - precise)) / 2)
        right = (error <= allowed) & np.isfinite(values)
        if not right.all():
            right |= (actual == values) | (np.isnan(actual) & np.isnan(values))
            if values.dtype.kind == "c":  # Which of its parts is infinite, and which NaN, has no meaning.
                right |= ~np.isfinite(actual) & ~np.isfinite(values)
        if self.signed and values.dtype.kind == "f":
            right &= (values != 0) | (actual != 0) | (np.signbit(actual) == np.signbit(values))
        return ~right

    def _describe(self, actual: np.ndarray, position: int) -> Failure:
        got, wanted = actual[position], self.values[position]
        marks = np.zeros(actual.size, bool)
        marks[position] = True
        found = np.argwhere(np.ndarray(self.layout.shape, bool, marks, strides=self.layout.strides))
        if not len(found):
            return Failure("wrong", f"it writes into the gaps between the elements of {self.name}")
        reason = f"{self.name}[{', '.join(map(str, found[0]))}] is {got!s}, and the reference has {wanted!s}"
        inexact = actual.dtype.kind in "fc" and np.isfinite(got) and np.isfinite(wanted)
        return (Inexact if inexact else Mismatch)("wrong", reason)
