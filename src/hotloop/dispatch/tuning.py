"""Searches for the fastest kernel for one call, by measuring in this process."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from hotloop.costmodel.plugins import load_plugins
from hotloop.dispatch.admission import admit
from hotloop.dispatch.building import built
from hotloop.dispatch.checking import KernelFailed
from hotloop.dispatch.compiling import opened
from hotloop.dispatch.dispatcher import Dispatcher, as_python, compiler_lock
from hotloop.dispatch.parts import Part, parts
from hotloop.dispatch.planning import predictor, target_for, unscheduled, with_estimates
from hotloop.dispatch.variant import Loaded, threads
from hotloop.importers.python.function import Imported
from hotloop.measure.race import Entrant, Race, Turn, TurnLength, time_turn
from hotloop.measure.statistics import Speedup, paired_speedup
from hotloop.runtime.launch import fingerprint
from hotloop.schedule.plan import Planner
from hotloop.search.beam import Beam
from hotloop.search.budget import Budget, duration
from hotloop.search.guided import Guided
from hotloop.search.options import Options
from hotloop.search.trial import Trial
from hotloop.support.compiler import Rejected
from hotloop.support.errors import HotloopError

_TURN = TurnLength(0.005, long_call_s=0.02)
_FINALISTS, _FINAL_ROUNDS, _CUTOFF = 3, 7, 1.5
_FINISH = 0.12
"""The share of a budget that is left for the last race and the check."""


@dataclass(frozen=True)
class Tuned:
    """One kernel."""

    line: int
    code: str
    """The fingerprint of the function or the stretch."""
    candidates: int
    seconds: float
    gain: Speedup
    """Over the kernel before the search."""
    over_python: float | None
    schedule: str
    reason: str
    """Why Python runs instead, if it does."""


@dataclass(frozen=True)
class Tuning:
    """It can be called like the function."""

    function: Dispatcher
    kernels: list[Tuned]
    seconds: float

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __str__(self) -> str:
        name = self.function.py_func.__name__
        if not self.kernels:
            return f"`{name}` has nothing to tune, since Python runs it: {'; '.join(self.function.reasons)}."
        lines = []
        for each in self.kernels:
            ratio, low, high = each.gain
            best = f"the best of {each.candidates} candidates" if each.candidates > 1 else "the kernel"
            text = f"`{name}`, line {each.line}: {best} takes "
            text += (
                f"{duration(each.seconds)}, {ratio:.2f} times as fast as before ({low:.2f} to {high:.2f})."
            )
            if each.reason:
                text += f" Python runs instead: {each.reason}."
            elif each.over_python:
                text += f" It is {each.over_python:.3g} times as fast as Python."
            lines.append(text)
        return "\n".join(lines)


class _Kernel(Entrant):
    def __init__(self, part: Part, loaded: Loaded) -> None:
        super().__init__()
        self.part, self.loaded = part, loaded

    def take_turn(self) -> Turn | None:
        try:
            return time_turn(lambda: self.part.example.with_kernel(self.loaded).seconds, _TURN)
        except KernelFailed:
            return None

    @property
    def seconds(self) -> float:
        return median(self.medians) if self.turns else math.inf


def tune(dispatcher: Dispatcher, args: tuple, kwargs: dict[str, Any], options: Options) -> Tuning:
    if options.mode not in ("hybrid", "measure"):
        raise HotloopError(f"A plain function has no mode `{options.mode}`. Choose hybrid or measure.")
    load_plugins(options.plugins)
    clock = Budget(options.budget)
    kernels = [_Kernel(part, part.loaded) for part in parts(dispatcher, args, kwargs) if part.loaded.kernel]
    Race(kernels).run(1)
    waiting = sorted((each for each in kernels if each.turns), key=lambda each: each.seconds)
    found = []
    while waiting:
        share = waiting[0].seconds / sum(each.seconds for each in waiting)
        found.append(_search(waiting.pop(0), options, Budget(max(clock.left, 0) * share)))
    return Tuning(dispatcher, sorted(found, key=lambda each: each.line), clock.elapsed)


def _search(first: _Kernel, options: Options, clock: Budget) -> Tuned:
    part = first.part
    imported = part.imported()
    target = target_for(with_estimates(imported, imported.sizes), options.threads)
    model = predictor(dict(target.sizes), target.threads, options.model) if options.mode == "hybrid" else None
    beam = Beam(Planner(unscheduled(imported), target), options, model)
    strategy = Guided(beam, model) if model else beam
    kernels: dict[Trial, _Kernel] = {}
    leader, leader_s, wave_s = first, first.seconds, 0.0
    while not kernels or clock.left > wave_s + _FINISH * clock.budget + 20 * leader_s:
        if len(kernels) >= (options.max_candidates or math.inf):
            break
        begin = clock.elapsed
        with compiler_lock():
            batch = strategy.propose(2 * options.threads if kernels else 1)
        new = {
            trial: _Kernel(part, each)
            for trial, each in zip(batch, _build(imported, batch), strict=True)
            if each
        }
        if not (new or (kernels and batch)):
            break
        for kernel in new.values() if part.owner.is_part else ():
            kernel.loaded.use_threads_from(first.loaded.variant.least_threaded_work)
        Race([leader, *new.values()]).run(3, is_done=partial(_is_out, leader))
        for trial, kernel in new.items():
            # In terms of the leader's first time, since the machine's speed drifts.
            trial.status, trial.times = "ok" if kernel.turns else "crashed", [kernel.seconds]
            trial.scores = [kernel.seconds / leader.seconds * leader_s]
        kernels |= new
        strategy.learn(batch)
        if new and (best := min(new, key=lambda trial: trial.seconds)).seconds < leader_s:
            leader, leader_s = new[best], best.seconds
        wave_s = clock.elapsed - begin
    finalists = [kernels[trial] for trial in sorted(kernels, key=lambda trial: trial.seconds)[:_FINALISTS]]
    return _finish(first, finalists, len(kernels))


def _is_out(leader: _Kernel, other: Any) -> bool:
    return bool(other.turns and leader.turns) and other.seconds > _CUTOFF * leader.seconds


def _build(imported: Imported, batch: list[Trial]) -> list[Loaded | None]:
    def one(trial: Trial) -> Loaded | None:
        try:
            return opened(built(imported, trial.candidate))
        except Rejected as error:
            trial.note(error.args[0])
            return None

    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(one, batch))


def _finish(first: _Kernel, finalists: list[_Kernel], count: int) -> Tuned:
    """A new race, since the search's own times favour the lucky."""
    part = first.part
    Race([first, *finalists]).run(_FINAL_ROUNDS)
    finished = [each for each in finalists if len(each.turns) == len(first.turns)]
    gains = {each: paired_speedup(first.medians, each.medians) for each in finished}
    winner = first
    for each in sorted(finished, key=lambda each: -gains[each].ratio):
        if gains[each].ratio > 1 or first.loaded.variant.reason:
            with as_python():
                admit(each.loaded, (), part.example, part.size)
            if not each.loaded.variant.reason and each.loaded.variant.limit > 0:
                winner = each
                break
    variant = winner.loaded.variant
    variant.is_tuned = True
    part.owner.adopt(winner.loaded, is_new=True)
    gain = gains.get(winner, Speedup(1.0, 1.0, 1.0))
    return Tuned(
        part.function.__code__.co_firstlineno,
        fingerprint(part.function.__code__),
        count,
        winner.seconds,
        gain,
        variant.speedup,
        variant.schedule,
        variant.reason,
    )
