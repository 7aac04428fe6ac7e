"""One whole search: baselines, rounds of candidates, the finish, and the record."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.plugins import load_plugins
from hotloop.costmodel.predict import SHIPPED, CostModel
from hotloop.dataset.searches import Search
from hotloop.measure.calibration import calibrate
from hotloop.measure.machine import Machine, describe_machine
from hotloop.measure.phases import Phases
from hotloop.measure.server import Server
from hotloop.programs.program import Program
from hotloop.runtime.compiler import vector_bytes
from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baseline_trials import BaselineTrials
from hotloop.search.baselines import header_in_background, prepare
from hotloop.search.beam import Beam
from hotloop.search.budget import Budget, duration
from hotloop.search.checks import Checks
from hotloop.search.database import Database
from hotloop.search.evaluators import Bench
from hotloop.search.finish import Finish, Outcome
from hotloop.search.guided import Guided
from hotloop.search.options import Options
from hotloop.search.outputs import check_writable, foreign_kernel
from hotloop.search.predictor import Predictor
from hotloop.search.random_search import RandomSearch
from hotloop.search.result import TuneResult
from hotloop.search.rounds import Rounds, Strategy
from hotloop.search.slab_bench import on_slab

_WHOLE_S = 0.05
"""A schedule that is faster than this is timed whole."""
_FINAL_CALLS = 30
"""Of the best few, in their checks and races."""


def tune_program(
    load: Callable[[], Program],
    options: Options,
    clock: Budget,
    output: Path | None = None,
    *,
    auto_optimize: bool = True,
) -> TuneResult:
    """Loading is left to this function because it counts towards the budget."""
    if output is not None:
        check_writable(output)
    with Server(options.threads) as server:  # It starts while the program loads.
        result = _tune(load, options, clock, server, auto_optimize)
    if output is not None:
        result.notes.extend(foreign_kernel(output))
        result.save(output)
    return result


def _tune(
    load: Callable[[], Program], options: Options, clock: Budget, server: Server, auto_optimize: bool
) -> TuneResult:
    phases = Phases()
    phases.seconds["start"] = clock.elapsed
    with header_in_background():
        with phases("load"):
            machine = describe_machine(options.threads)
            load_plugins(options.plugins)
            model = CostModel.load(options.model or SHIPPED) if options.mode in ("hybrid", "model") else None
            program = load()
        clock.say(f"loaded {program.name}; building the baselines")
        space = Space(program, opening_seconds=max(30.0, options.budget / 2))
        with phases("baselines"):
            baselines = prepare(
                space,
                auto_optimize=auto_optimize and options.mode != "model",
                auto_seconds=max(10.0, options.budget / 2),
            )
    race_s = min(options.budget / 30, 3.0)
    with phases("load"):
        described = asdict(machine) | asdict(calibrate(options.threads))
    hardware, target = Hardware.of(described), target_on(machine, program.sizes())
    predictor = Predictor(model, target.sizes, hardware) if model else None
    rivals = BaselineTrials(space, baselines.start, [*program.notes, *baselines.notes])
    if model and (unknown := hardware.outside(model.trained_on)):
        rivals.notes.append(
            f"The cost model has not seen {', '.join(unknown)}, so it may rank worse here. "
            "`hotloop run model --config seed=1` fine-tunes a copy for this machine, "
            "which `--model results/model/model.npz` then uses."
        )

    with Checks.open(
        space, baselines.reference, options.threads, options.mode == "random", phases, server
    ) as checks:
        session, bench, races_s = checks.session, None, 0.0
        rivals.notes += checks.notes
        rivals.check_simplify(baselines, checks)
        if predictor and options.mode == "model":
            rivals.predict(predictor)
        else:
            rivals.measure(baselines, bench := Bench(session, clock))
            clock.say(", ".join(f"{name} takes {duration(t.seconds)}" for name, t in rivals.timed.items()))
            races_s = 2 * race_s + 8 * rivals.timed[rivals.baseline or "original"].seconds
        limit = options.max_candidates or math.inf
        # The winner has versions for other sizes and for overlap, and is saved, loaded and validated.
        export_s = 2.0 + 4 * baselines.generate_s
        rounds = Rounds(clock, bench, limit, races_s + export_s + checks.seconds_left, phases)
        planner = Planner(rivals.start, target)
        memory = (
            Database.of(planner, machine) if options.cache and bench and options.mode != "random" else None
        )
        beam = Beam(planner, options, predictor, memory.recall() if memory else ())
        if rounds.spare <= 0:
            rivals.notes.append(
                f"Set-up took {clock.elapsed:.1f} s, and verification is never cut, so the budget of "
                f"{clock.budget:g} s left time for the first schedule only. Give a larger --budget."
            )
        strategy: Strategy = Guided(beam, predictor) if predictor and bench else beam
        strategy = RandomSearch(space, options.seed) if options.mode == "random" else strategy
        run_rounds(rounds, strategy, checks.slab if bench and options.mode != "random" else None, rivals)
        clock.say("verifying the best candidates")
        outcome = Finish(checks, rivals, race_s).choose([t for t in rounds.best if t.binary or not bench])
        text = checks.saved(outcome.winner.text, outcome.loaded_kernel)
        zeros = session.zero_outputs

    if memory and (point := beam.point_of(outcome.winner.trial)):
        memory.keep(point)
    if beam.hinted:
        rivals.notes.append("The search began with choices that won earlier ones; --no-cache prevents that.")
    if zeros:
        rivals.notes.append(f"All of {', '.join(zeros)} is zero on these inputs, so the check says little.")
    rivals.notes += outcome.notes
    result = _result(outcome, text, rivals, rounds, options, machine)
    return replace(result, measurements_json=_measured(rounds, planner, described).to_json())


def target_on(machine: Machine, sizes: Mapping[str, int]) -> Target:
    hardware = Hardware.of(asdict(machine))
    return Target(
        sizes, machine.threads, machine.blas != "none", hardware.l2_bytes, hardware.l3_bytes, vector_bytes()
    )


def _measured(rounds: Rounds, planner: Planner, machine: Mapping[str, Any]) -> Search:
    openings = planner.start.schedule.openings
    seconds = {
        str(Schedule((), trial.schedule.actions)): trial.seconds
        for trial in rounds.trials
        if trial.status == "ok" and trial.times and trial.is_whole and trial.schedule.openings == openings
    }
    return Search(planner.start.tree, planner.target.sizes, machine, seconds)


def run_rounds(rounds: Rounds, strategy: Strategy, slab: Program | None, rivals: BaselineTrials) -> None:
    if slab is None:
        rounds.run(strategy)
        return
    rounds.run(strategy, batches=1)
    count = len(rounds.trials)
    first_s = next((trial.seconds for trial in rounds.best), 0.0)
    rounds.finish_s += _FINAL_CALLS * first_s
    with on_slab(rounds, slab if first_s > _WHOLE_S and rounds.spare > 0 else None) as is_on_slab:
        rounds.run(strategy, wave_s=1.0)
    if is_on_slab and len(rounds.trials) > count:
        sizes = ", ".join(f"{k}={n}" for k, n in slab.symbols.items() if n != rivals.space.program.symbols[k])
        rivals.notes.append(
            f"The search timed its candidates at {sizes}. The last races ran the whole program."
        )


def _result(
    outcome: Outcome, text: str, rivals: BaselineTrials, rounds: Rounds, options: Options, machine: Machine
) -> TuneResult:
    program, winner = rivals.space.program, outcome.winner.trial
    before, after = rivals.original.predicted_s, winner.predicted_s
    phases = {**rounds.phases.seconds, "other": rounds.clock.elapsed - sum(rounds.phases.seconds.values())}
    failed = sum(trial.status not in ("ok", "predicted") for trial in rounds.trials)
    caveats = {
        "There was no BLAS, so matrix products ran as plain loops, in auto_optimize's program too. "
        "Install OpenBLAS before you publish these numbers.": machine.blas == "none",
        f"{machine.threads} threads shared {machine.cores} CPUs, which distorts every time.": (
            machine.threads > machine.cores
        ),
        "The budget was overrun, because building and verifying the result is never cut.": (
            len(rounds.trials) > 1 and rounds.clock.elapsed > 1.2 * rounds.clock.budget
        ),
        f"{failed} of {len(rounds.trials)} candidates failed; result.json says why.": failed,
        "The loop tree cannot express this program, so only `simplify` and its library calls were tried.": (
            rivals.start.tree.is_opaque
        ),
    }
    return TuneResult(
        program=program.name,
        winner="hotloop" if winner.is_ours else "original",
        schedule=str(winner.schedule),
        changes=winner.schedule.changes(),
        median_s=outcome.median_s,
        baseline=rivals.baseline,
        gains=outcome.gains,
        baseline_score_s=min(
            (trial.seconds for trial in rivals.timed.values() if trial.status == "ok"), default=None
        ),
        predicted_speedup=before / after if before and after else None,
        waiting=round(outcome.waiting, 3),
        notes=rivals.notes + [text for text, applies in caveats.items() if applies],
        seconds=round(rounds.clock.elapsed, 2),
        symbols={name: int(value) for name, value in program.symbols.items()},
        options=asdict(options),
        machine=asdict(machine),
        candidates=[trial.record() for trial in rounds.trials],
        sdfg_json=text,
        captured=program.python.captured if program.python else {},
        kernel=outcome.kernel_race,
        kernel_files=outcome.kernel.files if outcome.kernel else {},
        phases={name: round(seconds, 3) for name, seconds in phases.items()},
    )
