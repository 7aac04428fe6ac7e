"""What the cost model adds to a search: the schedules that several ways of searching find, in one race."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.experiment.modes import race_schedules
from hotloop.measure.calibration import calibrate
from hotloop.measure.machine import describe_machine
from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import time_limit
from hotloop.schedule.plan import Planner
from hotloop.schedule.sampling import planner_for
from hotloop.schedule.space import Space
from hotloop.search.baselines import AUTO_OPTIMIZE_SECONDS, BUILD_SECONDS
from hotloop.search.beam import Beam
from hotloop.search.options import Options
from hotloop.search.predictor import Predictor
from hotloop.search.trial import Trial
from hotloop.search.tuner import target_on
from hotloop.support.isolation import run_isolated

_BATCH = 4


def race_searches(
    program: Program,
    results: Mapping[tuple[str, int], Mapping[str, Any]],
    model: CostModel,
    seconds: float,
    threads: int,
) -> pd.DataFrame:
    """A row for each search and seed. `results` are those of the searches that measure, by name and seed.

    The model and the untrained estimate each get `seconds` for every seed. A failure counts as the original.
    """
    space, machine = Space(program, AUTO_OPTIMIZE_SECONDS), describe_machine(threads)
    hardware = Hardware.of(asdict(machine) | asdict(calibrate(threads)))
    planner = Planner(planner_for(space).start, target_on(machine, program.sizes()))
    rows: list[dict[str, Any]] = [
        {"search": name, "seed": seed, "schedule": own.get("schedule"), "seconds": own.get("seconds")}
        | {"candidates": len(own["candidates"])}
        for (name, seed), own in results.items()
    ]
    for seed in sorted({seed for _, seed in results}):
        for name, judge, limit in (
            ("model", model, seconds),
            ("estimate", CostModel.untrained(), seconds),
            ("first", model, 0),
        ):
            # Each in a process of its own, so that none finds what another has planned.
            work = partial(_by_prediction, planner, Predictor(judge, program.sizes(), hardware), limit)
            (outcome,) = run_isolated(work, [seed], 1, BUILD_SECONDS)
            rows.append({"search": name, "seed": seed, "schedule": None, **next(iter(outcome.values), {})})
    times, baseline_s, original_s = race_schedules(space, [row["schedule"] for row in rows], threads)
    table = pd.DataFrame(rows).reindex(columns=["search", "seed", "seconds", "candidates", "ranking_s"])
    own = pd.Series([times.get(row["schedule"], math.nan) for row in rows])
    return table.assign(
        failed=own.isna(),
        median_ms=1e3 * own.fillna(original_s),
        baseline_ms=1e3 * baseline_s,
        threads=threads,
        cpu=machine.cpu,
    )


def _by_prediction(
    planner: Planner, predictor: Predictor, seconds: float, seed: int
) -> Iterator[dict[str, Any]]:
    beam, begin = Beam(planner, Options(mode="model", seed=seed), predictor), time.monotonic()
    trials: list[Trial] = beam.propose(1)
    beam.learn(trials)
    if (left := begin + seconds - time.monotonic()) > 0:
        with suppress(IllegalError), time_limit(left):
            while batch := beam.propose(_BATCH):
                beam.learn(batch)
                trials += batch
    best = min(trials, key=lambda trial: trial.seconds)
    spent = {"seconds": time.monotonic() - begin, "ranking_s": predictor.seconds}
    yield {"schedule": str(best.schedule), "candidates": len(trials), **spent}
