"""Replaying all ranks, and comparing with what was recorded."""

from collections import Counter, defaultdict
from statistics import median
from typing import Any

from hotloop.support.formats import Format
from hotloop.trace.et.graph import COMMUNICATION, Trace
from hotloop.trace.ranks import default_threads, run_ranks
from hotloop.trace.replay.plan import Plan, Played, make_plans

FORMAT = Format("a replay's result", "Replay the trace again.")


def replay(
    traces: list[Trace],
    *,
    step: int | None = None,
    ids: tuple[int, int] | None = None,
    repeats: int = 5,
    threads: int | None = None,
    timeout: float = 600.0,
) -> dict[str, Any]:
    """Times are in milliseconds, for the whole chosen part, as the mean of the ranks."""
    plans = make_plans(traces, step, ids, repeats)
    recorded = traces[0].metadata.get("intra_op_threads")
    threads = threads or min(
        recorded if isinstance(recorded, int) and recorded > 0 else 2**16, default_threads(len(traces))
    )
    results = run_ranks(_play, plans, threads, timeout, traces[0].origin)
    unit = 1000 * len(traces)
    done: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    left: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    counts: Counter[str] = Counter()
    totals, operator_ms = [0.0] * repeats, 0.0
    for plan, played in zip(plans, results, strict=True):
        for item in plan.items:
            node, reason = item.node, played.skipped.get(item.node.id)
            kind = "transfers" if node.type in COMMUNICATION else "operators"
            counts.update([kind] if reason else [kind, f"{kind}_replayed"])
            operator_ms += item.recorded / unit * (kind == "operators")
            if reason or kind == "operators":
                own = (
                    left[node.transfer if kind == "transfers" else node.name, reason]
                    if reason
                    else done[node.name]
                )
                own["calls"] += 1
                own["recorded_ms"] += item.recorded / unit
            if not reason and kind == "operators":
                times = [each[node.id] / unit for each in played.operators]
                done[node.name]["replayed_ms"] += median(times)
                totals = [total + each for total, each in zip(totals, times, strict=True)]
    covered = sum(own["recorded_ms"] for own in done.values())
    rows: list[dict[str, Any]] = [{"name": name, **own} for name, own in done.items()]
    skipped: list[dict[str, Any]] = [
        {"name": name, "reason": why, **own} for (name, why), own in left.items()
    ]
    return {
        "version": FORMAT.version,
        "ranks": len(traces),
        "threads": threads,
        "repeats": repeats,
        **{
            key: counts[key] for key in ("operators", "operators_replayed", "transfers", "transfers_replayed")
        },
        "coverage": min(covered / operator_ms, 1.0) if operator_ms else None,
        "recorded_ms": covered,
        "replayed_ms": median(totals),
        "replayed_range_ms": [min(totals), max(totals)],
        "wall_ms": max(median(played.wholes) for played in results) / 1000,
        "recorded_on_device": any(node.attrs.get("role") == "kernel" for node in traces[0].nodes),
        "by_operator": sorted(rows, key=lambda row: -row["recorded_ms"]),
        "skipped": sorted(skipped, key=lambda row: -row["recorded_ms"]),
    }


def _play(plan: Plan) -> Played:
    from hotloop.trace.replay.player import play  # Only the ranks load torch.

    return play(plan)
