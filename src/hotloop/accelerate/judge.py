"""Whether a kernel gives PyTorch's results, and whether it is faster."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hotloop.accelerate.part import Part
from hotloop.accelerate.spec import Spec
from hotloop.bench.check import check, tolerances
from hotloop.measure.statistics import timed_turn

Call = Callable[..., Sequence[Tensor]]
_SCALES = (1.0, 0.3, 2.0)
_SPECIAL = (math.nan, math.inf, -math.inf, 0.0, -1e4, 100.0)
_TURNS, _TURN_S = 11, 0.004


def made_up(part: Part, seed: int, positive: bool = False, special: bool = False) -> list[Any]:
    """From a generator of its own, which leaves the model's random numbers as they were."""
    random = np.random.default_rng(seed)

    def fill(spec: Spec) -> Tensor:
        if not spec.torch_dtype.is_floating_point:
            return torch.from_numpy(
                random.integers(0, 2 if spec.dtype == "bool" else 8, spec.span).astype(spec.dtype)
            )
        values = random.standard_normal(spec.span, spec.dtype) * _SCALES[seed % len(_SCALES)]  # type: ignore[call-overload]
        values = np.abs(values) + 0.1 if positive else values
        if special and spec is largest:
            values[random.integers(spec.span, size=len(_SPECIAL))] = _SPECIAL
        return torch.from_numpy(values)

    largest = max(part.specs, key=lambda each: each.span * each.torch_dtype.is_floating_point)
    return part.examples(fill)


def _copies(inputs: Sequence[Any]) -> list[Any]:
    def copy(tensor: Tensor) -> Tensor:
        return (
            tensor.as_strided((Spec.of(tensor).span,), (1,)).clone().as_strided(tensor.shape, tensor.stride())
        )

    return [copy(each) if isinstance(each, Tensor) else each for each in inputs]


class Judge:
    def __init__(self, part: Part, written: Sequence[int]) -> None:
        self.part, self.written = part, written
        # Roots, logarithms and variances need positive inputs.
        self.positive = not all(
            np.isfinite(each).all() for each in self._results(part.module.forward, made_up(part, 0))
        )

    def _results(self, call: Call, inputs: Sequence[Any]) -> list[np.ndarray]:
        given = _copies(inputs) if self.written else inputs
        return [each.numpy() for each in (*call(*given), *(given[n] for n in self.written))]

    def faults(self, kernels: Sequence[Call]) -> list[str]:
        """For each kernel what is wrong, or nothing. Three inputs are ordinary, and one has NaN and inf."""
        faults, telling = [""] * len(kernels), False
        for seed in range(1, 5):
            inputs = made_up(self.part, seed, self.positive, special := seed == 4)
            expected = self._results(self.part.module.forward, inputs)
            telling |= any(2 * np.isfinite(each).sum() > each.size and each.any() for each in expected)
            for n, kernel in enumerate(kernels):
                got = self._results(kernel, inputs)
                if special:  # Whether inf - inf occurs depends on the order of a sum.
                    got, expected = (list(_inf_as_nan(arrays)) for arrays in (got, expected))
                faults[n] = faults[n] or check(got, expected, tolerances(expected))[1]
        return (
            faults
            if telling
            else ["its results on made-up inputs are NaN or zero, which verifies nothing"] * len(faults)
        )

    def race(self, calls: Sequence[Call]) -> list[list[float]]:
        """The seconds of each one's turns. Like PyTorch's operators, a kernel allocates its results."""
        original = made_up(self.part, 0, self.positive)
        inputs, times = _copies(original), [list[float]() for _ in calls]
        for turn in range(_TURNS):
            for n in range(len(calls))[:: 1 if turn % 2 else -1]:
                for each in self.written:
                    inputs[each].copy_(original[each])
                times[n].append(timed_turn(lambda n=n: calls[n](*inputs), _TURN_S))  # type: ignore[misc]
        return times


def _inf_as_nan(arrays: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    return (np.where(np.isinf(each), np.nan, each) if each.dtype.kind == "f" else each for each in arrays)
