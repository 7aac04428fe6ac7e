"""Measuring, verifying and comparing the candidates of one program."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hotloop.codegen.gcc_workarounds import REMEDY, cautious
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.case import UNCHANGED, Case
from hotloop.measure.compare import Inexact, Mismatch
from hotloop.measure.layout import layouts_of
from hotloop.measure.limits import Limits
from hotloop.measure.probe import ProbeCase
from hotloop.measure.race import Race
from hotloop.measure.runner import Contender, is_peer
from hotloop.measure.turns import Entrant, take_turns
from hotloop.measure.worker import Server, Worker
from hotloop.programs.program import Program
from hotloop.support.errors import HotloopError, refuse_machine_fault
from hotloop.support.results import Failure, Measurement

POISONS = (0xFF, 0x7F, 0xFE)
"""As floats: NaN, huge, and hugely negative. A sum, a maximum and a minimum each notice one of them."""
KEPT_BYTES = 2**28
"""Inputs up to this size are kept for every seed, with the reference's outputs; larger ones are made anew."""
_COMPILING_S = 180.0
"""A peer compiles in its first call."""
GROUP_BYTES = 2**29
"""Candidates take turns in groups, which are closed once their workers hold this much memory."""


class BadReference(HotloopError):
    """The untransformed program fails, or its outputs could verify nothing."""

    def __init__(self, program: str, failure: Failure) -> None:
        super().__init__(program, failure)
        self.program, self.failure = program, failure

    def __str__(self) -> str:
        remedy = {
            "unverifiable": "Give realistic arrays with --inputs FILE.npz.",
            "timeout": "Use smaller sizes, or give arrays on which it ends with --inputs FILE.npz.",
            "out_of_memory": "Use smaller sizes.",
            "build_error": REMEDY,
        }.get(self.failure.status, "Check the symbols, and give valid arrays with --inputs FILE.npz.")
        return f"{self.program}: in the untransformed program, {self.failure.reason}. {remedy}"


class Session:
    """Owns the worker processes and the reference's outputs. Use it from one thread at a time.

    Entering it runs the reference, and raises BadReference if no candidate could be checked against it.
    """

    def __init__(
        self,
        program: Program,
        reference: Binary,
        threads: int,
        limits: Limits | None = None,
        *,
        server: Server | None = None,
    ) -> None:
        if server and server.threads != threads:
            raise ValueError(f"the server starts {server.threads} threads, not {threads}")
        self.program, self.reference, self.limits = program, reference, limits or Limits()
        self._server, self._owns_server = server or Server(threads), server is None
        self._cases: dict[int, Case] = {}
        self._failures: dict[int, Failure] = {}
        self._steady = self._compiler_checked = False
        self.waiting = 0.0
        """That of the last race."""

    def __enter__(self) -> Self:
        try:
            self._main_case()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cases.clear()
        if self._owns_server:
            self._server.close()

    @property
    def reference_s(self) -> float:
        """The reference's first call. Each new seed of `verify` costs one or two of these."""
        return self._main_case().seconds

    @property
    def zero_outputs(self) -> list[str]:
        """Outputs that are all zero while others are not. The check says little about them."""
        return self._main_case().zeros

    def inputs_digest(self) -> str:
        """A hash of the sizes and inputs that are timed. It runs nothing."""
        return self._inputs(0).digest()

    def measure(
        self, binary: Binary, cutoff_s: float | None = None, timeout_s: float | None = None
    ) -> Measurement:
        """Checks the outputs, times, and checks them again.

        Timing stops early above `cutoff_s`, and a call far above it is ended as a timeout.
        """
        return self.measure_together([binary], cutoff_s, timeout_s)[0]

    def measure_together(
        self,
        binaries: Sequence[Binary],
        cutoff_s: float | None = None,
        timeout_s: float | None = None,
        deadline: float = math.inf,
    ) -> list[Measurement]:
        """As `measure`, for binaries that take turns with the first, so that their ratios to it hold.

        After `deadline` none is started beyond the first two, and the list ends early.
        """
        case, cutoff = self._main_case(), cutoff_s or math.inf
        timeout_s = timeout_s or min(self._timeout(case), 10 * cutoff + 1)
        results: dict[int, Measurement] = {}
        group: dict[int, Entrant] = {}

        def finish() -> None:
            timed = take_turns(list(group.values()), self.limits, cutoff)
            anchored = 0 in group
            for (number, entrant), result in zip(list(group.items()), timed, strict=True):
                if failure := entrant.failure or self._check_again(entrant.worker):
                    result = Measurement(failure.status, failure.reason)
                if number not in results or failure:
                    results[number] = result if anchored else replace(result, anchor_s=None)
                if number or failure:
                    group.pop(number).worker.close()

        with ExitStack() as stack:
            for number, binary in enumerate(binaries):
                if number > 1 and time.monotonic() > deadline:
                    break
                started = self._start(binary, case, timeout_s)
                if isinstance(started, Failure):
                    results[number] = Measurement(started.status, started.reason)
                    continue
                worker, first_s = stack.enter_context(started[0]), started[1]
                if first_s > max(4 * cutoff, 0.25):
                    worker.close()
                    results[number] = Measurement("ok", "", first_s, first_s, repeats=1, cut_off=True)
                    continue
                worker.pause()
                group[number] = Entrant(worker)
                if len(group) > 1 and sum(each.worker.memory() for each in group.values()) > GROUP_BYTES:
                    finish()
            if group.keys() - results.keys():
                finish()
        return [results[number] for number in range(len(results))]

    def verify(self, binary: Contender, seeds: Iterable[int] = (1, 2, 3)) -> Failure | None:
        """Compares with the reference on the inputs of each seed, without timing."""
        for seed in seeds:
            case = self._case(seed)
            if isinstance(case, Failure):
                reason = f"in the untransformed program with the inputs of seed {seed}, {case.reason}"
                return Failure("unverifiable", reason)
            started = self._start(binary, case, self._timeout(case), POISONS[seed % len(POISONS)])
            needed = seed == 0 or (seed == 1 and self._steady)
            if not needed and case.nbytes > KEPT_BYTES:
                del self._cases[seed]
            if isinstance(started, Failure):
                return Failure(started.status, f"{started.reason} (inputs of seed {seed})")
            started[0].close()
        return None

    def probe(
        self, inputs: Mapping[str, Any], symbols: Mapping[str, int], seconds: float, signed: bool
    ) -> Case | None:
        """The reference's outputs on unusual inputs, for `check`. None if it fails on them."""
        case = ProbeCase(self.reference, inputs, symbols, self._server, self.limits)
        case.job = replace(case.job, serial=True, timeout_s=seconds)
        if case.run_reference():
            return None
        if signed:
            case.keep_signs()
        return case

    def check(self, binary: Binary, case: Case, number: int) -> Failure | None:
        started = self._start(binary, case, self._timeout(case), POISONS[number % len(POISONS)])
        if isinstance(started, Failure):
            return started
        started[0].close()
        return None

    def run(
        self, binary: Binary, inputs: Mapping[str, Any], symbols: Mapping[str, int], seconds: float
    ) -> dict[str, np.ndarray] | Failure:
        """The results of any program, and the arguments that it changed."""
        case = Case(binary, inputs, symbols, self._server, self.limits)
        outputs = case.run(replace(case.job, serial=True, timeout_s=seconds, poison=0))
        return (
            outputs if isinstance(outputs, Failure) else {name: each.read() for name, each in outputs.items()}
        )

    def race(
        self, contenders: Mapping[str, Contender], seconds: float, min_rounds: int = 5
    ) -> dict[str, list[float] | Failure]:
        """For each contender, the median seconds of each of its rounds, ready for `statistics.speedup`.

        It takes about `seconds`, or as long as `min_rounds` calls of everyone need.
        """
        case = self._main_case()

        def start(name: str) -> Worker | Failure:
            # Giving up on a slow rival would flatter the others.
            patience = _COMPILING_S if is_peer(contenders[name]) else 60.0
            started = self._start(contenders[name], case, max(self._timeout(case), patience))
            return started if isinstance(started, Failure) else started[0]

        race = Race(list(contenders), start, self._check_again)
        samples = race.run(seconds, max(min_rounds, 1))
        self.waiting = race.waiting
        return samples

    def _inputs(self, seed: int) -> Case:
        if seed not in self._cases:
            inputs = self.program.inputs(seed)
            try:
                self._cases[seed] = Case(
                    self.reference, inputs, self.program.symbols, self._server, self.limits
                )
            except HotloopError as error:
                raise HotloopError(f"{self.program.name}: {error}") from None
        return self._cases[seed]

    def _case(self, seed: int) -> Case | Failure:
        case = self._inputs(seed)
        if not case.expected and seed not in self._failures and (failure := case.run_reference()):
            # A steady state is good for timing, as long as varied values can verify.
            if seed == 0 and failure is UNCHANGED and not isinstance(self._case(1), Failure):
                self._steady = True
            else:
                self._failures[seed] = failure
        if seed == 0 and seed not in self._failures and not self._compiler_checked:
            self._compiler_checked = True
            if failure := self._check_compiler(case):
                self._failures[seed] = failure
        return self._failures.get(seed) or case

    def _check_compiler(self, case: Case) -> Failure | None:
        """A miscompiled reference would reject the right candidates, and let one with its fault pass."""
        source = cautious(self.reference.source)
        if source is None or isinstance(binary := build([source])[0], Failure):
            return None
        started = self._start(binary, case, max(self._timeout(case), 20 * case.seconds))
        if not isinstance(started, Failure):
            started[0].close()
        elif started.status == "wrong":
            cause = "the result depends on whether the compiler vectorises branches"
            return Failure("build_error", f"{cause} ({started.reason})")
        return None

    def _main_case(self) -> Case:
        case = self._case(0)
        if isinstance(case, Failure):
            refuse_machine_fault(case.reason, "Running a program")
            raise BadReference(self.program.name, case)
        return case

    def _timeout(self, case: Case) -> float:
        return max(self.limits.timeout_s, 5 * case.seconds)

    def _start(
        self, contender: Contender, case: Case, timeout_s: float, poison: int = POISONS[0]
    ) -> tuple[Worker, float] | Failure:
        """A worker that has run the contender once and found it right, and the seconds of that call."""
        if isinstance(contender, Binary) and (failure := _check_signature(contender, case)):
            return failure
        if self._steady and case is self._cases[0]:
            varied = self._start(contender, self._cases[1], timeout_s)
            if isinstance(varied, Failure):
                return varied
            varied[0].close()
        job = replace(
            case.job, contender=contender, timeout_s=timeout_s, poison=poison, expected=case.expected
        )
        worker = Worker(self._server, job)
        try:
            answer = worker.ask("first_call")
            if isinstance(answer, Mismatch):
                answer = self._reconsider(worker, case, answer) or worker.ask("last_call")
        except BaseException:
            worker.close()
            raise
        if isinstance(answer, Failure):
            worker.close()
            return Failure(answer.status, answer.reason)
        return worker, answer

    def _reconsider(self, worker: Worker, case: Case, failure: Failure) -> Failure | None:
        """Rounding may explain a difference, or a NaN that DaCe's `min` and `max` lose."""

        def check(case: Case, loosened: bool) -> Failure | None:
            worker.pause()
            if loosened:
                case.loosen()
            worker.resume()
            return worker.ask("check", case.expected)

        def settle(case: Case, failure: Failure | None) -> Failure | None:
            return (
                check(case, True) if failure and (case.is_probe or isinstance(failure, Inexact)) else failure
            )

        if not isinstance(settled := settle(case, failure), Mismatch):
            return settled
        worker.pause()
        other = case.with_numpy_extremes
        worker.resume()
        if isinstance(other, Failure) and case.is_probe:
            return None
        return None if isinstance(other, Case) and not settle(other, check(other, False)) else settled

    def _check_again(self, worker: Worker) -> Failure | None:
        """Catches races, and state that one call leaves for the next."""
        worker.resume()
        failure = worker.ask("check")
        if isinstance(failure, Mismatch):
            failure = self._reconsider(worker, self._main_case(), failure)
        worker.pause()
        return failure and Failure(failure.status, f"{failure.reason} (on a later call)")


def _check_signature(binary: Binary, case: Case) -> Failure | None:
    try:
        layouts = layouts_of(binary.arguments, case.scalars)
    except HotloopError as error:
        return Failure("wrong", f"its signature differs from the reference's: {error}")
    for name in sorted(layouts.keys() | case.layouts.keys()):
        ours, theirs = layouts.get(name), case.layouts.get(name)
        if ours is None or theirs is None or not ours.fits(theirs):
            return Failure("wrong", f"its signature differs from the reference's in {name}")
    return None
