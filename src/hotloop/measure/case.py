"""One set of inputs, and what the reference makes of them."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.compare import SLACK_LIMIT, Expected, bits, typical
from hotloop.measure.extremes import keeping_nan
from hotloop.measure.layout import fill, is_result, layouts_of, scalars_of
from hotloop.measure.limits import Limits
from hotloop.measure.runner import ROUNDING, Job
from hotloop.measure.shared import Shared
from hotloop.measure.widen import WIDER, widen
from hotloop.measure.worker import Server, Worker
from hotloop.support.results import Failure

UNCHANGED = Failure("unverifiable", "no argument gets a new value, which verifies nothing")


class Case:
    is_probe = False
    is_complete = True
    """False once a whole output is left out of the comparison."""

    def __init__(
        self,
        reference: Binary,
        inputs: Mapping[str, Any],
        symbols: Mapping[str, int],
        server: Server,
        limits: Limits,
    ) -> None:
        self._reference, self._server = reference, server
        self.scalars = scalars_of(inputs, symbols)
        self.layouts = layouts_of(reference.arguments, self.scalars)
        arrays = {}
        for name, layout in self.layouts.items():
            if not is_result(name):
                flat = np.empty(layout.elements, layout.dtype)
                if layout.elements != np.prod(layout.shape):
                    flat.view(np.uint8)[:] = 0xFF  # So that using the gaps between rows shows.
                fill(name, layout.view(flat), inputs)
                arrays[name] = Shared.of(flat)
        others = {name: value for name, value in inputs.items() if name not in arrays} | dict(symbols)
        self.job = Job(
            reference,
            self.layouts,
            arrays,
            others,
            server.threads,
            limits.reference_timeout_s,
            limits.memory_mb,
        )
        self.expected: dict[str, Expected] = {}
        self.seconds = 0.0
        """The reference's first call."""
        self.zeros: list[str] = []
        """Outputs that are all zero, beside others that are not."""
        self._written: list[str] = []
        self._loosened = False

    def digest(self) -> str:
        """A hash of the sizes and the inputs."""
        scalars = sorted((name, np.asarray(value).tolist()) for name, value in self.scalars.items())
        digest = hashlib.sha256(repr((scalars, self.layouts)).encode())
        for shared in self.job.inputs.values():
            digest.update(shared.read().data)
        return digest.hexdigest()[:24]

    @property
    def nbytes(self) -> int:
        return sum(layout.nbytes for layout in self.layouts.values())

    @cached_property
    def with_numpy_extremes(self) -> "Case | Failure | None":
        """The result where `min` and `max` give NaN as in NumPy, which is right too."""
        source = keeping_nan(self._reference.source)
        if source is None or isinstance(binary := build([source])[0], Failure):
            return None
        other = copy.copy(self)
        other._reference, other.job = binary, replace(self.job, contender=binary)
        other.expected, other.zeros, other._loosened = {}, [], False
        failure = other.run_reference()
        return failure if failure and failure.status != "unverifiable" else other

    def run(self, job: Job) -> dict[str, Shared] | Failure:
        with Worker(self._server, job) as worker:
            seconds = worker.ask("first_call")
            if isinstance(seconds, Failure):
                return seconds
            self.seconds = self.seconds or seconds
            targets = {name: Shared(layout.dtype, layout.elements) for name, layout in job.layouts.items()}
            names = worker.ask("export", targets)
        return names if isinstance(names, Failure) else {name: targets[name] for name in names}

    def run_reference(self) -> Failure | None:
        """Fills in `expected`. Fails if the reference does, or if its outputs could verify nothing."""
        outputs = self.run(self.job)
        if isinstance(outputs, Failure):
            return outputs
        arrays = {name: shared.read() for name, shared in outputs.items()}
        undefined: dict[str, np.ndarray] = {}
        # What was never written is NaN now, or any integer. A run on zeroed memory tells it from real values.
        if any(values.dtype.kind not in "fc" or np.isnan(values).any() for values in arrays.values()):
            again = self.run(replace(self.job, poison=0))
            if isinstance(again, Failure):
                return again
            for name, values in arrays.items():
                other = (again.get(name) or self.job.inputs[name]).read()
                mask = np.isnan(values) & ~np.isnan(other) if values.dtype.kind in "fc" else values != other
                if mask.any():
                    undefined[name] = mask
        self._written = list(outputs)
        for name, shared in {**self.job.inputs, **outputs}.items():
            scale = typical(arrays[name]) if name in arrays and shared.dtype.kind in "fc" else 0.0
            self.expected[name] = Expected(
                shared, scale, Shared.of(undefined[name]) if name in undefined else None
            )
        return self._judge(arrays, undefined)

    def _judge(self, arrays: Mapping[str, np.ndarray], undefined: Mapping[str, np.ndarray]) -> Failure | None:
        telling = False
        for name, flat in arrays.items():
            layout = self.layouts[name]
            values = layout.view(flat)
            if name in undefined:
                values = values[~np.ndarray(layout.shape, bool, undefined[name], strides=layout.strides)]
            finite = np.isfinite(values)
            if 2 * np.count_nonzero(finite) < values.size:
                return Failure("unverifiable", f"{name} is mostly NaN or infinite, which verifies nothing")
            if np.any(values, where=finite):
                telling = True
            elif values.size:
                self.zeros.append(name)
        if telling:
            return None
        if not arrays:
            return UNCHANGED
        if self.zeros:
            cause = f"{', '.join(self.zeros)} is all zero"
        else:
            cause = f"{', '.join(arrays)} depends only on memory that is never written"
        return Failure("unverifiable", f"{cause}, which verifies nothing")

    def loosen(self) -> None:
        """Widens the tolerance by the reference's own rounding error, once a candidate needs that.

        The error shows when the reference runs with every operation rounded up, and then down.
        """
        if self._loosened or not ROUNDING:
            return
        self._loosened = True
        job = replace(self.job, timeout_s=5 * self.seconds + 5)
        up, down = (self.run(replace(job, rounding=ROUNDING[way])) for way in ("up", "down"))
        if not (isinstance(up, Failure) or isinstance(down, Failure)):
            self._allow_for(job, up, down)

    def _allow_for(self, job: Job, up: Mapping[str, Shared], down: Mapping[str, Shared]) -> None:
        beyond = []
        for name in self._written:
            expected = self.expected[name]
            if expected.values.dtype.kind in "fc" and name in up and name in down:
                slack, capped = _slack(expected, up[name].read(), down[name].read())
                self.expected[name] = replace(expected, slack=Shared.of(slack))
                if capped and expected.values.dtype.name in WIDER:
                    beyond.append(name)
        if beyond:
            self._add_precise(job, beyond)

    def _add_precise(self, job: Job, names: list[str]) -> None:
        """Directed rounding overstates the error of a long float32 sum by far. Doubles measure it."""
        (binary,) = build([widen(self._reference.source)])
        if isinstance(binary, Failure):
            return
        layouts = layouts_of(binary.arguments, self.scalars)
        inputs = {
            name: Shared.of(item.read().astype(layouts[name].dtype)) for name, item in job.inputs.items()
        }
        outputs = self.run(replace(job, contender=binary, layouts=layouts, inputs=inputs))
        for name in names:
            if not isinstance(outputs, Failure) and name in outputs:
                expected = self.expected[name]
                values, precise = expected.values.read(), outputs[name].read()
                with np.errstate(all="ignore"):
                    # Further apart, it is no longer the same result with less rounding.
                    near = np.abs(precise - values) <= 0.25 * np.abs(values)
                self.expected[name] = replace(expected, precise=Shared.of(np.where(near, precise, values)))


def _slack(expected: Expected, up: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, bool]:
    """Absolute tolerances, and whether the limit on them was reached."""
    values = expected.values.read()
    with np.errstate(all="ignore"):
        spread = np.nan_to_num(np.maximum(np.abs(up - values), np.abs(down - values)), posinf=0)
        # Two runs can agree on an element by chance, so none counts as better than the median one.
        slack = 4 * np.maximum(spread, np.median(spread))
        if np.mean(np.abs(up - down) > np.abs(up + down)) > 0.25:
            return slack, False  # Even the signs depend on rounding: a residual, with no digit to keep.
        limit = SLACK_LIMIT[bits(values.dtype)] * (np.abs(values) + expected.scale)
        return np.fmin(slack, limit), bool((slack > limit).any())
