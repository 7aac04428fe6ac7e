"""The programs that DaCe makes by itself, as rivals in a race and as results to fall back on."""

from contextlib import suppress
from dataclasses import dataclass, field

from hotloop.errors import HotloopError
from hotloop.measure.binary import Binary
from hotloop.measure.results import Failure
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import AutoOptimize
from hotloop.schedule.space import Candidate, Space
from hotloop.search.baselines import Baselines
from hotloop.search.evaluators import Bench, Predictor
from hotloop.search.trial import Trial


@dataclass
class Rivals:
    space: Space
    start: Candidate
    """Where our own schedules begin."""
    timed: dict[str, Trial] = field(default_factory=dict)
    """Exactly as DaCe makes them, and found right."""
    fallbacks: dict[Trial, str] = field(default_factory=dict)
    """What can be returned in place of a schedule of ours, and the rival that it stands for."""
    notes: list[str] = field(default_factory=list)

    @property
    def baseline(self) -> str | None:
        return next((name for name in ("auto_optimize", "original") if name in self.timed), None)

    def measure(self, baselines: Baselines, bench: Bench) -> None:
        def trial(binary: Binary | Failure | None) -> Trial:
            result = Trial.of(self.start)
            if isinstance(binary, Binary):
                result.binary = binary
                result.note(bench.session.measure(binary, bench.best_s, timeout_s=600.0))
                bench.timed.append(result)
            elif binary:
                result.note(binary)
            return result

        auto, original = trial(baselines.auto_optimize), trial(baselines.original)
        if original.status != "ok":
            self.notes.append(f"DaCe's `simplify` was left out ({original.status}: {original.reason}).")
            self.start = self.space.root
            original = trial(baselines.reference)
        if original.status != "ok":
            raise self.unverifiable(original)
        if auto.status == "ok":
            self.timed["auto_optimize"] = auto
            if returnable := baselines.returnable:
                returnable.status, returnable.times, returnable.scores = "ok", auto.times, auto.scores
                self.fallbacks[returnable] = "auto_optimize"
        elif baselines.auto_optimize is not None:
            self.disown_auto_optimize(auto)
        self.timed["original"], self.fallbacks[original] = original, "original"

    def predict(self, predictor: Predictor) -> None:
        candidates = {"original": self.start}
        with suppress(IllegalError):
            candidates["auto_optimize"] = self.space.opened(*self.start.schedule.openings, AutoOptimize())
        self.fallbacks = dict(zip(predictor.trials(list(candidates.values())), candidates, strict=True))

    def disown_auto_optimize(self, failure: Failure | Trial) -> None:
        self.timed.pop("auto_optimize", None)
        self.notes.append(
            f"auto_optimize failed ({failure.status}: {failure.reason}), so the original is the baseline."
        )

    def unverifiable(self, original: Trial) -> HotloopError:
        return HotloopError(
            f"{self.space.program.name}: the untransformed program differs from itself ({original.reason}). "
            "Make its result depend on its inputs alone, and give valid ones with --inputs."
        )
