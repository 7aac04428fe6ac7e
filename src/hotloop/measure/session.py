"""Measuring, verifying and comparing the candidates of one program."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from hotloop.measure.binary import Binary
from hotloop.measure.case import UNCHANGED, Case
from hotloop.measure.contestant import Contestant
from hotloop.measure.group import Groups, NestMeasurement
from hotloop.measure.heats import run_heats
from hotloop.measure.limits import Limits
from hotloop.measure.phases import Phases
from hotloop.measure.pool import Pool
from hotloop.measure.probe import ProbeCase
from hotloop.measure.runner import POISONS, Contender, is_peer
from hotloop.measure.server import Context, OutOfTime, Server
from hotloop.measure.unvectorized import unvectorized
from hotloop.programs.program import Program
from hotloop.support.errors import HotloopError, refuse_machine_fault
from hotloop.support.results import Failure, Measurement

KEPT_BYTES = 2**28
"""Inputs up to this size are kept for every seed, with the reference's outputs."""
_SLOW_S = 1.0
"""So are larger ones, in the temporary folder, if the reference takes this long."""
_COMPILING_S = 180.0
"""A peer compiles in its first call."""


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
        phases: Phases | None = None,
    ) -> None:
        if server and server.threads != threads:
            raise ValueError(f"the server starts {server.threads} threads, not {threads}")
        self.program, self.reference, self.limits = program, reference, limits or Limits()
        self._server, self._owns_server = server or Server(threads), server is None
        self.phases = phases or Phases()
        """Gets the seconds of `inputs`, `reference`, `check` and `time`."""
        self._context = Context(self._server, self.limits, self.phases)
        self._pool = Pool(self._context)
        self._cases: dict[int, Case] = {}
        self._failures: dict[int, Failure] = {}
        self._steady = False
        self.margins: Sequence[float] = ()
        """A binary that is behind the first by the nth of these after n turns gets no more."""
        self.waits: dict[str, float] = {}
        """For each contender of the last race, the share of the time for which its threads had no CPU."""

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
        self._pool.close()
        self._cases.clear()
        if self._owns_server:
            self._server.close()

    def for_program(self, program: Program) -> "Session":
        """The same at other sizes. Large arrays are in only one worker at a time, so this one's ends."""
        self._pool.close()
        server = self._server
        other = Session(
            program, self.reference, server.threads, self.limits, server=server, phases=self.phases
        )
        other.margins = self.margins
        return other

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Within this block, whatever still runs at `deadline` (on `time.monotonic`) is ended.

        The lists of `measure_together` and `measure_nests` then end early, and all else raises OutOfTime.
        """
        outer = self._context.deadline
        self._context.deadline = min(outer, deadline)
        try:
            yield
        finally:
            self._context.deadline = outer

    @property
    def waiting(self) -> float:
        return max(self.waits.values(), default=0.0)

    @property
    def reference_s(self) -> float:
        """The reference's first call. Each new seed of `verify` costs one or two of these."""
        return self._main_case().seconds

    @property
    def zero_outputs(self) -> list[str]:
        """Outputs that are all zero while others are not. The check says little about them."""
        return self._main_case().zeros

    def inputs(self, seed: int) -> dict[str, Any]:
        """The program's. Large arrays are not made again if a case holds them, and cannot be written."""
        case = self._inputs(0) if seed == 0 else self._cases.get(seed)
        if case is None or not case.is_large:
            return dict(self.program.inputs(seed))
        arrays = {name: case.layouts[name].view(each.read()) for name, each in case.job.inputs.items()}
        return {
            name: value for name, value in case.job.others.items() if name not in self.program.symbols
        } | arrays

    def inputs_digest(self) -> str:
        """A hash of the sizes and inputs that are timed. It runs nothing."""
        return self._inputs(0).digest

    def measure(
        self, binary: Binary, cutoff_s: float | None = None, timeout_s: float | None = None
    ) -> Measurement:
        """Checks the outputs, times, and checks them again.

        Timing stops early above `cutoff_s`: for a clear loser after one call, and far above it as a timeout.
        """
        if not (results := self.measure_together([binary], cutoff_s, timeout_s)):
            raise OutOfTime
        return results[0]

    def measure_together(
        self,
        binaries: Sequence[Binary],
        cutoff_s: float | None = None,
        timeout_s: float | None = None,
        deadline: float = math.inf,
    ) -> list[Measurement]:
        """As `measure`, for binaries that take turns with the first, so that their ratios to it hold.

        After `deadline`, none is started beyond the first two, so the list ends early, and none gets a
        second turn.
        """
        return self._measure(binaries, [None] * len(binaries), cutoff_s, timeout_s, deadline)

    def measure_nests(
        self,
        binaries: Sequence[Binary],
        last: Sequence[int | None],
        cutoff_s: float | None = None,
        timeout_s: float | None = None,
        deadline: float = math.inf,
    ) -> list[NestMeasurement]:
        """As `measure_together`, but times each top-level statement up to the binary's `last`.

        Only hotloop's own C can have one. The checks and `cutoff_s` are for whole calls, unlike `median_s`.
        """
        results = self._measure(binaries, last, cutoff_s, timeout_s, deadline)
        return [NestMeasurement(**asdict(each)) for each in results]

    def _measure(
        self,
        binaries: Sequence[Binary],
        last: Sequence[int | None],
        cutoff_s: float | None,
        timeout_s: float | None,
        deadline: float,
    ) -> list[Measurement]:
        case, cutoff = self._main_case(), cutoff_s or math.inf
        timeout_s = timeout_s or min(self._timeout(case), 10 * cutoff + 1)
        contestants = [Contestant(binary, case, self._pool, timeout_s) for binary in binaries]
        for contestant, nest in zip(contestants, last, strict=True):
            contestant.last_nest = nest
        results = Groups(contestants, self.limits, cutoff, deadline, self.margins).measure(self._start)
        self._context.wake(None)
        return results

    def verify(self, binary: Contender, seeds: Iterable[int] = (1, 2, 3)) -> Failure | None:
        """Compares with the reference on the inputs of each seed, without timing."""
        return self.verify_together([binary], seeds)[0]

    def verify_together(self, binaries: Sequence[Contender], seeds: Iterable[int]) -> list[Failure | None]:
        """As `verify`. Inputs that are too large to keep are made only once."""
        failures: list[Failure | None] = [None] * len(binaries)
        for seed in takewhile(lambda _: not all(failures), seeds):
            case = self._case(seed)
            if isinstance(case, Failure):
                reason = f"in the untransformed program with the inputs of seed {seed}, {case.reason}"
                return [failure or Failure("unverifiable", reason) for failure in failures]
            for n, binary in enumerate(binaries):
                if not failures[n] and (failure := self.check(binary, case, seed)):
                    failures[n] = Failure(failure.status, f"{failure.reason} (inputs of seed {seed})")
            needed = seed == 0 or (seed == 1 and self._steady)
            if not needed and case.nbytes > KEPT_BYTES and case.seconds < _SLOW_S:
                del self._cases[seed], case
        return failures

    def probe_case(self, inputs: Mapping[str, Any], symbols: Mapping[str, int]) -> ProbeCase:
        self._make_room()
        with self.phases("inputs"):
            return ProbeCase(self.reference, inputs, symbols, self._context)

    def probe(self, case: ProbeCase, seconds: float, signed: bool) -> Case | None:
        """Adds the reference's outputs on unusual inputs, for `check`. None if it fails on them."""
        case.job, case.timeout_s = replace(case.job, serial=True), seconds
        with self.phases("reference"):
            if case.run_reference():
                return None
        if signed:
            case.keep_signs()
        return case

    def check(self, binary: Contender, case: Case, number: int) -> Failure | None:
        """In a new worker, where nothing is left of another program's results."""
        self._make_room()
        with Pool(self._context) as pool:
            poison = POISONS[number % len(POISONS)]
            return self._start(Contestant(binary, case, pool, self._timeout(case), poison))

    def run(
        self, binary: Binary, inputs: Mapping[str, Any], symbols: Mapping[str, int], seconds: float
    ) -> dict[str, np.ndarray] | Failure:
        """The results of any program, and the arguments that it changed."""
        self._make_room()
        with self.phases("inputs"):
            case = Case(binary, inputs, symbols, self._context)
        outputs = case.run(replace(case.job, serial=True), seconds, poison=0)
        return (
            outputs if isinstance(outputs, Failure) else {name: each.read() for name, each in outputs.items()}
        )

    def race(
        self, contenders: Mapping[str, Contender], seconds: float, min_rounds: int = 5
    ) -> dict[str, list[float] | Failure]:
        """For each contender, the median seconds of each of its rounds, ready for `statistics.speedup`.

        It takes about `seconds`, or as long as `min_rounds` calls of everyone need.
        """
        case, contestants = self._main_case(), {}
        self._pool.close()
        with ExitStack() as stack:
            stack.enter_context(self._pool)
            for name, contender in contenders.items():
                shares = case.is_large and isinstance(contender, Binary)
                pool = self._pool if shares else stack.enter_context(Pool(self._context))
                # Giving up on a slow rival would flatter the others.
                patience = _COMPILING_S if is_peer(contender) else 60.0
                contestants[name] = Contestant(contender, case, pool, max(self._timeout(case), patience))
            run_heats(list(contestants.values()), self._start, seconds, max(min_rounds, 1))
        self.waits = {name: each.waiting for name, each in contestants.items()}
        return {name: each.failure or each.medians for name, each in contestants.items()}

    def _make_room(self) -> None:
        """Large arrays are in only one worker at a time."""
        if 0 in self._cases and self._cases[0].is_large:
            self._pool.close()

    def _inputs(self, seed: int) -> Case:
        if seed not in self._cases:
            self._make_room()
            self._context.seconds_left()
            with self.phases("inputs"):
                inputs, symbols = self.program.inputs(seed), self.program.symbols
                try:
                    self._cases[seed] = Case(
                        self.reference, inputs, symbols, self._context, is_timed=seed == 0
                    )
                except HotloopError as error:
                    raise HotloopError(f"{self.program.name}: {error}") from None
        return self._cases[seed]

    def _case(self, seed: int) -> Case | Failure:
        case = self._inputs(seed)
        if seed not in self._failures and not case.is_ready:
            with self.phases("reference"):
                failure = case.run_reference()
                # A steady state is good for timing, as long as varied values can verify.
                if seed == 0 and failure is UNCHANGED and not isinstance(self._case(1), Failure):
                    self._steady, failure = True, None
                if not failure and seed == 0 and (sound := self._if_miscompiled(case)):
                    self.reference, self._steady = sound, False
                    self._pool.close()
                    self._cases.clear()
                    return self._case(seed)
                if failure:
                    self._failures[seed] = failure
            case.is_ready = True
        return self._failures.get(seed) or case

    def _if_miscompiled(self, case: Case) -> Binary | None:
        """A sound build, where GCC gets the reference wrong. That would reject every right candidate."""
        source = unvectorized(self.reference.source)
        if source is None or isinstance(binary := case.build(source), Failure):
            return None
        with Pool(self._context) as pool:
            failure = self._start(Contestant(binary, case, pool, max(self._timeout(case), 20 * case.seconds)))
        return binary if failure and failure.status == "wrong" else None

    def _main_case(self) -> Case:
        case = self._case(0)
        if isinstance(case, Failure):
            refuse_machine_fault(case.reason, "Running a program")
            raise BadReference(self.program.name, case)
        return case

    def _timeout(self, case: Case) -> float:
        return max(self.limits.timeout_s, 5 * case.seconds)

    def _start(self, contestant: Contestant) -> Failure | None:
        if self._steady and contestant.case is self._cases[0]:
            with Pool(self._context) as pool:
                varied = Contestant(contestant.contender, self._cases[1], pool, contestant.timeout_s)
                if failure := varied.start():
                    return failure
        return contestant.start()
