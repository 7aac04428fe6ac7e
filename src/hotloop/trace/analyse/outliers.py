"""Steps and ranks that take longer than the others, and the part of the program in which they do."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hotloop.trace.analyse.breakdown import step_spans
from hotloop.trace.analyse.run import DEVICE, HOST, NETWORK, Run

_FEWEST_STEPS = 3
_DEVIATIONS, _LEAST_STEP, _LEAST_RANK = 5 * 1.4826, 0.2, 0.1
"""A slow step is five robust deviations and a fifth over the median. A slow rank works a tenth more."""
_CELL = ["rank", "on", "phase"]


class Outlier(NamedTuple):
    step: int | None
    rank: int
    """Of a step, the rank on which the time was lost."""
    ms: float
    usual_ms: float
    phase: str
    part: str
    part_ms: float
    """By how much the part that grew most did."""


def slow_steps(run: Run) -> list[Outlier]:
    """A step counts by its quickest rank, since one that began early only waits."""
    spans = step_spans(run).groupby("step").min().reindex(run.step_numbers).dropna()
    if len(spans) < _FEWEST_STEPS:
        return []
    usual = spans.median()
    limit = usual + max(_DEVIATIONS * (spans - usual).abs().median(), _LEAST_STEP * usual)
    if not (slow := spans[spans > limit].sort_values(ascending=False)).size:
        return []
    parts = _by_step(run, run.all_nodes["own"], ["rank", "phase", "part"])
    excess = parts.sub(parts.median(axis=1), axis=0)
    return [
        Outlier(step, rank, micros / 1000, usual / 1000, phase, part, excess[step].max() / 1000)
        for step, micros in slow.items()
        for rank, phase, part in [excess[step].idxmax()]
    ]


def without_slow_steps(run: Run, durations: np.ndarray, steps: list[int]) -> np.ndarray:
    """In these steps, no phase of any rank takes longer than in the median step."""
    sums = _by_step(run, durations, _CELL)
    factors = sums[steps].rdiv(sums.median(axis=1), axis=0).clip(upper=1).stack()
    return durations * _of_nodes(run, factors)


def slow_ranks(run: Run, durations: np.ndarray) -> list[Outlier]:
    """By the work of their median step, against the median of the other ranks. Waiting is no work."""
    if len(run.traces) < 2:
        return []
    typical = _by_step(run, durations, ["on", "phase", "part", "rank"]).median(axis=1).unstack(fill_value=0.0)
    found: dict[int, Outlier] = {}
    for on in (on for on in (HOST, DEVICE) if on in typical.index):
        parts = typical.loc[on]
        totals = parts.sum()
        for rank, usual in _others(totals.to_frame().T).iloc[0].items():
            if (micros := totals[rank]) > (1 + _LEAST_RANK) * usual:
                excess = parts[rank] - parts.drop(columns=rank).median(axis=1)
                phase, part = excess.idxmax()
                own = Outlier(None, rank, micros / 1000, usual / 1000, phase, part, excess.max() / 1000)
                found[rank] = max(found.get(rank, own), own, key=_excess)
    return sorted(found.values(), key=_excess, reverse=True)


def without_slow_ranks(run: Run, durations: np.ndarray, ranks: list[int]) -> np.ndarray:
    """On these ranks, no phase takes longer than on the others."""
    sums = _by_step(run, durations, ["on", "phase", "rank"]).median(axis=1).unstack(fill_value=0.0)
    sums = sums.drop(index=NETWORK, errors="ignore")
    return durations * _of_nodes(run, (_others(sums)[ranks] / sums[ranks]).clip(upper=1).stack())


def outliers(run: Run) -> pd.DataFrame:
    shown = {trace.rank for trace in run.shown}
    ranks = [each for each in slow_ranks(run, run.all_nodes["own"].to_numpy()) if each.rank in shown]
    return pd.DataFrame([*slow_steps(run), *ranks], columns=list(Outlier._fields)).astype({"step": "Int64"})


def _excess(each: Outlier) -> float:
    return each.ms - each.usual_ms


def _others(table: pd.DataFrame) -> pd.DataFrame:
    """In each column, the median of the other columns."""
    medians = {rank: table.drop(columns=rank).median(axis=1) for rank in table.columns}
    return pd.DataFrame(medians).rename_axis(columns="rank")


def _by_step(run: Run, durations: np.ndarray | pd.Series, keys: list[str]) -> pd.DataFrame:
    """A column for each step. A run that marks none is one."""
    nodes = run.all_nodes[[*keys, "step"]].assign(micros=durations)
    if not run.step_numbers:
        return (nodes.groupby(keys)[["micros"]].sum() / run.steps).rename_axis(columns="step")
    nodes = nodes[nodes["step"].isin(run.step_numbers)]
    return nodes.groupby([*keys, "step"])["micros"].sum().unstack(fill_value=0.0)


def _of_nodes(run: Run, factors: pd.Series) -> np.ndarray:
    keys = pd.MultiIndex.from_frame(run.all_nodes[list(factors.index.names)])
    return factors.reindex(keys).fillna(1.0).to_numpy()
