"""A contender in a worker, as the parent sees it: loaded, checked, and ready to take turns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hotloop.measure.binary import Binary
from hotloop.measure.case import Case
from hotloop.measure.expected import Inexact, Mismatch
from hotloop.measure.pool import Pool
from hotloop.measure.race import Entrant, Turn, TurnLength, undisturbed
from hotloop.measure.runner import POISONS, Contender, Damage, FirstCall
from hotloop.measure.server import OutOfTime, RemoteRunner
from hotloop.runtime.layout import layouts_of
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure

_CHEAP_CHECK = 0.25
"""A check that takes less than this share of a turn follows every turn."""


class Contestant(Entrant):
    """One that fails takes its worker along, since it may have damaged that. The others then start again."""

    length = TurnLength(0.01, max_calls=1000, warm_up_s=0.003, long_call_s=0.1)
    last_nest: int | None = None
    checks_every_turn = False

    def __init__(
        self, contender: Contender, case: Case, pool: Pool, timeout_s: float, poison: int = POISONS[0]
    ) -> None:
        super().__init__()
        self.contender, self.case, self.pool = contender, case, pool
        self.timeout_s, self._poison, self._phases = timeout_s, poison, pool.context.phases
        self.failure: Failure | None = None
        self.damage = Damage.NONE
        """What its failure on a later call came with."""
        self.first = Turn([])
        """Its latest call on poisoned memory."""
        self._runner: RemoteRunner | None = None
        self._number, self._check_s = 0, 0.0
        self._is_checked = True

    @property
    def is_loaded(self) -> bool:
        return self._runner is not None and self._runner.is_open

    def start(self) -> Failure | None:
        """Loads it, calls it once and checks the outputs."""
        if isinstance(self.contender, Binary) and (failure := _check_signature(self.contender, self.case)):
            self.failure = failure
            return failure
        with self._phase("check"):
            failure = self._first_call()
            # What crashes in a used worker may be the victim of an earlier contender.
            if failure and failure.status in ("crash", "out_of_memory") and self._number:
                self._own.close()
                failure = self._first_call()
            return self._note(failure)

    def take_turn(self, length: TurnLength | None = None) -> Turn | None:
        if self.failure or (not self.is_loaded and self.start()):
            return None
        length, begin = length or self.length, time.monotonic()

        def attempt() -> Turn | None:
            answer = self._ask("turn", self._number, length, self.last_nest, seconds=2 * length.seconds)
            return None if isinstance(answer, Failure) and self._note(answer) else answer

        with self._phase("time"):
            turn, self._is_checked = undisturbed(attempt), False
            is_cheap = self.last_nest is None and self._check_s < _CHEAP_CHECK * (time.monotonic() - begin)
            if turn and (is_cheap or self.checks_every_turn):
                self.check()
        return None if self.failure else turn

    def check(self) -> Failure | None:
        """Catches races, and state that one call leaves for the next."""
        if self.failure or self._is_checked or (not self.is_loaded and self.start()):
            return self.failure
        with self._phase("check"):
            begin = time.monotonic()
            failure = self._ask("check", self._number)
            self._check_s, self._is_checked = time.monotonic() - begin, True
            if (failure := self._reconsider(failure)) and failure.status == "wrong":
                self.failure = failure  # It stands even if the time runs out now.
                self.damage = self._ask("damage", self._number)
            return self._note(failure, " (on a later call)")

    def unload(self) -> None:
        if self.is_loaded:
            with self._phase("check"), suppress(OutOfTime):
                if not self._ask("unload", self._number):
                    self._runner = None
            if self._runner:
                self._runner.close()

    @property
    def _own(self) -> RemoteRunner:
        assert self._runner is not None
        return self._runner

    @contextmanager
    def _phase(self, phase: str) -> Iterator[None]:
        with self._phases(phase):
            try:
                yield
            except BaseException:  # Nobody knows what state its arrays are in.
                if self._runner:
                    self._runner.close()
                raise

    def _ask(self, method: str, *arguments: Any, seconds: float = 0.0) -> Any:
        return self._own.ask(method, *arguments, timeout_s=self.timeout_s, seconds=seconds)

    def _note(self, failure: Failure | None, when: str = "") -> Failure | None:
        if failure:
            self.failure = Failure(failure.status, failure.reason + when)
            self._own.close()
        return self.failure

    def _first_call(self) -> Failure | None:
        self._runner = runner = self.pool.runner(self.case, self.contender)
        self._number, runner.loads = runner.loads, runner.loads + 1
        answer = runner.expect(self.case.expected) or self._ask(
            "first_call", self._number, self.contender, self.timeout_s, self._poison
        )
        if not isinstance(answer, FirstCall):
            return answer
        self.first, self._check_s = answer.turn, answer.check_s
        return self._reconsider(answer.failure)

    def _reconsider(self, failure: Failure | None) -> Failure | None:
        """Rounding may explain a difference, or a NaN that DaCe's `min` and `max` lose."""

        def check(case: Case) -> Failure | None:
            return self._own.expect(case.expected) or self._ask("check", self._number)

        def settle(case: Case, failure: Failure | None) -> Failure | None:
            if not (isinstance(failure, Mismatch) and (case.is_probe or isinstance(failure, Inexact))):
                return failure
            with self._phases("reference"):
                case.loosen()
            return check(case)

        if not isinstance(settled := settle(self.case, failure), Mismatch):
            return settled
        with self._phases("reference"):
            other = self.case.with_numpy_extremes
        if isinstance(other, Failure) and self.case.is_probe:
            return None
        if isinstance(other, Case) and not settle(other, check(other)):
            return self._own.expect(self.case.expected)
        return settled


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
