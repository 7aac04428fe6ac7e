"""The programs that DaCe makes by itself, as rivals in a race. Only the original can also be returned."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hotloop.measure.binary import Binary
from hotloop.measure.source import own_source
from hotloop.schedule.space import Candidate, Space
from hotloop.search.baselines import Baselines, built_exactly
from hotloop.search.checks import Checks
from hotloop.search.evaluators import Bench
from hotloop.search.forks import build_all
from hotloop.search.predictor import Predictor
from hotloop.search.trial import Trial
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure

_LONGEST_S = 600.0


def patience(auto_optimize_s: float, least_s: float) -> float:
    """For one call of the original. Once it is far behind `auto_optimize`, its time decides nothing."""
    return min(max(4 * auto_optimize_s, least_s, 5.0), _LONGEST_S)


@dataclass
class BaselineTrials:
    space: Space
    start: Candidate
    """Where our own schedules begin."""
    notes: list[str]
    timed: dict[str, Trial] = field(default_factory=dict)
    """As DaCe makes them, and found right."""
    original: Trial = field(init=False)
    """What is returned in place of a schedule of ours."""

    @property
    def baseline(self) -> str | None:
        return next((name for name in ("auto_optimize", "original") if name in self.timed), None)

    def check_simplify(self, baselines: Baselines, checks: Checks) -> None:
        """Schedules begin with `simplify` only if its program is right."""
        stock = baselines.original
        failure = stock if isinstance(stock, Failure) else None
        for binary in self._builds_of_start(stock) if isinstance(stock, Binary) else ():
            if not (failure := checks.where_cheap(binary)):
                break
        if failure:
            self._leave_simplify_out(failure)

    def _builds_of_start(self, stock: Binary) -> Iterator[Binary]:
        """DaCe's flags alone can make a program wrong. So exact builds follow, the cheapest first."""
        yield stock
        if (own := own_source(self.start.tree)) and isinstance(binary := build_all([own])[0], Binary):
            yield binary
        if exact := built_exactly(stock):
            yield exact

    def _leave_simplify_out(self, failure: Failure | Trial) -> None:
        if self.start is not self.space.root:
            self.notes.append(f"DaCe's `simplify` was left out ({failure.status}: {failure.reason}).")
            self.start = self.space.root

    def measure(self, baselines: Baselines, bench: Bench) -> None:
        def trial(name: str, binary: Binary | Failure | None, limit_s: float = _LONGEST_S) -> Trial:
            result = Trial(self.start)
            if isinstance(binary, Binary):
                measured = bench.session.measure(binary, bench.best_s, timeout_s=limit_s)
                if measured.status == "wrong" and (exact := built_exactly(binary)):
                    binary, measured = exact, bench.session.measure(exact, bench.best_s, timeout_s=limit_s)
                    if measured.status == "ok":
                        self.notes.append(
                            f"{name} is right only with exact arithmetic, so it was timed with that."
                        )
                result.binary = binary
                result.note(measured)
                bench.timed.append(result)
            elif binary:
                result.note(binary)
            return result

        auto = trial("auto_optimize's program", baselines.auto_optimize)
        limit_s = patience(auto.seconds, bench.clock.budget / 10)
        original = trial("The original", baselines.original, limit_s)
        if original.status == "timeout" and auto.status == "ok":
            self.notes.append(f"The original takes more than {limit_s:.0f} s, so it was not timed.")
            self.timed["auto_optimize"], self.original = auto, original
            return
        if original.status != "ok":
            self._leave_simplify_out(original)
            original = trial("The original", baselines.reference)
        if original.status != "ok":
            raise self.unverifiable(original)
        if auto.status == "ok":
            self.timed["auto_optimize"] = auto
        elif baselines.auto_optimize is not None:
            self.disown_auto_optimize(auto)
        self.timed["original"] = self.original = original

    def predict(self, predictor: Predictor) -> None:
        (self.original,) = predictor.trials([self.start])

    def disown_auto_optimize(self, failure: Failure | Trial) -> None:
        self.timed.pop("auto_optimize", None)
        self.notes.append(
            f"auto_optimize failed ({failure.status}: {failure.reason}), so the original is the baseline."
        )

    def unverifiable(self, original: Trial) -> HotloopError:
        if original.status == "unverifiable":
            return HotloopError(
                f"{self.space.program.name}: {original.reason}. Give realistic arrays with --inputs FILE.npz."
            )
        return HotloopError(
            f"{self.space.program.name}: the untransformed program differs from itself ({original.reason}). "
            "Make its result depend on its inputs alone, and give valid ones with --inputs."
        )
