"""Whether a kernel gives PyTorch's results, and whether it is faster."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from hotloop.accelerate.part import Part
from hotloop.accelerate.rounding import OtherRounding, runs, settles_zeros
from hotloop.accelerate.trials import made_up, trials
from hotloop.importers.fx.spec import Spec
from hotloop.measure.compare import describe, differs, tolerances
from hotloop.measure.race import race_functions

Call = Callable[..., Sequence[Tensor]]
_TURNS, _TURN_S = 11, 0.004
_SPREADS = 4
"""A result may be this many times as far from eager's as eager's own with other rounding."""


def _copies(inputs: Sequence[Any]) -> list[Any]:
    def copy(tensor: Tensor) -> Tensor:
        return (
            tensor.as_strided((Spec.of(tensor).span,), (1,)).clone().as_strided(tensor.shape, tensor.stride())
        )

    return [copy(each) if isinstance(each, Tensor) else each for each in inputs]


class Judge:
    def __init__(self, part: Part, written: Sequence[int]) -> None:
        self.part, self.written, self.signed = part, written, settles_zeros(part.operators)
        # Roots, logarithms and variances need positive inputs.
        self.positive = not all(
            np.isfinite(each).all() for each in self._results(part.module.forward, made_up(part, 0))
        )

    def _results(self, call: Call, inputs: Sequence[Any]) -> list[np.ndarray]:
        given = _copies(inputs) if self.written else inputs
        results = (*call(*given), *(given[n] for n in self.written))
        # Adding 0 turns -0 into 0.
        return [(x if self.signed or not x.is_floating_point() else x + 0).numpy() for x in results]

    def _rounded_otherwise(self, inputs: Sequence[Any], run: int) -> list[np.ndarray]:
        return self._results(partial(_under, OtherRounding(run), self.part.module.forward), inputs)

    def faults(self, kernels: Sequence[Call]) -> list[str]:
        """For each kernel what is wrong, or nothing."""
        faults, telling = [""] * len(kernels), False
        for inputs in trials(self.part, self.positive):
            expected = self._results(self.part.module.forward, inputs)
            telling = telling or any(2 * np.isfinite(x).sum() > x.size and x.any() for x in expected)
            others = cache(partial(self._rounded_otherwise, inputs))
            for n, kernel in enumerate(kernels):
                faults[n] = faults[n] or _fault(self._results(kernel, inputs), expected, others)
            if all(faults):
                return faults
        return (
            faults
            if telling
            else ["its results on made-up inputs are NaN or zero, which verifies nothing"] * len(faults)
        )

    def race(self, calls: Sequence[Call]) -> list[list[float]]:
        """The seconds of each one's turns. Like PyTorch's operators, a kernel allocates its results."""
        original = made_up(self.part, 0, self.positive)
        inputs = _copies(original)

        def restore() -> None:
            for each in self.written:
                inputs[each].copy_(original[each])

        return race_functions([partial(call, *inputs) for call in calls], _TURNS, _TURN_S, reset=restore)


def _under(mode: OtherRounding, call: Call, *inputs: Any) -> Sequence[Tensor]:
    with mode:
        return call(*inputs)


@np.errstate(all="ignore")
def _fault(
    results: Sequence[np.ndarray], expected: Sequence[np.ndarray], others: Callable[[int], list[np.ndarray]]
) -> str:
    """`others` gives the results of a run with other rounding. It is asked only about what differs."""
    for number, (result, whole, limits) in enumerate(
        zip(results, expected, tolerances(expected), strict=True)
    ):
        places = np.flatnonzero(differs(result, whole, *limits, signed=True))
        got, wanted = result.flat[places], whole.flat[places]
        for run in runs(finite=bool(np.isfinite([got, wanted]).all())):
            if not places.size:
                break
            left = ~_is_excused(got, wanted, others(run)[number].flat[places], limits)
            places, got, wanted = places[left], got[left], wanted[left]
        if places.size:
            return describe(f"output {number}", np.unravel_index(places[0], whole.shape), got[0], wanted[0])
    return ""


def _is_excused(got: np.ndarray, wanted: np.ndarray, other: np.ndarray, limits: tuple[float, float]) -> Any:
    """Where rounding decides whether a result is finite, anything goes."""
    if wanted.dtype.kind != "f":
        return other != wanted
    within = np.abs(got - wanted) <= _SPREADS * np.abs(other - wanted)
    moved = np.where(
        np.isfinite(wanted), within | ~np.isfinite(other), np.isfinite(other) | ~np.isfinite(got)
    )
    return ~differs(got, other, *limits, signed=True) | (moved & differs(other, wanted, signed=True))
