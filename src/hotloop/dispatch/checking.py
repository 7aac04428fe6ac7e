"""Runs a kernel on copies, and compares what it gives, and how fast, with the Python function."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from hotloop.dispatch.variant import OVERLAP, Loaded, Variant
from hotloop.measure.compare import MODEL_TOLERANCE, chunks, differs, typical

_POISON = 0x5A
_ROUNDS, _SHORT_S, _CLEAR = 7, 0.25, 2.0
_CALL_OF_PART_S = 6e-6
"""What the guards and the calls around a part's kernel cost. Python would run its statements in place."""
_NOISE_MARGIN, _MOST_NOISE = 16, 1e-3


class KernelFailed(Exception):
    """With the kernel's status."""


@dataclass
class Outcome:
    value: Any
    changed: list[np.ndarray]
    seconds: float


def copy_of(array: np.ndarray) -> np.ndarray:
    """With the same strides."""
    if array.flags.forc:
        return array.copy("K")
    first, end = byte_bounds(array)
    new = np.ndarray(
        array.shape, array.dtype, np.empty(end - first, "u1"), array.ctypes.data - first, array.strides
    )
    new[...] = array
    return new


class Example:
    """One call, which can be repeated with any kernel of the same guards. Only `really` changes anything."""

    def __init__(
        self, function: Callable, args: tuple, kwargs: dict[str, Any], is_part: bool = False
    ) -> None:
        self.function, self.args, self.kwargs, self.is_part = function, args, kwargs, is_part
        self._written: list[np.ndarray] = []
        self._inputs: list[np.ndarray] = []
        self._before: list[np.ndarray] | None = None
        self._deviations: list[float] | None = None

    def look(self, loaded: Loaded) -> None:
        """Finds out which arrays the call reads and writes."""

        def probe(*values: Any) -> int:
            self._note(loaded.variant, values)
            raise KernelFailed(0)

        with suppress(KernelFailed):
            loaded.launch(self.function, self.args, self.kwargs, probe)

    def _note(self, variant: Variant, values: tuple) -> None:
        self._written = [values[place] for place in variant.changed]
        self._inputs = [
            v for place, v in enumerate(values) if isinstance(v, np.ndarray) and place not in variant.results
        ]

    def with_kernel(self, loaded: Loaded) -> Outcome:
        """Raises KernelFailed."""
        variant, outcome = loaded.variant, Outcome(None, [], 0.0)

        def probe(*values: Any) -> int:
            self._note(variant, values)
            if self._is_entangled():
                raise KernelFailed(OVERLAP)
            outcome.changed = [copy_of(each) for each in self._before or self._written]
            copies = dict(zip(variant.changed, outcome.changed, strict=True))
            for place in variant.unset:
                values[place].view("u1").fill(_POISON)
            values = tuple(copies.get(place, value) for place, value in enumerate(values))
            assert loaded.kernel
            begin = time.perf_counter()
            status = loaded.kernel(*values)
            outcome.seconds = time.perf_counter() - begin
            if status:
                raise KernelFailed(status)
            return 0

        outcome.value = loaded.launch(self.function, self.args, self.kwargs, probe)
        return outcome

    def _is_entangled(self) -> bool:
        others = ((one, other) for one in self._written for other in self._inputs if other is not one)
        return any(not one.flags.writeable for one in self._written) or any(
            np.may_share_memory(*pair) for pair in others
        )

    def really(self) -> Outcome:
        """The call itself, in Python."""
        self._before = [copy_of(each) for each in self._written]
        begin = time.perf_counter()
        value = self.function(*self.args, **self.kwargs)
        return Outcome(value, self._written, time.perf_counter() - begin)

    @property
    def is_repeatable(self) -> bool:
        """Whether Python can be given copies of all that the function writes."""
        return {id(each) for each in self._written} <= {
            id(each) for each in (*self.args, *self.kwargs.values())
        }

    def in_python(self, is_perturbed: bool = False) -> Outcome:
        """Perturbed, each float is one rounding error away from the caller's."""
        changed = [copy_of(each) for each in self._before or self._written]
        copies = dict(zip(map(id, self._written), changed, strict=True))
        for array in (each for each in self._inputs if is_perturbed and each.dtype.kind in "fc"):
            own = copies[id(array)] if id(array) in copies else copies.setdefault(id(array), array.copy("K"))
            own *= 1 + np.finfo(own.dtype).eps * np.random.default_rng(0).integers(-1, 2, own.shape, "i1")
        args = [copies.get(id(each), each) for each in self.args]
        kwargs = {name: copies.get(id(each), each) for name, each in self.kwargs.items()}
        with np.errstate(all="ignore"):
            begin = time.perf_counter()
            value = self.function(*args, **kwargs)
        return Outcome(value, changed, time.perf_counter() - begin)

    def difference(self, loaded: Loaded, got: Outcome, wanted: Outcome) -> str:
        """Empty if they match."""
        mine, theirs = (list(self._leaves(each)) for each in (got, wanted))
        if [form for form, _ in mine] != [form for form, _ in theirs]:
            return "the kernel's result has another type, shape or layout"
        tolerance = MODEL_TOLERANCE[loaded.variant.precision]
        for place, ((_, one), (_, other)) in enumerate(zip(mine, theirs, strict=True)):
            if one is None or other is None:
                continue
            is_unset = bool(loaded.variant.unset)
            fault = _first_fault(one, other, tolerance, 0.0, is_unset)
            if fault and other.dtype.kind in "fc" and (slack := self._slack(theirs)[place]):
                fault = _first_fault(one, other, tolerance, slack, is_unset)
            if fault:
                return f"the kernel gives {fault[0]} where Python gives {fault[1]}"
        return ""

    def _leaves(self, outcome: Outcome) -> Iterator[tuple[Any, np.ndarray | None]]:
        """What has to be equal for each part of the outcome, and the numbers that have to be close."""

        def visit(value: Any) -> Iterator[tuple[Any, np.ndarray | None]]:
            if isinstance(value, tuple | list | dict):
                yield (type(value), list(value) if isinstance(value, dict) else len(value)), None
                for each in value.values() if isinstance(value, dict) else value:
                    yield from visit(each)
            elif type(value) is np.ndarray and value.dtype.kind in "biufc":
                is_shared = any(
                    np.may_share_memory(value, each) for each in (*self._inputs, *outcome.changed)
                )
                yield (value.dtype, value.shape, is_shared), None if is_shared else value
            elif isinstance(value, int | float | complex | np.number | np.bool):
                yield "number", np.asarray(value)
            else:
                yield type(value), None

        yield from visit(outcome.value)
        yield from (("changed", each) for each in outcome.changed)

    def _slack(self, wanted: list[tuple[Any, np.ndarray | None]]) -> list[float]:
        """Where terms cancel, NumPy's own result moves as much when its inputs are rounded differently."""
        if self._deviations is None:
            self._deviations = [0.0] * len(wanted)
            try:
                moved = [each for _, each in self._leaves(self.in_python(True))] if self.is_repeatable else []
            except Exception:  # The function is the user's, and these inputs are not.
                moved = []
            scale = max(
                (typical(each.ravel()) for each in self._inputs if each.dtype.kind in "fc"), default=0.0
            )
            for place, ((_, old), new) in enumerate(zip(wanted, moved, strict=False)):
                if old is not None and new is not None and old.shape == new.shape and old.dtype.kind in "fc":
                    with np.errstate(all="ignore"):
                        errors = np.abs(new - old)
                    largest = float(np.max(errors, where=np.isfinite(errors), initial=0))
                    if largest <= _MOST_NOISE * max(scale, typical(old.ravel())):
                        self._deviations[place] = _NOISE_MARGIN * largest
        return self._deviations

    def speedup(self, loaded: Loaded, got: Outcome, wanted: Outcome) -> float:
        """From the best time of each. They take more turns while the race is short and close."""
        kernel, python, spent = got.seconds, wanted.seconds, 0.0
        for turn in range(_ROUNDS):
            # A first call in Python pays some hundred microseconds for cold code.
            if python > _CLEAR * kernel + 3e-4 * (turn == 0) or (turn and spent > _SHORT_S):
                break
            begin = time.perf_counter()
            kernel = min(kernel, *(self.with_kernel(loaded).seconds for _ in range(1 + (kernel < 0.01))))
            if self.is_repeatable and python < _SHORT_S:
                python = min(python, self.in_python().seconds)
            spent += time.perf_counter() - begin
        return python / max(kernel + _CALL_OF_PART_S * self.is_part, 1e-9)


class Rehearsal(Example):
    """A call that only serves as an example, so that not even `really` changes anything."""

    _outcome: Outcome | None = None

    def really(self) -> Outcome:
        if self._outcome is None and self.is_repeatable:
            self._outcome = self.in_python()
        elif self._outcome is None:
            self._outcome = outcome = super().really()
            outcome.changed = [copy_of(each) for each in self._written]
            for array, before in zip(self._written, self._before or (), strict=True):
                array[...] = before
        return self._outcome

    def detached(self) -> "Rehearsal":
        """With arrays of its own, for when the caller goes on to change them."""
        arrays = {
            id(each): copy_of(each)
            for each in (*self.args, *self.kwargs.values())
            if type(each) is np.ndarray
        }
        args = tuple(arrays.get(id(each), each) for each in self.args)
        return Rehearsal(
            self.function,
            args,
            {name: arrays.get(id(each), each) for name, each in self.kwargs.items()},
            self.is_part,
        )


def _first_fault(
    got: np.ndarray, wanted: np.ndarray, tolerance: float, slack: float, is_unset: bool
) -> tuple | None:
    if got.dtype != wanted.dtype and not got.shape:  # A sum of nothing may be Python's 0 for NumPy's 0.0.
        got, wanted = (each.astype(np.result_type(got, wanted)) for each in (got, wanted))
    if got.strides != wanted.strides:
        got, wanted = np.ascontiguousarray(got), np.ascontiguousarray(wanted)
    got, wanted = got.ravel("K"), wanted.ravel("K")
    absolute = slack + tolerance * typical(wanted) if wanted.dtype.kind in "fc" else 0.0
    poison = (
        np.full(got.itemsize, _POISON, "u1").view(got.dtype) if is_unset and got.dtype != object else None
    )
    for part in chunks(wanted.size):
        wrong = differs(got[part], wanted[part], absolute, tolerance)
        if wrong.any() and poison is not None:
            wrong &= differs(got[part], poison)
        if wrong.any():
            return got[part][wrong][0], wanted[part][wrong][0]
    return None
