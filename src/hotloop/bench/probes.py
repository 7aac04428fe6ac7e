"""Further inputs that check a backend: the example's, with special and large values among the floats.

Two correct programs can differ a lot at such values, so only what the framework computes stably counts.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hotloop.bench.backends.base import Backend
from hotloop.bench.frontends.base import Frontend
from hotloop.measure.compare import first_fault, like, tolerances

_VALUES = {
    "zeros and negative numbers": (0.0, -2.0, -1.0, 3.0, -0.0, -4.5),
    "large numbers": (1e10, -1e6, 100.0, -1e10, 1e6, -100.0),
    "infinities": (np.inf, -np.inf),
    "NaN": (np.nan,),
}
_WINDOWS_OR_PRODUCTS = re.compile(r"aten\.(b|add)?mm|matmul|hlo\.dot|convolution|\.conv_?\dd|reduce_window")
_MOST_PLACES = 48
_NUDGES, _MARGIN = 3, 10
_COARSE_TOLERANCE = 5e-2
"""For bfloat16, whose every step errs by up to 4e-3."""
_LEAST_TOLERANCE = 2e-2
"""Probes look for gross faults. The example shows how well a backend rounds."""


@dataclass(frozen=True)
class Probe:
    name: str
    inputs: list[np.ndarray]
    expected: list[np.ndarray]
    allowed: list[np.ndarray]
    """The error that each element may have. Infinite where any result will do."""

    def save(self, folder: Path) -> None:
        parts = {"inputs": self.inputs, "expected": self.expected, "allowed": self.allowed}
        arrays = {f"{part}_{n}": array for part, each in parts.items() for n, array in enumerate(each)}
        np.savez_compressed(folder / f"probe_{self.name.replace(' ', '_')}.npz", allow_pickle=False, **arrays)

    @classmethod
    def read(cls, path: Path) -> "Probe":
        with np.load(path) as file:
            parts = (
                [file[key] for key in file if key.startswith(part)]
                for part in ("inputs", "expected", "allowed")
            )
            return cls(path.stem.removeprefix("probe_").replace("_", " "), *parts)

    def fault(self, backend: Backend) -> str:
        with np.errstate(all="ignore"):
            results = backend.run(backend.place(self.inputs))[: len(self.expected)]
            for number, (result, wanted, allowed) in enumerate(
                zip(results, self.expected, self.allowed, strict=True)
            ):
                got = like(result, wanted)
                right = np.isinf(allowed) | (_distance(got, wanted) <= allowed)
                if self.name in ("NaN", "infinities") and got.dtype.kind == "f":
                    # A framework may skip a product with 0, as in masked attention, or order a sum otherwise.
                    right |= np.isnan(got) | (np.isinf(got) & np.isnan(wanted))
                if fault := first_fault(number, got, wanted, ~right):
                    return f"with {self.name} among the inputs, {fault}"
        return ""


def make_probes(
    frontend: Frontend,
    example: Sequence[np.ndarray],
    mlir: str,
    tolerance: float | None = None,
) -> Iterator[Probe]:
    # Huge weights times huge inputs overflow, at a step that depends on how a formula is written.
    weights, data = example[: frontend.weight_count()], example[frontend.weight_count() :]
    if not any(each.dtype.kind == "f" for each in data) or ".while" in mlir or "prim.Loop" in mlir:
        return  # A loop that waits for a value need not end on these.
    random, is_coarse = np.random.default_rng(0), frontend.is_coarse()
    for name, values in _VALUES.items():
        inputs = [*weights, *(_sprinkled(each, values, random) for each in data)]
        runs = [
            inputs,
            *([_nudged(each, random, is_coarse) for each in inputs] for _ in range(_NUDGES)),
        ]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore", invalid="warn"):
                warnings.filterwarnings(
                    "error", "invalid value encountered in cast"
                )  # It has no right result.
                expected, *others = ([np.array(each) for each in frontend.evaluate(run)] for run in runs)
                limits = tolerances(expected, max(tolerance or 0, _LEAST_TOLERANCE))
                allowed = list(map(_allowed, expected, zip(*others, strict=True), limits))
        except Exception:  # The framework refuses such inputs, or the frontend takes no others.
            continue
        if name != "NaN":  # Where an overflow gives NaN depends on the order of the operations.
            for each, wanted in zip(allowed, expected, strict=True):
                each[~np.isfinite(wanted)] = np.inf
        if not np.isfinite(values[0]) and _WINDOWS_OR_PRODUCTS.search(mlir):
            # A backend may spread NaN further than the framework, and an integer cannot show that.
            for each, wanted in zip(allowed, expected, strict=True):
                each[...] = each if wanted.dtype.kind == "f" else np.inf
        yield Probe(name, inputs, expected, allowed)


def example_tolerances(
    frontend: Frontend,
    example: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: float | None = None,
) -> list[tuple[float, float]]:
    """The usual ones, but for outputs that are only rounding errors, as is a bias's gradient before a norm.

    Such an output is negligible beside another, and nudging the inputs changes it by its own size.
    """
    is_coarse = frontend.is_coarse()
    limits = tolerances(expected, tolerance or (_COARSE_TOLERANCE if is_coarse else None))
    negligible = max((absolute for absolute, _ in limits), default=0.0)
    sizes = [float(np.abs(each.astype(float)).max(initial=0)) for each in expected]
    small = [n for n, size in enumerate(sizes) if limits[n][1] and size < negligible]
    if not small:
        return limits
    random = np.random.default_rng(0)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            runs = [
                frontend.evaluate([_nudged(each, random, is_coarse) for each in example])
                for _ in range(_NUDGES)
            ]
    except Exception:  # The framework refuses such inputs, or the frontend takes no others.
        return limits
    for n in small:
        moved = max(float(_distance(expected[n], np.asarray(run[n])).max(initial=0)) for run in runs)
        if sizes[n] / 2 <= moved < negligible:
            limits[n] = (min(_MARGIN * moved, negligible), limits[n][1])
    return limits


def _sprinkled(array: np.ndarray, values: Sequence[float], random: np.random.Generator) -> np.ndarray:
    array = np.array(array, order="C")
    if array.dtype.kind == "f" and array.size:
        # A single NaN or infinity spoils all that is summed with it, and the rest should stay numbers.
        count = min(-(-array.size // 2), _MOST_PLACES) if np.isfinite(values[0]) else len(values)
        places = random.choice(array.size, min(count, array.size), replace=False)
        if values[0] == 0:  # So that two inputs are zero in one place, as in atan2(0, 0).
            places[0] = 0
        largest = float(np.finfo(array.dtype).max) ** 0.5
        chosen = np.resize(values, len(places))
        array.flat[places] = np.where(np.isfinite(chosen), np.clip(chosen, -largest, largest), chosen)
    return array


def _nudged(array: np.ndarray, random: np.random.Generator, is_coarse: bool) -> np.ndarray:
    """Changed by several rounding errors."""
    if array.dtype.kind != "f":
        return array
    share = 16 * np.finfo(np.float16 if is_coarse else array.dtype).eps
    return np.asarray(array * (1 + random.uniform(-share, share, array.shape)), array.dtype)


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Infinite where only one is NaN."""
    apart = np.abs(first.astype(float) - second.astype(float))
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


def _allowed(wanted: np.ndarray, others: Sequence[np.ndarray], limit: tuple[float, float]) -> np.ndarray:
    """The usual tolerance, and a multiple of the most that nudging the inputs moves any element."""
    moved = np.max([_distance(wanted, other) for other in others], axis=0)
    size = np.where(np.isfinite(wanted), np.abs(wanted.astype(float)), 0)
    allowed = limit[0] + limit[1] * size + _MARGIN * np.max(moved, where=np.isfinite(moved), initial=0)
    if wanted.dtype.kind == "f":
        allowed += np.finfo(wanted.dtype).tiny
    return np.where(np.isfinite(moved), allowed, np.inf)
