"""One whole search: baselines, rounds of candidates, the finish, and the evidence."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from statistics import median

from hotloop.errors import HotloopError
from hotloop.measure.binary import Binary
from hotloop.measure.machine import Machine, describe_machine
from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.measure.statistics import speedup
from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.draft import Target
from hotloop.schedule.openings import AutoOptimize
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Space
from hotloop.search.baselines import Baselines, prepare
from hotloop.search.beam import Beam
from hotloop.search.chance import Chance
from hotloop.search.clock import Clock, duration
from hotloop.search.evaluators import Bench, Predictor
from hotloop.search.finish import Finalist, by_race, export, verify
from hotloop.search.memory import Memory
from hotloop.search.options import Options
from hotloop.search.result import Gain, TuneResult, check_writable
from hotloop.search.rounds import Rounds
from hotloop.search.trial import Trial

_CLOSE = 1.2
"""Trials within this factor of the best may yet turn out to be the fastest."""


def tune_program(
    load: Callable[[], Program], options: Options, clock: Clock, output: Path | None = None
) -> TuneResult:
    """Loading is left to this function because it counts towards the budget."""
    if output is not None:
        check_writable(output)
    machine = describe_machine(options.threads)
    model = None
    if options.mode == "model" or (options.mode == "hybrid" and options.model):
        from hotloop.model.predict import CostModel  # Loads torch.

        model = CostModel.load(options.model) if options.model else CostModel.untrained()
    program = load()
    clock.say(f"loaded {program.name}; building the baselines")
    space = Space(program, opening_seconds=max(30.0, options.budget / 2))
    begin = time.monotonic()
    baselines = prepare(space, rivals=options.mode != "model")
    prepare_s = time.monotonic() - begin
    scalars = {name: int(value) for name, value in program.inputs(0).items() if isinstance(value, Integral)}
    target = Target({**scalars, **program.symbols}, options.threads, machine.blas != "none")
    predictor = Predictor(model, target.sizes, options.threads) if model else None
    with Session(program, baselines.reference, options.threads) as session:
        result = _Tuning(space, baselines, session, options, clock, predictor).run(target, machine, prepare_s)
    if output is not None:
        result.save(output)
    return result


class _Tuning:
    def __init__(
        self,
        space: Space,
        baselines: Baselines,
        session: Session,
        options: Options,
        clock: Clock,
        predictor: Predictor | None,
    ) -> None:
        self.space, self.baselines, self.session = space, baselines, session
        self.options, self.clock, self.predictor = options, clock, predictor
        self.notes = [*space.program.notes, *baselines.notes]
        self.start = baselines.start
        self.bench = Bench(session, clock) if options.mode != "model" else None
        self.rivals: dict[str, Trial] = {}
        """As DaCe makes them, timed and found right."""
        self.fallbacks: dict[Trial, str] = {}
        """What can be returned in place of a schedule of ours."""

    def run(self, target: Target, machine: Machine, prepare_s: float) -> TuneResult:
        options, clock = self.options, self.clock
        if self.bench:
            self._time_rivals(self.bench)
        else:
            self._predict_rivals()
        slowest = self.rivals[self.baseline].seconds if self.baseline else 0.0
        rounds = Rounds(
            clock,
            self.bench,
            options.max_candidates or math.inf,
            race_s=2 * self.race_s + 8 * slowest if self.bench else 0.0,
            export_s=prepare_s / 3,
            verify_s=3 * self.session.reference_s,
        )
        beam, memory = None, None
        if rounds.spare <= 0:
            self.notes.append(
                f"Set-up took {clock.elapsed:.1f} s, and verification is never cut, so the budget of "
                f"{clock.budget:g} s left no time to search. Give a larger --budget."
            )
        elif options.mode == "random":
            rounds.run(Chance(self.space, options.seed))
        else:
            planner = Planner(self.start, target)
            memory = Memory.of(planner, machine) if options.cache and self.bench else None
            rounds.run(beam := Beam(planner, options, self.predictor, memory.recall() if memory else ()))
            if beam.hinted:
                self.notes.append(
                    "The search began with choices that won earlier ones; --no-cache prevents that."
                )
        clock.say("verifying the best candidates")
        winner, median_s, gains = self._finish(rounds)
        if beam and memory and (point := beam.point_of(winner.trial)):
            memory.keep(point)
        original = next(trial for trial, name in self.fallbacks.items() if name == "original")
        predictions = original.predicted_s, winner.trial.predicted_s
        return TuneResult(
            program=self.space.program.name,
            winner=self.fallbacks.get(winner.trial, "hotloop"),
            schedule=str(winner.trial.schedule),
            changes=winner.trial.schedule.changes(),
            median_s=median_s,
            baseline=self.baseline,
            gains=gains,
            predicted_speedup=predictions[0] / predictions[1] if predictions[0] and predictions[1] else None,
            notes=self.notes + self._caveats(machine, rounds),
            seconds=round(clock.elapsed, 2),
            symbols={name: int(value) for name, value in self.space.program.symbols.items()},
            options=asdict(options),
            machine=asdict(machine),
            candidates=[trial.record() for trial in rounds.trials],
            sdfg_json=winner.text,
        )

    @property
    def baseline(self) -> str | None:
        return next((name for name in ("auto_optimize", "original") if name in self.rivals), None)

    @property
    def race_s(self) -> float:
        return min(self.clock.budget / 30, 3.0)

    def _time_rivals(self, bench: Bench) -> None:
        def timed(binary: Binary | Failure | None) -> Trial:
            trial = Trial.of(self.start)
            if isinstance(binary, Binary):
                trial.binary = binary
                trial.note(self.session.measure(binary, bench.best_s, timeout_s=600.0))
                bench.best_s = min(bench.best_s, trial.seconds)
            elif binary:
                trial.note(binary)
            return trial

        auto, original = timed(self.baselines.auto_optimize), timed(self.baselines.original)
        if original.status != "ok":
            self.notes.append(f"DaCe's `simplify` was left out ({original.status}: {original.reason}).")
            self.start = self.space.root
            original = timed(self.baselines.reference)
        if auto.status == "ok":
            self.rivals["auto_optimize"] = auto
            if returnable := self.baselines.returnable:
                returnable.status, returnable.times = "ok", auto.times
                self.fallbacks[returnable] = "auto_optimize"
        else:
            self._disown_auto_optimize(Failure(auto.status, auto.reason))  # type: ignore[arg-type]
        if original.status != "ok":
            raise self._unverifiable(original)
        self.rivals["original"], self.fallbacks[original] = original, "original"
        times = (f"{name} takes {duration(trial.seconds)}" for name, trial in self.rivals.items())
        self.clock.say(", ".join(times))

    def _disown_auto_optimize(self, failure: Failure) -> None:
        self.rivals.pop("auto_optimize", None)
        self.notes.append(
            f"auto_optimize failed ({failure.status}: {failure.reason}), so the original is the baseline."
        )

    def _predict_rivals(self) -> None:
        assert self.predictor is not None
        candidates = {"original": self.start}
        with suppress(IllegalError):
            candidates["auto_optimize"] = self.space.opened(*self.start.schedule.openings, AutoOptimize())
        self.fallbacks = dict(zip(self.predictor.trials(list(candidates.values())), candidates, strict=True))

    def _finish(self, rounds: Rounds) -> tuple[Finalist, float | None, dict[str, Gain]]:
        """The fastest program that passes every check. The one that the user gave is the last resort."""
        given = Trial.of(self.space.root)
        self.fallbacks[given] = "original"
        for trials in [*self._heats(rounds), [given]]:
            for finalist in by_race(self.session, export(trials), self.race_s):
                outcome = verify(self.session, finalist) or self._evidence(finalist)
                if not isinstance(outcome, Failure):
                    finalist.trial.status = "ok"
                    return finalist, *outcome
                finalist.trial.note(outcome)
        raise self._unverifiable(given)

    def _heats(self, rounds: Rounds) -> Iterator[list[Trial]]:
        """The trials in groups, best first. A later group is needed only if all before it fail."""
        waiting = [trial for trial in (*self.fallbacks, *rounds.best) if trial.seconds < math.inf]
        waiting.sort(key=lambda trial: trial.seconds)
        while waiting:
            close = [trial for trial in waiting if trial.seconds <= _CLOSE * waiting[0].seconds]
            # Our best always takes part: the time of auto_optimize's program is that of the stock one so far.
            ours = [trial for trial in waiting if trial not in self.fallbacks][:1]
            theirs = [trial for trial in close if trial in self.fallbacks][:1]
            heat = (
                list(dict.fromkeys(ours + theirs + close))[: rounds.finalists] if self.bench else waiting[:1]
            )
            yield heat
            waiting = [trial for trial in waiting if trial not in heat]

    def _unverifiable(self, trial: Trial) -> HotloopError:
        return HotloopError(
            f"{self.space.program.name}: the untransformed program does not match itself ({trial.reason}). "
            "Make its result depend on its inputs alone, and give valid ones with --inputs."
        )

    def _evidence(self, winner: Finalist) -> tuple[float | None, dict[str, Gain]] | Failure:
        """A new race, so that having picked the luckiest sample does not count as a gain."""
        if self.baseline is None:
            return None, {}
        cheap = max(2 * self.rivals[self.baseline].seconds, self.race_s / 20)
        rivals = {name: t.binary for name, t in self.rivals.items() if t.binary and t.seconds <= cheap}
        others = {name: binary for name, binary in rivals.items() if binary.key != winner.binary.key}
        samples = self.session.race({"winner": winner.binary, **others}, self.race_s)
        if isinstance(ours := samples["winner"], Failure):
            return ours
        if isinstance(failure := samples.get("auto_optimize"), Failure):
            self._disown_auto_optimize(failure)
            return self._evidence(winner)
        gains = {name: Gain(median(ours), 1.0, 1.0, 1.0) for name in rivals if name not in others}
        for name in others:
            if not isinstance(theirs := samples[name], Failure):
                gains[name] = Gain(median(theirs), *speedup(theirs, ours))
        return median(ours), gains

    def _caveats(self, machine: Machine, rounds: Rounds) -> list[str]:
        failed = sum(trial.status not in ("ok", "predicted") for trial in rounds.trials)
        zeros = ", ".join(self.session.zero_outputs)
        caveats = {
            "There was no BLAS, so matrix products ran as plain loops, in auto_optimize's program too. "
            "Install OpenBLAS before you publish these numbers.": machine.blas == "none",
            f"{machine.threads} threads shared {machine.cores} CPUs, which distorts every time.": (
                machine.threads > machine.cores
            ),
            f"All of {zeros} is zero on these inputs, so the check says little about it.": zeros,
            f"{failed} of {len(rounds.trials)} candidates failed; result.json says why.": failed,
            "No --model was given, so candidates were ranked by the untrained estimate.": (
                self.options.mode == "model" and not self.options.model
            ),
            "The loop tree cannot express this program, so only DaCe's own passes were tried.": (
                self.start.tree.is_opaque
            ),
        }
        return [text for text, applies in caveats.items() if applies]
