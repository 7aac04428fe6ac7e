"""Whether a kernel gives PyTorch's results."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from hotloop.accelerate.kernel import KernelError
from hotloop.accelerate.part import Part
from hotloop.accelerate.rounding import WIDE, OtherRounding, runs, settles_zeros
from hotloop.accelerate.trials import DOMAINS, Domain, made_up, other_sizes, trials
from hotloop.importers.fx.moments import widened
from hotloop.importers.fx.sizes import Unsupported
from hotloop.importers.fx.spec import Spec
from hotloop.measure.compare import MODEL_TOLERANCE, describe, differs, tolerances
from hotloop.support.results import brief

Call = Callable[..., Sequence[Tensor]]
_SPREADS = 4
"""A result may be this many times as far from eager's as eager's own with other rounding."""
_REFUSALS = (RuntimeError, IndexError, TypeError, ValueError)


def copies(inputs: Sequence[Any]) -> list[Any]:
    def copy(tensor: Tensor) -> Tensor:
        return (
            tensor.as_strided((Spec.of(tensor).span,), (1,)).clone().as_strided(tensor.shape, tensor.stride())
        )

    return [copy(each) if isinstance(each, Tensor) else each for each in inputs]


class Judge:
    def __init__(self, part: Part, written: Sequence[int]) -> None:
        """Raises Unsupported if PyTorch's results could verify nothing."""
        self.part, self.written = part, written
        self.signed = settles_zeros(part.operators) and not part.layer
        self.is_coarse = "bfloat16" in part.identity
        self.domain = self._domain()

    def _domain(self) -> Domain:
        """Roots, logarithms and variances need positive inputs, and indices have to be in range."""
        taken, cause = [], ""
        for domain in DOMAINS:
            try:
                results = self.part.module.forward(*(inputs := made_up(self.part, 0, domain)))
            except _REFUSALS as error:
                cause = brief(error)
                continue
            if not all(isinstance(each, Tensor) for each in results):
                raise Unsupported("a result is no tensor")
            tensors = [each for each in (*inputs, *results) if isinstance(each, Tensor) and each.numel()]
            if len({each.untyped_storage().data_ptr() for each in tensors}) < len(tensors):
                raise Unsupported("a result shares its memory")
            taken.append((sum(int(each.isnan().sum()) for each in tensors), domain))
            if not taken[-1][0]:
                break
        if not taken:
            raise Unsupported(f"PyTorch fails on made-up inputs: {cause}")
        return min(taken, key=lambda each: each[0])[1]

    def ordinary(self) -> list[Any]:
        return made_up(self.part, 0, self.domain)

    def _results(self, call: Call, inputs: Sequence[Any]) -> list[np.ndarray]:
        given = copies(inputs) if self.written else inputs
        results = (*call(*given), *(given[n] for n in self.written))
        wide = widened(results)
        # Adding 0 turns -0 into 0.
        return [(x if self.signed or not x.is_floating_point() else x + 0).numpy() for x in wide]

    def _rounded_otherwise(self, inputs: Sequence[Any], run: int) -> list[np.ndarray]:
        if run == WIDE:
            wide = [x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in inputs]
            with suppress(*_REFUSALS):
                return self._results(self.part.module.forward, wide)
        return self._results(partial(_under, OtherRounding(run), self.part.module.forward), inputs)

    def _trials(self) -> Iterator[tuple[Any, list[Any]]]:
        yield from ((self.part.sizes, inputs) for inputs in trials(self.part, self.domain, self.is_coarse))
        yield from ((own, made_up(self.part.at(own), 1, self.domain)) for own in other_sizes(self.part.sizes))

    def fault(self, kernel: Call) -> str:
        """What is wrong, or nothing. The kernel takes the symbols' values, and then the inputs."""
        telling = False
        for sizes, inputs in self._trials():
            expected = results = None
            with suppress(*_REFUSALS):
                expected = self._results(self.part.module.forward, inputs)
            if expected is None and sizes != self.part.sizes:
                continue
            with suppress(KernelError):
                results = self._results(partial(kernel, sizes), inputs)
            if expected is None or results is None:
                if expected is not results:
                    return "only one of PyTorch and the kernel raises an error"
                continue
            telling = telling or any(2 * np.isfinite(x).sum() > x.size and x.any() for x in expected)
            others = cache(partial(self._rounded_otherwise, inputs))
            if fault := _fault(results, expected, others, MODEL_TOLERANCE[16] if self.is_coarse else None):
                return fault
        is_fill = all("float" not in each.dtype for each in self.part.specs) or all(
            re.search("^new_|_like$", op.overloadpacket.__name__) for op in self.part.operators
        )
        return (
            ""
            if telling or is_fill
            else "its results on made-up inputs are NaN or zero, which verifies nothing"
        )


def _under(mode: OtherRounding, call: Call, *inputs: Any) -> Sequence[Tensor]:
    with mode:
        return call(*inputs)


@np.errstate(all="ignore")
def _fault(
    results: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    others: Callable[[int], list[np.ndarray]],
    tolerance: float | None,
) -> str:
    """`others` gives the results of a run with other rounding. It is asked only about what differs."""
    for number, (result, whole, limits) in enumerate(
        zip(results, expected, tolerances(expected, tolerance), strict=True)
    ):
        places = np.flatnonzero(differs(result, whole, *limits, signed=True))
        got, wanted = result.flat[places], whole.flat[places]
        for run in runs(finite=bool(np.isfinite([got, wanted]).all())):
            if not places.size:
                break
            other = others(run)[number].flat[places].astype(wanted.dtype)
            left = (
                differs(got, other, *limits, signed=True)
                if run == WIDE
                else ~_is_excused(got, wanted, other, limits)
            )
            left |= (run == WIDE) & ~np.isfinite(wanted)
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
