"""The few causes that cost a run the most time.

Each is taken out of the graph in turn, and saves what the longest path then loses. Narrow causes go first, so
that a broad one does not claim their time, and the savings add up.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from hotloop.trace.analyse import outliers
from hotloop.trace.analyse.run import DEVICE, HOST, NETWORK, OUTSIDE, WAITING, Run
from hotloop.trace.et.context import DATA, LOADER
from hotloop.trace.simulate.pipeline import Pipeline

_LEAST_SHARE, _MOST = 0.02, 5
_NAMED = 3
_PLACES = {
    DATA: "data loading",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimiser": "the optimiser",
}


class Finding(NamedTuple):
    kind: str
    title: str
    saving_ms: float
    """Per step."""
    saving_percent: float
    condition: str
    """Completes "A step would be that much shorter if"."""
    evidence: str


class _Cause(NamedTuple):
    kind: str
    title: str
    condition: str
    evidence: str
    durations: np.ndarray
    """Of all nodes, without it."""


class _Case(NamedTuple):
    run: Run
    durations: np.ndarray
    """Without the earlier causes."""
    tables: Mapping[str, pd.DataFrame]
    pipeline: Pipeline | None

    def sums(self, chosen: pd.Series, key: str) -> pd.Series:
        """Milliseconds per step and rank, the largest first."""
        sums = pd.Series(self.durations)[chosen].groupby(self.run.all_nodes[key][chosen]).sum()
        return sums.sort_values(ascending=False) / 1000 / self.run.steps / len(self.run.traces)


def findings(run: Run, tables: Mapping[str, pd.DataFrame], pipeline: Pipeline | None) -> pd.DataFrame:
    """The largest saving first. The heaviest operator comes last, since its time is work and no loss."""
    durations, whole = run.all_nodes["own"].to_numpy(), run.schedule.micros
    left, found = whole, list[Finding]()

    def note(kind: str, title: str, condition: str, evidence: str, micros: float) -> bool:
        if is_large := micros > 0 and micros >= _LEAST_SHARE * whole:
            found.append(
                Finding(kind, title, micros / 1000 / run.steps, 100 * micros / whole, condition, evidence)
            )
        return is_large

    for search in _SEARCHES:
        for cause in search(_Case(run, durations, tables, pipeline)):
            if (durations - cause.durations).sum() < _LEAST_SHARE * whole:
                continue
            if note(*cause[:4], left - (after := run.longest_path(cause.durations))):
                durations, left = cause.durations, after
    if pipeline:
        note(*_bubble(pipeline), left * pipeline.balanced_bubble)
    found[:] = sorted(found, key=lambda each: -each.saving_ms)[: _MOST - 1]
    for cause in _heaviest_operator(_Case(run, durations, tables, pipeline)):
        note(*cause[:4], left - run.longest_path(cause.durations))
    return pd.DataFrame(found, columns=list(Finding._fields))


def _ms(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def _listed(words: list[str]) -> str:
    words = words if len(words) <= _NAMED + 1 else [*words[:_NAMED], f"{len(words) - _NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _largest(sums: pd.Series) -> str:
    return _listed(
        [f"{name} ({_ms(ms)})" for name, ms in sums[sums >= 0.05 * sums.max()].head(_NAMED).items()]
    )


def _place(each: outliers.Outlier) -> str:
    phase = _PLACES.get(each.phase)
    part = "time outside operators and labels" if each.part == OUTSIDE else each.part
    return f"The part that grew most is {part}{f', in {phase}' if phase else ''}, by {_ms(each.part_ms)}"


def _slow_steps(case: _Case) -> Iterator[_Cause]:
    if slow := outliers.slow_steps(case.run):
        worst, steps = slow[0], [int(each.step or 0) for each in slow]
        yield _Cause(
            "slow step",
            f"Step {worst.step} is slow"
            if len(slow) == 1
            else f"Steps {_listed(list(map(str, steps)))} are slow",
            f"{'it' if len(slow) == 1 else 'they'} took the usual time, "
            f"averaged over the {case.run.steps} steps",
            f"Step {worst.step} takes {_ms(worst.ms)}, and the median step {_ms(worst.usual_ms)}. "
            f"{_place(worst)} on rank {worst.rank}.",
            outliers.without_slow_steps(case.run, case.durations, steps),
        )


def _loader(case: _Case) -> Iterator[_Cause]:
    nodes = case.run.all_nodes
    if (chosen := (nodes["phase"] == DATA) & (nodes["on"] == HOST)).any():
        ranks = case.sums(chosen, "rank") * len(case.run.traces)
        name, where = (
            case.sums(chosen, "part").index[0],
            f" on rank {ranks.index[0]}" * (len(case.run.traces) > 1),
        )
        is_alone = any("_SingleProcess" in name for name in nodes["name"][chosen].unique())
        yield _Cause(
            "data",
            "The run waits for its DataLoader"
            if name == LOADER
            else f"The run waits for its data, in {name}",
            "each batch were ready in time",
            f"The host spends {_ms(ranks.iloc[0])} per step there{where}."
            + " It loads in the training process itself; num_workers above 0 would load ahead." * is_alone,
            case.durations * ~chosen.to_numpy(),
        )


def _slow_ranks(case: _Case) -> Iterator[_Cause]:
    if not (slow := outliers.slow_ranks(case.run, case.durations)):
        return
    worst, ranks = slow[0], [each.rank for each in slow]
    stage = (
        next((n for n, own in enumerate(case.pipeline.stages) if worst.rank in own), 0)
        if case.pipeline
        else None
    )
    names = f"Rank {worst.rank} is" if len(slow) == 1 else f"Ranks {_listed(list(map(str, ranks)))} are"
    yield _Cause(
        "slow rank" if stage is None else "heavy stage",
        f"{names} slower than the others"
        if stage is None
        else f"Pipeline stage {stage} (rank {worst.rank}) is the heaviest",
        f"{'it' if len(slow) == 1 else 'they'} were as quick as the others",
        f"Rank {worst.rank} works for {_ms(worst.ms)} in its median step, and the others for "
        f"{_ms(worst.usual_ms)}. "
        f"{_place(worst)}.",
        outliers.without_slow_ranks(case.run, case.durations, ranks),
    )


def _communication(case: _Case) -> Iterator[_Cause]:
    if (chosen := case.run.all_nodes["on"] == NETWORK).any():
        best = case.tables["bandwidth"].head(1).to_dict("records")
        rate = "".join(
            f" The longest, {row['kind']} of {row['bytes']:,} bytes, "
            f"reach {row['bus_gb_s']:.3g} GB/s on a link."
            for row in best
        )
        is_part = len(case.run.traces) < case.run.traces[0].world_size
        yield _Cause(
            "communication",
            "Communication is not hidden behind computing",
            "transfers took no time",
            f"Each step has {_largest(case.sums(chosen, 'part'))}.{rate}"
            + " That includes waiting for the ranks whose traces are missing." * is_part,
            case.durations * ~chosen.to_numpy(),
        )


def _host(case: _Case) -> Iterator[_Cause]:
    nodes, has_device = case.run.all_nodes, case.run.has_device
    if not (chosen := (nodes["on"] == HOST) & (has_device | (nodes["operator"] == ""))).any():
        return
    places = f"{_largest(case.sums(chosen, 'part'))}. The profiler's own time is part of it."
    without = case.durations * ~chosen.to_numpy()
    if not has_device:
        title = "Time passes outside operators, in Python and the framework"
        yield _Cause("outside operators", title, "only operators ran", f"Most is in {places}", without)
        return
    share = 1 / case.run.steps / len(case.run.traces)
    count, short = share * nodes["launch"].count(), share * (nodes["duration"] < nodes["launch"]).sum()
    launches = f"It makes {count:,.0f} launches per step, of which {short:,.0f} last longer than their work. "
    evidence = f"{launches if count else ''}Most of its time is in {places}"
    yield _Cause("host", "The device waits for the host", "the host took no time", evidence, without)


def _copies(case: _Case) -> Iterator[_Cause]:
    if (chosen := case.run.all_nodes["role"] == "copy").any():
        sums = case.sums(chosen, "name")
        advice = " Copies of pinned memory are faster, and can overlap." * ("Pageable" in sums.index[0])
        title, evidence = "Copies hold up the device", f"Each step has {_largest(sums)}.{advice}"
        yield _Cause("copies", title, "they took no time", evidence, case.durations * ~chosen.to_numpy())


def _stalls(case: _Case) -> Iterator[_Cause]:
    if (chosen := case.run.all_nodes["on"] == WAITING).any():
        title, evidence = (
            "The device is busy with something that the trace lacks",
            f"Each step has {_largest(case.sums(chosen, 'part'))}.",
        )
        yield _Cause(
            "stall", title, "launched work began at once", evidence, case.durations * ~chosen.to_numpy()
        )


def _bubble(pipeline: Pipeline) -> tuple[str, str, str, str]:
    evidence = (
        f"{len(pipeline.stages)} stages work on {pipeline.microbatches} microbatches per step. "
        "More would shrink it."
    )
    return "bubble", "The pipeline idles while it fills and drains", "all stages always had work", evidence


def _heaviest_operator(case: _Case) -> Iterator[_Cause]:
    nodes = case.run.all_nodes
    if (work := (nodes["on"] == (DEVICE if case.run.has_device else HOST)) & (nodes["operator"] != "")).any():
        sums = case.sums(work, "operator")
        name, roofline = sums.index[0], case.tables["roofline"]
        rate = "".join(
            f" At shapes {row['shapes']} it reaches {row['gflop_s']:,.1f} GFLOP/s and "
            f"{row['gb_s']:,.1f} GB/s."
            for row in roofline[roofline["name"] == name].head(1).to_dict("records")
        )
        evidence = f"It takes {_ms(sums.iloc[0])} of the operators' {_ms(sums.sum())} per step.{rate}"
        halved = case.durations / (1 + (work & (nodes["operator"] == name)).to_numpy())
        yield _Cause(
            "operator", f"{name} is the heaviest operator", "it were twice as fast", evidence, halved
        )


_SEARCHES: tuple[Callable[[_Case], Iterator[_Cause]], ...] = (
    _slow_steps, _loader, _slow_ranks, _communication, _stalls, _copies, _host,
)  # fmt: skip
