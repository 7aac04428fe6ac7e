"""How close synthetic traces are to their source. Each distance is from 0 (equal) to 1."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

from scipy.stats import ks_2samp

from hotloop.trace.et.graph import Trace
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.synth.events import Token, events

Events = list[list[tuple[Token, float]]]


def fidelity(source: list[Trace], made: list[Trace]) -> dict[str, Any]:
    both = events(source), events(made)

    def names(ranks: Events) -> list[str]:
        return [token.name for own in ranks for token, _ in own]

    def picked(ranks: Events, transfers: bool) -> list[tuple[Token, float]]:
        return [each for own in ranks for each in own if bool(each[0].transfer) == transfers]

    def whole_ms(traces: list[Trace]) -> float:
        result = estimate(traces, WhatIf())
        return result["estimated_ms"] * result["steps"]

    transfers = [picked(each, True) for each in both]
    return {
        "distances": {
            "names": _total_variation(*map(names, both)),
            "pairs_of_names": _total_variation(*(pairwise(names(each)) for each in both)),
            "durations": _kolmogorov(*([micros for _, micros in picked(each, False)] for each in both)),
            "transfer_kinds": _total_variation(
                *([token.transfer for token, _ in each] for each in transfers)
            ),
            "transfer_sizes": _kolmogorov(*([float(token.bytes) for token, _ in each] for each in transfers)),
        },
        **{
            side: {
                "ranks": len(traces),
                "events": len(names(own)) / len(traces),
                "compute_ms": sum(micros for _, micros in picked(own, False)) / len(traces) / 1000,
                "transferred_bytes": sum(token.bytes for token, _ in moved) / len(traces),
                "critical_path_ms": whole_ms(traces),
            }
            for side, traces, own, moved in zip(
                ("source", "synthetic"), (source, made), both, transfers, strict=True
            )
        },
    }


def _total_variation(first: Iterable[Hashable], second: Iterable[Hashable]) -> float | None:
    one, other = Counter(first), Counter(second)
    totals = one.total(), other.total()
    if not all(totals):
        return 1.0 if any(totals) else None
    return sum(abs(one[key] / totals[0] - other[key] / totals[1]) for key in one.keys() | other.keys()) / 2


def _kolmogorov(first: list[float], second: list[float]) -> float | None:
    if not (first and second):
        return 1.0 if first or second else None
    return float(ks_2samp(first, second, method="asymp").statistic)
