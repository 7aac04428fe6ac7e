"""Whether a backend's outputs are those of the model's own framework."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.measure.compare import bits, typical

TOLERANCE = {16: 2e-2, 32: 1e-4, 64: 1e-9}
"""Ten times a single kernel's, or five for float16, because errors add up over a model's layers."""


def tolerances(expected: Sequence[np.ndarray], chosen: float | None = None) -> list[tuple[float, float]]:
    """Each output's absolute and relative tolerance. The first follows from its median magnitude."""
    relative = [
        (chosen or TOLERANCE[bits(each.dtype)]) if each.dtype.kind == "f" else 0.0 for each in expected
    ]
    return [
        (share and share * typical(each.ravel()), share)
        for each, share in zip(expected, relative, strict=True)
    ]


def like(result: Any, expected: np.ndarray) -> np.ndarray:
    """MLIR's integers have no sign, and DaCe has no 0-d arrays."""
    array = np.asarray(result)
    if {array.dtype.kind, expected.dtype.kind} == {"i", "u"} and array.itemsize == expected.itemsize:
        array = array.view(expected.dtype)
    return array.reshape(()) if (array.shape, expected.shape) == ((1,), ()) else array


def check(
    results: Sequence[Any], expected: Sequence[np.ndarray], limits: Sequence[Sequence[float]]
) -> tuple[float | None, str]:
    """The largest absolute error between finite values, and what is wrong if anything is."""
    if len(results) != len(expected):
        return None, f"it returns {len(results)} arrays, and the reference {len(expected)}"
    largest, fault = 0.0, ""
    for number, (result, wanted, (absolute, relative)) in enumerate(
        zip(results, expected, limits, strict=True)
    ):
        got = like(result, wanted)
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return None, f"output {number} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        with np.errstate(all="ignore"):
            wide, wanted_wide = got.astype(float), wanted.astype(float)
            errors = np.abs(wide - wanted_wide)
            right = np.isclose(wide, wanted_wide, relative, absolute, True) if relative else got == wanted
        largest = max(largest, float(np.max(errors, where=np.isfinite(errors), initial=0)))
        fault = fault or first_fault(number, got, wanted, right)
    return largest, fault


def first_fault(number: int, got: np.ndarray, wanted: np.ndarray, right: np.ndarray) -> str:
    if right.all():
        return ""
    at = np.unravel_index(np.argmin(right), wanted.shape)
    return f"output {number}[{', '.join(map(str, at))}] is {got[at]!s}, and the reference has {wanted[at]!s}"
