"""What the cost model adds to a search: the schedules that several ways of searching find, in one race.

Only the search is on the clock. Loading, the baselines and the last checks cost the same in every mode.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.experiment.cold import cold_cache
from hotloop.experiment.modes import race_schedules
from hotloop.measure.calibration import calibrate
from hotloop.measure.machine import describe_machine
from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import time_limit
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Space
from hotloop.search.baseline_trials import BaselineTrials
from hotloop.search.baselines import AUTO_OPTIMIZE_SECONDS, BUILD_SECONDS, Baselines, prepare
from hotloop.search.beam import Beam
from hotloop.search.budget import Budget
from hotloop.search.checks import Checks
from hotloop.search.evaluators import Bench
from hotloop.search.guided import Guided
from hotloop.search.options import Options
from hotloop.search.predictor import Predictor
from hotloop.search.rounds import Rounds, Strategy
from hotloop.search.trial import Trial
from hotloop.search.tuner import run_rounds, target_on
from hotloop.support.isolation import run_isolated

_BATCH = 4
_COLUMNS = ["search", "budget", "seed", "seconds", "candidates", "ranking_s"]
Row = dict[str, Any]


def race_searches(
    program: Program, model: CostModel, seconds: Mapping[str, Sequence[float]], seeds: int, threads: int
) -> pd.DataFrame:
    """A row for each search, budget and seed. A failure counts as the original.

    `seconds` has the budgets of `measure`, `hybrid` and `model`. The untrained estimate gets the model's.
    """
    space, machine = Space(program, AUTO_OPTIMIZE_SECONDS), describe_machine(threads)
    hardware = Hardware.of(asdict(machine) | asdict(calibrate(threads)))
    baselines = prepare(space)
    rivals = BaselineTrials(space, baselines.start, [])
    with Checks.open(space, baselines.reference, threads) as checks:
        rivals.check_simplify(baselines, checks)
    planner = Planner(rivals.start, target_on(machine, program.sizes()))
    trained, untrained = (
        Predictor(each, program.sizes(), hardware) for each in (model, CostModel.untrained())
    )
    longest = max(*seconds["measure"], *seconds["hybrid"])
    measuring = partial(_by_measuring, planner, rivals, baselines, threads, longest)
    searches = {
        "measure": (partial(measuring, None), seconds["measure"]),
        "hybrid": (partial(measuring, trained), seconds["hybrid"]),
        "model": (partial(_by_prediction, planner, trained), seconds["model"]),
        "estimate": (partial(_by_prediction, planner, untrained), seconds["model"]),
        "first": (partial(_by_prediction, planner, trained), [0]),
    }
    rows: list[Row] = []
    for seed in range(seeds):
        for name, (search, budgets) in searches.items():
            # Each in a process of its own, so that none finds what another has planned.
            (outcome,) = run_isolated(partial(search, budgets), [seed], 1, max(budgets) + BUILD_SECONDS)
            for budget in budgets:
                found: Row = min(outcome.values, key=lambda row: abs(row["seconds"] - budget), default={})
                rows.append({"search": name, "budget": budget, "seed": seed, "schedule": None, **found})
    times, baseline_s, original_s = race_schedules(space, [row["schedule"] for row in rows], threads)
    own = pd.Series([times.get(row["schedule"], math.nan) for row in rows])
    return pd.DataFrame(rows, columns=_COLUMNS).assign(
        failed=own.isna(),
        median_ms=1e3 * own.fillna(original_s),
        baseline_ms=1e3 * baseline_s,
        threads=threads,
        cpu=machine.cpu,
    )


@dataclass
class _Recorded:
    """A strategy that ends after `seconds`, and the search's leader after each batch."""

    strategy: Strategy
    rounds: Rounds
    seconds: float
    leaders: list[Row] = field(default_factory=list)

    def propose(self, count: int) -> list[Trial]:
        return self.strategy.propose(count) if self.rounds.clock.elapsed < self.seconds else []

    def learn(self, judged: list[Trial]) -> None:
        self.strategy.learn(judged)
        if best := self.rounds.best:
            self.leaders.append(_row(best[0], self.rounds.trials, self.rounds.clock.elapsed))


def _row(best: Trial, trials: Sequence[Trial], seconds: float) -> Row:
    return {"schedule": str(best.schedule), "candidates": len(trials), "seconds": seconds}


def _by_measuring(
    planner: Planner,
    rivals: BaselineTrials,
    baselines: Baselines,
    threads: int,
    longest: float,
    predictor: Predictor | None,
    budgets: Sequence[float],
    seed: int,
) -> Iterator[Row]:
    """A batch's size follows from the time that is left, so every search is told that it has `longest`."""
    with Checks.open(rivals.space, baselines.reference, threads) as checks:
        rivals.measure(baselines, bench := Bench(checks.session, Budget(longest)))
        slab = checks.slab
        with cold_cache():
            bench.clock = Budget(longest)
            beam = Beam(planner, Options(seed=seed), predictor)
            rounds = Rounds(bench.clock, bench, math.inf, 0.0)
            strategy = _Recorded(Guided(beam, predictor) if predictor else beam, rounds, max(budgets))
            run_rounds(rounds, strategy, slab, rivals)
    yield from strategy.leaders


def _by_prediction(
    planner: Planner, predictor: Predictor, budgets: Sequence[float], seed: int
) -> Iterator[Row]:
    beam, begin = Beam(planner, Options(mode="model", seed=seed), predictor), time.monotonic()
    trials: list[Trial] = []
    rows: list[Row] = []

    def judge(count: int) -> bool:
        beam.learn(batch := beam.propose(count))
        trials.extend(batch)
        best = min(trials, key=lambda trial: trial.seconds)
        rows.append(_row(best, trials, time.monotonic() - begin) | {"ranking_s": predictor.seconds})
        return bool(batch)

    judge(1)
    if (left := begin + max(budgets) - time.monotonic()) > 0:
        with suppress(IllegalError), time_limit(left):
            while judge(_BATCH):
                pass
    yield from rows
