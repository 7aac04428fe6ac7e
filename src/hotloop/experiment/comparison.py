"""One kernel as written, after `auto_optimize`, in NumPy, with any peers and tuned, in one race."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from dace import SDFG

from hotloop.experiment.peers import versions
from hotloop.measure.binary import Binary
from hotloop.measure.machine import describe_machine
from hotloop.measure.runner import Contender
from hotloop.measure.schedstat import BUSY
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source
from hotloop.measure.statistics import speedup
from hotloop.programs.program import Program
from hotloop.schedule.space import Space
from hotloop.search.baseline_trials import patience
from hotloop.search.baselines import AUTO_OPTIMIZE_SECONDS, BUILD_SECONDS, built_exactly, prepare
from hotloop.search.forks import build_all, run_tasks
from hotloop.support.results import Failure, Measurement

_NO_NUMPY = Failure("load_error", "the kernel has no NumPy version")


def compare_kernel(
    program: Program, tuned: Path | None, threads: int, seconds: float = 4.0, peers: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each contender. The tuned one is built from its file, as plain DaCe would."""
    baselines = prepare(Space(program, AUTO_OPTIMIZE_SECONDS))
    assert baselines.original is not None and baselines.auto_optimize is not None
    entries: dict[str, Contender | Failure] = {
        "original": baselines.original,
        "auto_optimize": baselines.auto_optimize,
        "numpy": program.numpy or _NO_NUMPY,
        "hotloop": _built(tuned.absolute()) if tuned else Failure("load_error", "there is no tuned program"),
    }
    with Session(program, baselines.reference, threads) as session:
        variants = dict.fromkeys(entries, "")
        limit_s = math.inf
        for name in ("auto_optimize", "original"):
            first = _first_call(session, entries[name], limit_s)
            if first.status == "timeout" and limit_s < math.inf:
                entries[name] = Failure("timeout", f"a call takes more than {limit_s:.0f} s")
                continue
            if first.status != "ok":
                exact = built_exactly(rival) if isinstance(rival := entries[name], Binary) else None
                if exact and (first := _first_call(session, exact, limit_s)).status == "ok":
                    entries[name], variants[name] = exact, "exact arithmetic"
                elif name == "original":
                    entries[name], variants[name] = baselines.reference, "not simplified"
            limit_s = patience(first.median_s, seconds) if first.median_s else math.inf
        contenders = {name: entry for name, entry in entries.items() if not isinstance(entry, Failure)}
        failures = {name: entry for name, entry in entries.items() if isinstance(entry, Failure)}
        ways = {peer: versions(program, peer) for peer in peers}

        def race() -> dict[str, list[float] | Failure]:
            field = contenders | {f"{peer}/{name}": way for peer in peers for name, way in ways[peer].items()}
            return failures | session.race(field, seconds * max(len(field) / len(entries), 1))

        results = race()
        # A parallel loop that calls a threaded BLAS has more threads than CPUs.
        if crowded := {
            f"{name} with serial BLAS": replace(way, serial_blas=True)
            for name, way in ways.get("numba", {}).items()
            if session.waits[f"numba/{name}"] > BUSY
        }:
            ways["numba"] |= crowded
            results = race()
    chosen = {peer: _fastest({name: results[f"{peer}/{name}"] for name in ways[peer]}) for peer in peers}
    results |= {peer: samples for peer, (_, samples) in chosen.items()}
    baseline = "original" if isinstance(results["auto_optimize"], Failure) else "auto_optimize"
    reported = [*contenders, *(f"{peer}/{name}" for peer, (name, _) in chosen.items())]
    waiting = max((session.waits.get(name, 0.0) for name in reported), default=0.0)
    common = {"kernel": program.name, "baseline": baseline, "waiting": waiting}
    common |= asdict(describe_machine(threads))
    variants |= {peer: name for peer, (name, _) in chosen.items()}
    return pd.DataFrame(
        {"contender": name, **_row(results, name, baseline), "variant": variant, **common}
        for name, variant in variants.items()
    )


def _first_call(session: Session, rival: Contender | Failure, limit_s: float) -> Measurement:
    """Checks it, and times it roughly."""
    if not isinstance(rival, Binary):
        return Measurement("build_error")
    return session.measure(rival, cutoff_s=1e-9, timeout_s=limit_s if limit_s < math.inf else 600.0)


def _fastest(results: dict[str, list[float] | Failure]) -> tuple[str, list[float] | Failure]:
    return min(
        results.items(),
        key=lambda item: math.inf if isinstance(item[1], Failure) else median(item[1]),
        default=("", _NO_NUMPY),
    )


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
