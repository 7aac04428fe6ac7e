"""Further inputs from given ones: other values, the same structure."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hotloop.programs.program import Inputs
from hotloop.programs.signature import Layout

CHANGE = 0.02
"""No value moves by more than this share of itself."""

_BLOCK = 2**16


def generator(seed: int, name: str) -> np.random.Generator:
    """Each argument has a stream of its own, so that its values do not depend on the other arguments."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(name.encode())])


@dataclass(frozen=True)
class GivenInputs:
    values: Mapping[str, np.ndarray]
    layouts: Mapping[str, Layout]

    def __call__(self, seed: int) -> Inputs:
        floats = [name for name, value in self.values.items() if value.dtype.kind in "fc"]
        # Scalars are step sizes, bin widths and tolerances: they vary only where nothing else can.
        varied = [name for name in floats if self.values[name].size > 1] or floats
        return {
            name: self.layouts[name].hold(
                perturb(value, generator(seed, name)) if seed and name in varied else value
            )
            for name, value in self.values.items()
        }


def perturb(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nearby values that keep zeros, signs, NaN and inf, order along an axis, symmetry and definiteness."""
    if array.size == 1 or _constant(array):
        return array * (1 - CHANGE * rng.random(array.shape)).astype(array.real.dtype)
    ordered = array.dtype.kind == "f" and any(_sorted(array, axis) for axis in range(array.ndim))
    if _symmetric(array):
        # D A D is definite whenever A is, however close to singular.
        scale = np.broadcast_to(1 - CHANGE / 2 * rng.random(1 if ordered else len(array.T)), len(array.T))
        scale = scale.astype(array.real.dtype)
        return array * np.outer(scale, scale)

    result = np.array(array, order="C")
    flat = result.reshape(-1).view(result.real.dtype)
    finite = np.isfinite(flat)
    low, high = flat.min(where=finite, initial=np.inf), flat.max(where=finite, initial=-np.inf)
    common = rng.uniform(CHANGE / 4, CHANGE) * rng.choice([-1, 1])
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        # No value can reach zero or leave the range, and with one common share none overtakes another.
        with np.errstate(invalid="ignore", over="ignore"):
            room = np.minimum(np.abs(block), np.minimum(block - low, high - block))
            share = common if ordered else (rng.random(block.size, np.float32) - 0.5) * (2 * CHANGE)
            np.add(block, room * share, out=block, where=finite[start : start + _BLOCK])
    return result


def _constant(array: np.ndarray) -> bool:
    return bool(array.flat[0] == array.flat[-1] and (array == array.flat[0]).all())


def _sorted(array: np.ndarray, axis: int) -> bool:
    lines = np.moveaxis(array, axis, 0)
    # The first few entries settle most cases without a pass over the array.
    return len(lines) > 1 and any(
        all(order(part[:-1], part[1:]).all() for part in (lines[:16], lines))
        for order in (np.less_equal, np.greater_equal)
    )


def _symmetric(array: np.ndarray) -> bool:
    """Whether the last two axes are symmetric, skew or Hermitian, up to rounding."""
    if array.ndim < 2 or array.shape[-1] != array.shape[-2] or array.shape[-1] == 1:
        return False
    rows, columns = np.abs(array[..., :64, :]), np.abs(array[..., :64]).swapaxes(-1, -2)
    noise = 100 * np.finfo(array.dtype).eps * rows.max(where=np.isfinite(rows), initial=0)
    return np.allclose(rows, columns, atol=noise, equal_nan=True)
