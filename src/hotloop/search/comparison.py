"""One kernel as written, after `auto_optimize`, in NumPy and tuned, in one race."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from dace import SDFG

from hotloop.measure.machine import describe_machine
from hotloop.measure.results import Failure
from hotloop.measure.runner import Contender
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source
from hotloop.measure.statistics import speedup
from hotloop.programs.program import Program
from hotloop.schedule.space import Space
from hotloop.search.baselines import BUILD_SECONDS, prepare
from hotloop.search.forks import build_all, run_tasks

_AUTO_OPTIMIZE_SECONDS = 300.0


def compare_kernel(program: Program, tuned: Path | None, threads: int, seconds: float = 4.0) -> pd.DataFrame:
    """A row for each contender. The tuned one is built from its file, as plain DaCe would."""
    baselines = prepare(Space(program, _AUTO_OPTIMIZE_SECONDS), returnable=False)
    assert baselines.original is not None and baselines.auto_optimize is not None
    entries: dict[str, Contender | Failure] = {
        "original": baselines.original,
        "auto_optimize": baselines.auto_optimize,
        "numpy": program.numpy or Failure("load_error", "the kernel has no NumPy version"),
        "hotloop": _built(tuned.absolute()) if tuned else Failure("load_error", "there is no tuned program"),
    }
    with Session(program, baselines.reference, threads) as session:
        original = entries["original"]
        if isinstance(original, Failure) or session.verify(original, seeds=(0,)):
            entries["original"] = baselines.reference
        contenders = {name: entry for name, entry in entries.items() if not isinstance(entry, Failure)}
        failures = {name: entry for name, entry in entries.items() if isinstance(entry, Failure)}
        results = failures | session.race(contenders, seconds)
    baseline = "original" if isinstance(results["auto_optimize"], Failure) else "auto_optimize"
    common = {"kernel": program.name, "baseline": baseline, "waiting": session.waiting}
    common |= asdict(describe_machine(threads))
    return pd.DataFrame([{"contender": name, **_row(results, name, baseline), **common} for name in entries])


def _built(path: Path) -> Contender | Failure:
    def source() -> Iterator[Source]:
        yield generate_source(SDFG.from_file(str(path)), consume=True, validate=True)

    return build_all(run_tasks([source], BUILD_SECONDS)[0][:1], timeout=BUILD_SECONDS, alone=True)[0]


def _row(results: dict[str, list[float] | Failure], name: str, baseline: str) -> dict[str, Any]:
    own, base = results[name], results[baseline]
    ratios = dict.fromkeys(("speedup", "speedup_low", "speedup_high"), float("nan"))
    if isinstance(own, Failure):
        return {"status": own.status, "reason": own.reason, "median_ms": float("nan"), **ratios}
    if not isinstance(base, Failure):
        ratios = dict(zip(ratios, (1.0, 1.0, 1.0) if name == baseline else speedup(base, own), strict=True))
    return {"status": "ok", "reason": "", "median_ms": 1e3 * median(own), **ratios}
