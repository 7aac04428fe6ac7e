"""Whether outputs match the reference's: integers exactly, floats within a tolerance."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

KERNEL_TOLERANCE = {16: 4e-3, 32: 1e-5, 64: 1e-10}
"""By bits of precision; relative to the element's magnitude plus the array's median magnitude."""
MODEL_TOLERANCE = {16: 2e-2, 32: 1e-4, 64: 1e-9}
"""Ten times a single kernel's, or five for float16, because errors add up over a model's layers."""

_CHUNK = 2**15


def bits(dtype: np.dtype) -> int:
    return min(np.finfo(dtype).bits, 64)


def chunks(elements: int, size: int = _CHUNK) -> Iterator[slice]:
    """Parts of a flat array whose temporaries stay in the cache, however large it is."""
    return (slice(start, start + size) for start in range(0, elements, size))


def typical(values: np.ndarray) -> float:
    """The median magnitude of the finite, non-zero elements. One huge element must not excuse the rest."""

    def magnitudes(part: np.ndarray) -> np.ndarray:
        return np.abs(part[np.isfinite(part) & (part != 0)])

    sizes = magnitudes(values[:: values.size // 4099 | 1])
    if not sizes.size:
        sizes = np.concatenate([sizes, *(magnitudes(values[part]) for part in chunks(values.size))])
    middle = (sizes.size - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if sizes.size else 0.0


@np.errstate(all="ignore")
def differs(
    got: np.ndarray,
    wanted: np.ndarray,
    absolute: Any = 0.0,
    relative: float = 0.0,
    *,
    signed: bool = False,
    precise: np.ndarray | None = None,
) -> np.ndarray:
    """For each element, whether it is wrong. NaN and each infinity must be where `wanted` has them.

    `absolute` is a number or an array. With `signed`, a zero must have the same sign. Whatever lies between
    `wanted` and `precise` is right too.
    """
    if wanted.dtype.kind == got.dtype.kind == "b":
        return got.view(np.uint8) != wanted.view(np.uint8)
    if wanted.dtype.kind not in "fc":
        return got != wanted
    error = np.abs(got - wanted)
    if precise is not None:
        error = np.minimum(error, (error + np.abs(got - precise) - np.abs(wanted - precise)) / 2)
    right = (error <= np.abs(wanted) * relative + absolute) & np.isfinite(wanted)
    if not right.all():
        right |= (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        if wanted.dtype.kind == "c":  # Which of its parts is infinite, and which NaN, has no meaning.
            right |= ~np.isfinite(got) & ~np.isfinite(wanted)
    if signed and wanted.dtype.kind == "f":
        right &= (wanted != 0) | (got != 0) | (np.signbit(got) == np.signbit(wanted))
    return ~right


def describe(name: str, index: Sequence[Any], got: Any, wanted: Any) -> str:
    return f"{name}[{', '.join(map(str, index))}] is {got!s}, and the reference has {wanted!s}"


def first_fault(number: int, got: np.ndarray, wanted: np.ndarray, wrong: np.ndarray) -> str:
    """For a model's output with this number. Empty if nothing is `wrong`."""
    if not wrong.any():
        return ""
    at = np.unravel_index(np.argmax(wrong), wanted.shape)
    return describe(f"output {number}", at, got[at], wanted[at])


def tolerances(expected: Sequence[np.ndarray], chosen: float | None = None) -> list[tuple[float, float]]:
    """The absolute and relative tolerance of a model's outputs. The first follows from the typical size."""
    relative = [
        (chosen or MODEL_TOLERANCE[bits(each.dtype)]) if each.dtype.kind == "f" else 0.0 for each in expected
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


@np.errstate(all="ignore")
def compare_outputs(
    results: Sequence[Any], expected: Sequence[np.ndarray], limits: Sequence[Sequence[float]]
) -> tuple[float | None, str]:
    """The largest absolute error between finite values, and what is wrong if anything is."""
    if len(results) != len(expected):
        return None, f"it returns {len(results)} arrays, and the reference {len(expected)}"
    largest, fault = 0.0, ""
    for number, (result, wanted, limit) in enumerate(zip(results, expected, limits, strict=True)):
        got = like(result, wanted)
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return None, f"output {number} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        wide = got.astype(float), wanted.astype(float)
        errors = np.abs(wide[0] - wide[1])
        largest = max(largest, float(np.max(errors, where=np.isfinite(errors), initial=0)))
        wrong = differs(*wide, limit[0], limit[1]) if limit[1] else got != wanted
        fault = fault or first_fault(number, got, wanted, wrong)
    return largest, fault


@np.errstate(all="ignore")
def norm_error(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest error relative to an array's norm, or to a tenth of the typical one if that is more.

    It suits a whole training step, in which one rounding moves a whole gradient and some are all noise.
    """

    def norm(values: np.ndarray) -> float:
        return math.sqrt(np.mean(np.square(np.abs(values))))

    pairs = [(got, wanted) for got, wanted in zip(results, expected, strict=True) if wanted.size]
    sizes = [norm(np.nan_to_num(wanted, posinf=0, neginf=0)) for _, wanted in pairs]
    errors = [0.0]
    for (got, wanted), size in zip(pairs, sizes, strict=True):
        difference = norm(np.where(differs(got, wanted), got - wanted, 0))
        errors.append(
            math.inf if math.isnan(difference) else difference / max(size, median(sizes) / 10, 1e-300)
        )
    return max(errors)
