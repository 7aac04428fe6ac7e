"""How the best speedup grows with search time, for searches of one kernel in several modes.

A search's own times flatter the candidates that it picked, and `model` mode has none. So the schedules that
led at a few moments are built again, and race against the baseline.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from statistics import median
from typing import Any

import pandas as pd

from hotloop.measure.binary import Binary
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source
from hotloop.programs.program import Program
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baselines import AUTO_OPTIMIZE_SECONDS, BUILD_SECONDS, prepare
from hotloop.search.forks import build_all, run_tasks
from hotloop.support.results import Failure

MOMENTS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0)
"""As shares of the budget. The last stands for what the search returned."""
_SECONDS_EACH = 0.4


def leader(result: Mapping[str, Any], moment: float) -> str | None:
    """The schedule that a search held for the best at that moment; None while it was the baseline."""
    if moment == 1:
        return result["schedule"] if result["winner"] != result["baseline"] else None
    known = [each for each in _until(result, moment) if each["score_s"] is not None]
    best = min(known, key=lambda each: each["score_s"], default=None)
    return best["schedule"] if best and best["score_s"] < (result["baseline_score_s"] or math.inf) else None


def _until(result: Mapping[str, Any], moment: float) -> list[dict[str, Any]]:
    end = moment * result["options"]["budget"] if moment < 1 else math.inf
    return [each for each in result["candidates"] if each["elapsed_s"] <= end]


def race_schedules(
    space: Space, texts: Iterable[str | None], threads: int
) -> tuple[dict[str | None, float], float, float]:
    """The seconds of each schedule that builds and is right, of the baseline, and of the original."""
    baselines = prepare(space)
    schedules = [text for text in dict.fromkeys(texts) if text is not None]
    sources = run_tasks([partial(_source, space, text) for text in schedules], BUILD_SECONDS)
    built = build_all([values[0] for values in sources], timeout=BUILD_SECONDS, alone=True)
    binaries = {text: each for text, each in zip(schedules, built, strict=True) if isinstance(each, Binary)}
    with Session(space.program, baselines.reference, threads) as session:

        def first_right(*rivals: Binary | Failure | None) -> Binary:
            return next(
                each for each in rivals if isinstance(each, Binary) and not session.verify(each, (0,))
            )

        original = first_right(baselines.original, baselines.reference)
        baseline = first_right(baselines.auto_optimize, original)
        contenders = {each.key: each for each in (baseline, original, *binaries.values())}
        samples = session.race(contenders, _SECONDS_EACH * len(contenders))
    times = {key: math.nan if isinstance(own, Failure) else median(own) for key, own in samples.items()}
    return (
        {text: times[each.key] for text, each in binaries.items()},
        times[baseline.key],
        times[original.key],
    )


def race_leaders(program: Program, results: Mapping[str, Mapping[str, Any]], threads: int) -> pd.DataFrame:
    """A row for each mode and moment. `results` are the contents of each mode's result.json."""
    leaders = {(mode, moment): leader(results[mode], moment) for mode in results for moment in MOMENTS}
    times, baseline_s, original_s = race_schedules(
        Space(program, AUTO_OPTIMIZE_SECONDS), leaders.values(), threads
    )
    rows = []
    for (mode, moment), text in leaders.items():
        seen = _until(results[mode], moment)
        # A search that timed no baseline has only the original to begin with.
        start_s = baseline_s if results[mode]["baseline"] else original_s
        speedup = baseline_s / (start_s if text is None else times.get(text, math.nan))
        rows.append(
            {
                "mode": mode,
                "seconds": moment * results[mode]["options"]["budget"],
                "candidates": len(seen),
                "built": sum(each["status"] != "predicted" for each in seen),
                "speedup": speedup,
                "counted_speedup": baseline_s / original_s if math.isnan(speedup) else speedup,
            }
        )
    return pd.DataFrame(rows)


def failed_search(budget: float) -> dict[str, Any]:
    """In place of the result.json of a search that failed, which leaves its user with the original."""
    nothing = dict.fromkeys(("winner", "baseline", "baseline_score_s"))
    return nothing | {"options": {"budget": budget}, "candidates": []}


def _source(space: Space, text: str) -> Iterator[Source]:
    yield generate_source(space.replay(Schedule.parse(text)).sdfg(general=False), consume=True)
