"""One set of inputs, and what the reference makes of them."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.compare import KERNEL_TOLERANCE, bits, chunks, typical
from hotloop.measure.expected import Expected
from hotloop.measure.extremes import keeping_nan
from hotloop.measure.runner import POISONS, ROUNDING, FirstCall, Job
from hotloop.measure.schedstat import BUSY
from hotloop.measure.server import Context, RemoteRunner
from hotloop.measure.shared import Shared
from hotloop.measure.slow_runs import Run, SlowRuns
from hotloop.measure.source import Source
from hotloop.measure.widen import WIDER, widen
from hotloop.runtime.layout import fill, is_result, layouts_of, scalars_of
from hotloop.support.results import Failure

SLACK_LIMIT = {16: 5e-2, 32: 1e-3, 64: 1e-3}
"""How far the tolerance can grow where the reference is shown to be that sensitive to rounding."""
LARGE_BYTES = 2**27
"""With more than this in arrays, a session saves memory before time."""
UNCHANGED = Failure("unverifiable", "no argument gets a new value, which verifies nothing")


class Case:
    is_probe = is_ready = False
    is_complete = True
    """False once a whole output is left out of the comparison."""

    def __init__(
        self,
        reference: Binary,
        inputs: Mapping[str, Any],
        symbols: Mapping[str, int],
        context: Context,
        is_timed: bool = False,
    ) -> None:
        self._reference, self._context, self._is_timed = reference, context, is_timed
        self.timeout_s = context.limits.reference_timeout_s
        self.scalars = scalars_of(inputs, symbols)
        self.layouts = layouts_of(reference.arguments, self.scalars)
        arrays = {}
        for name, layout in self.layouts.items():
            if not is_result(name):
                context.seconds_left()
                arrays[name] = Shared(layout.dtype, layout.elements, resident=is_timed)
                flat = arrays[name].writable()
                if layout.elements != np.prod(layout.shape):
                    flat.view(np.uint8)[:] = 0xFF  # So that using the gaps between rows shows.
                fill(name, layout.view(flat), inputs)
        others = {name: value for name, value in inputs.items() if name not in arrays} | dict(symbols)
        self.job = Job(self.layouts, arrays, others, context.server.threads, context.limits.memory_mb)
        self.expected: dict[str, Expected] = {}
        self.seconds = 0.0
        """The reference's first call."""
        self.zeros: list[str] = []
        """Outputs that are all zero, beside others that are not."""
        self._written: list[str] = []
        self._loosened = False

    @cached_property
    def digest(self) -> str:
        """A hash of the sizes and the inputs."""
        scalars = sorted((name, np.asarray(value).tolist()) for name, value in self.scalars.items())
        digest = hashlib.sha256(repr((scalars, self.layouts)).encode())
        for shared in self.job.inputs.values():
            digest.update(shared.read().data)
        return digest.hexdigest()[:24]

    @property
    def nbytes(self) -> int:
        return self.job.nbytes

    @property
    def is_large(self) -> bool:
        return self.nbytes > LARGE_BYTES

    def build(self, source: Source) -> Binary | Failure:
        """A variant of the reference."""
        (binary,) = build([source], deadline=self._context.deadline)
        self._context.seconds_left()
        return binary

    @cached_property
    def with_numpy_extremes(self) -> "Case | Failure | None":
        """The result where `min` and `max` give NaN as in NumPy, which is right too."""
        source = keeping_nan(self._reference.source)
        if source is None or isinstance(binary := self.build(source), Failure):
            return None
        other = copy.copy(self)
        other._reference, other._is_timed = binary, False
        other.expected, other.zeros, other._loosened = {}, [], False
        failure = other.run_reference()
        return failure if failure and failure.status != "unverifiable" else other

    def run(
        self,
        job: Job,
        timeout_s: float,
        poison: int = POISONS[0],
        binary: Binary | None = None,
        resident: bool = False,
    ) -> dict[str, Shared] | Failure:
        """The results of the reference, or of `binary`, and the arguments that it changed."""
        binary = binary or self._reference
        slow_runs = SlowRuns(binary, job, poison, lambda: self.digest)
        with self._context.phases("reference"):
            if (run := slow_runs.recall(resident)) is None or run.seconds > timeout_s:
                with RemoteRunner(self._context, job) as runner:
                    first = runner.ask("first_call", 0, binary, timeout_s, poison, timeout_s=timeout_s)
                    if failure := first.failure if isinstance(first, FirstCall) else first:
                        return failure
                    if isinstance(outputs := _export(runner, job, resident), Failure):
                        return outputs
                run = Run(outputs, first.turn.calls[0])
                if first.turn.waiting <= BUSY:  # Its seconds decide how many probes later searches afford.
                    slow_runs.keep(run)
        self.seconds = self.seconds or run.seconds
        return run.outputs

    def run_reference(self) -> Failure | None:
        """Fills in `expected`. Fails if the reference does, or if its outputs could verify nothing."""
        outputs = self.run(self.job, self.timeout_s, resident=self._is_timed)
        if isinstance(outputs, Failure):
            return outputs
        arrays = {name: shared.read() for name, shared in outputs.items()}
        undefined: dict[str, np.ndarray] = {}
        # What was never written is NaN now, or any integer. A run on zeroed memory tells it from real values.
        if any(values.dtype.kind not in "fc" or np.isnan(values).any() for values in arrays.values()):
            again = self.run(self.job, self.timeout_s, poison=0)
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
        telling, self.zeros = False, []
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
        up, down = (self._run_again(replace(self.job, rounding=ROUNDING[way])) for way in ("up", "down"))
        if not (isinstance(up, Failure) or isinstance(down, Failure)):
            self._allow_for(up, down)
        self._loosened = True

    def _run_again(self, job: Job, binary: Binary | None = None) -> dict[str, Shared] | Failure:
        return self.run(job, 5 * self.seconds + 5, binary=binary)

    def _allow_for(self, up: Mapping[str, Shared], down: Mapping[str, Shared]) -> None:
        beyond = []
        for name in self._written:
            expected = self.expected[name]
            if expected.values.dtype.kind in "fc" and name in up and name in down:
                slack, capped = _slack(expected, up[name].read(), down[name].read())
                self.expected[name] = replace(expected, slack=slack)
                if capped and expected.values.dtype.name in WIDER:
                    beyond.append(name)
        if beyond:
            self._add_precise(beyond)

    def _add_precise(self, names: list[str]) -> None:
        """Directed rounding overstates the error of a long float32 sum by far. Doubles measure it."""
        binary = self.build(widen(self._reference.source))
        if isinstance(binary, Failure):
            return
        layouts = layouts_of(binary.arguments, self.scalars)
        inputs = {name: Shared(layouts[name].dtype, item.elements) for name, item in self.job.inputs.items()}
        for name, wide in inputs.items():
            wide.writable()[:] = self.job.inputs[name].read()
        outputs = self._run_again(replace(self.job, layouts=layouts, inputs=inputs), binary)
        for name in names:
            if not isinstance(outputs, Failure) and name in outputs:
                values, precise = self.expected[name].values.read(), outputs[name].writable()
                for part in chunks(values.size):
                    with np.errstate(all="ignore"):
                        # Further apart, it is no longer the same result with less rounding.
                        near = np.abs(precise[part] - values[part]) <= 0.25 * np.abs(values[part])
                    precise[part] = np.where(near, precise[part], values[part])
                self.expected[name] = replace(self.expected[name], precise=outputs[name])


def _export(runner: RemoteRunner, job: Job, resident: bool) -> dict[str, Shared] | Failure:
    if isinstance(names := runner.ask("written", 0), Failure):
        return names
    targets = {name: Shared(job.layouts[name].dtype, job.layouts[name].elements, resident) for name in names}
    return runner.ask("export", targets) or targets


def sample(elements: int) -> slice:
    """All of a flat array, or enough of a large one for a median."""
    return slice(None, None, elements // 2**20 | 1)


@np.errstate(all="ignore")
def median_floor(values: np.ndarray, distances: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From a sample, what raises distances to the median one, absolutely and as a share of the values.

    Two runs can agree on an element by chance, so none counts as better than the median one. The share is
    for values of very different sizes, as a softmax has. A large one comes from cancellation, which says
    nothing about the elements that have none.
    """
    shares = (distances / np.abs(values))[np.abs(values) >= np.finfo(values.dtype).tiny]
    share, precision = float(np.median(shares)) if shares.size else 0.0, bits(values.dtype)
    is_small = share <= min(100 * KERNEL_TOLERANCE[precision], SLACK_LIMIT[precision])
    least, share = float(np.median(distances)), share if is_small else 0.0
    return lambda own, moved: np.fmax(np.maximum(moved, least), share * np.abs(own))


@np.errstate(all="ignore")
def _slack(expected: Expected, up: np.ndarray, down: np.ndarray) -> tuple[Shared, bool]:
    """Absolute tolerances, and whether the limit on them was reached."""
    values, some = expected.values.read(), sample(up.size)

    def spread(part: slice) -> np.ndarray:
        distances = (np.abs(other[part] - values[part]) for other in (up, down))
        return np.nan_to_num(np.maximum(*distances), posinf=0)

    floored = median_floor(values[some], spread(some))
    # Where even the signs depend on rounding, it is a residual, with no digit to keep.
    is_residual = np.mean(np.abs(up[some] - down[some]) > np.abs(up[some] + down[some])) > 0.25
    shared, capped = Shared(values.real.dtype, values.size), False
    slack = shared.writable()
    for part in chunks(values.size):
        slack[part] = 4 * floored(values[part], spread(part))
        if not is_residual:
            limit = SLACK_LIMIT[bits(values.dtype)] * (np.abs(values[part]) + expected.scale)
            capped |= bool((slack[part] > limit).any())
            slack[part] = np.fmin(slack[part], limit)
    return shared, capped
