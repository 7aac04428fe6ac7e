"""Made-up inputs for a part. They come from a generator of their own, and leave the model's as it was."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from hotloop.accelerate.part import Part
from hotloop.importers.fx.spec import Spec

_PERIOD = 65521
"""Larger tensors repeat their values. It is a prime, so that no row meets its like."""
_SCALES = (1.0, 0.3, 2.0)
_NOT_FINITE = (math.nan, math.inf, -math.inf)
_KINKS = (0, 0.5, 1, 3, 6, 20)
"""Where activations change their formula."""
_SPECIAL_BYTES = 2**26
"""Inputs get their NaN in separate trials while those take less than this together."""
_Draw = Callable[[Spec, int], np.ndarray]


def _filled(
    part: Part, random: np.random.Generator, floats: _Draw, integers: _Draw | None = None
) -> list[Any]:
    def fill(spec: Spec) -> torch.Tensor:
        count = min(spec.span, _PERIOD)
        if spec.torch_dtype.is_floating_point:
            values = floats(spec, count)
        elif integers and spec.dtype != "bool":
            values = integers(spec, count)
        else:
            values = random.integers(0, 2 if spec.dtype == "bool" else 8, count)
        with np.errstate(over="ignore"):
            return torch.from_numpy(np.resize(values.astype(spec.dtype), spec.span))

    return part.examples(fill)


def made_up(part: Part, seed: int, positive: bool = False) -> list[Any]:
    """Ordinary values."""
    random = np.random.default_rng(seed)

    def floats(_: Spec, count: int) -> np.ndarray:
        values = random.standard_normal(count) * _SCALES[seed % len(_SCALES)]
        return np.abs(values) + 0.1 if positive else values

    return _filled(part, random, floats)


def trials(part: Part, positive: bool) -> Iterator[list[Any]]:
    """Ordinary values first. `positive` is for a part that gives NaN for negative ones."""
    yield from (made_up(part, seed, positive) for seed in (1, 2, 3))
    random, constants = np.random.default_rng(4), _constants(part)

    def sized(low: float, high: float, spec: Spec, count: int) -> np.ndarray:
        """Between these powers of the type's largest number."""
        sizes = float(np.finfo(spec.dtype).max) ** random.uniform(low, high, count)
        return sizes * random.choice([-1, 1], count)

    def whole(spec: Spec, count: int) -> np.ndarray:
        kind = np.iinfo(spec.dtype)
        near = [int(each) + step for each in constants if abs(each) < kind.max / 2 for step in (-1, 0, 1)]
        return random.choice(np.array([kind.min, kind.max, 2**24 + 1, *near], spec.dtype), count)

    def around(more: tuple[float, ...], spec: Spec, count: int) -> np.ndarray:
        exact = np.array(
            [each for each in constants if abs(each) <= float(np.finfo(spec.dtype).max)], spec.dtype
        )
        with np.errstate(over="ignore"):
            beside = [np.nextafter(exact, exact.dtype.type(side)) for side in (-math.inf, math.inf)]
        zeros = [0.0, -0.0] * (len(exact) // 2)
        return random.choice(np.concatenate([exact, *beside, zeros, more * (len(exact) // 4)]), count)

    for low, high in ((-0.08, 0.08), (-1.1, 1), (0.48, 0.51), (-0.63, -0.6)):
        yield _filled(part, random, partial(sized, low, high), whole)
    for more in ((), _NOT_FINITE):
        yield _filled(part, random, partial(around, more), whole)
    yield _filled(part, random, lambda _, count: np.full(count, random.uniform(30, 1000)))
    yield _constant_rows(made_up(part, 5, positive))
    yield from _not_finite(part, random, positive)


def _constants(part: Part) -> list[float]:
    given = tree_leaves([part.inputs, [(node.args, node.kwargs) for node in part.module.graph.nodes]])
    sizes = {abs(float(each)) for each in (*given, *_KINKS) if isinstance(each, int | float)}
    return [sign * each for each in sorted(filter(math.isfinite, sizes)) for sign in (1, -1)]


def _floats(inputs: list[Any]) -> list[torch.Tensor]:
    return [each for each in inputs if isinstance(each, torch.Tensor) and each.is_floating_point()]


def _constant_rows(inputs: list[Any]) -> list[Any]:
    for rows in (each.numpy() for each in _floats(inputs) if each.dim() > 1):
        rows[..., ::2, :] = rows[..., ::2, :1] * 100
    return inputs


def _not_finite(part: Part, random: np.random.Generator, positive: bool) -> Iterator[list[Any]]:
    """A few values in each input in turn, since a NaN in a weight would hide what becomes of the others."""
    count = sum(each.torch_dtype.is_floating_point for each in part.specs)
    turns = min(count, max(_SPECIAL_BYTES // max(part.input_bytes, 1), 3))
    for turn in range(turns):
        inputs = made_up(part, 6 + turn, positive)
        for values in (each.numpy() for each in _floats(inputs)[turn::turns]):
            special = np.resize(_NOT_FINITE, min(values.size // 16 + 1, 24))
            values.flat[random.integers(values.size, size=special.size)] = special
        yield inputs
