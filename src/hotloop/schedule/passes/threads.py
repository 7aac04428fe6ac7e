"""Runs the outermost loops in parallel that have enough work to pay for waking the threads."""

import math

from hotloop.schedule.actions.balance import Balance
from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.actions.split_reduction import SplitReduction, free_axes
from hotloop.schedule.actions.strips import Strips
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import evaluate, sub
from hotloop.tree.nodes import Body, Loop, While
from hotloop.tree.reductions import reductions
from hotloop.tree.sizes import elements, trips
from hotloop.tree.walk import children, loops, walk

THRESHOLDS = (40_000, math.inf, 8_000, 400_000)
"""Operations, about ten a nanosecond in SIMD code. A parallel region costs a microsecond or two."""
_WIDEST_STRIP = 2048
_CHUNKS_PER_THREAD = 16


def use_threads(draft: Draft) -> None:
    if draft.target.threads > 1:
        _visit(draft, draft.tree.body, (), draft.pick("least parallel work", THRESHOLDS, 0.8))


def _visit(draft: Draft, body: Body, around: Body, threshold: float) -> None:
    for node in body:
        if draft.cost(node, around) < threshold or (isinstance(node, Loop) and node.parallel):
            continue
        if not (
            isinstance(node, Loop)
            and trips(node, draft.values(around)) > 1
            and _share_out(draft, node, around)
        ):
            _visit(draft, children(node), (*around, node), threshold)


def _share_out(draft: Draft, loop: Loop, around: Body) -> bool:
    before, share, cursor = draft.candidate, draft.share(loop, around), find_loop(draft.tree, loop.var)
    if draft.attempt(Parallelize(loop.var)):
        count, threads = trips(loop, draft.values(around)), draft.target.threads
        # A few iterations leave threads idle, where a loop inside has many.
        idle = count % threads and count < 3 * threads and draft.cost(loop, around) > 100 * THRESHOLDS[0]
        usual = not (idle and loops(loop.body))
        if draft.pick("parallel", (usual, not usual), share * 0.25, cursor):
            return True
        draft.candidate = before
        return False
    outcomes = {}
    for name, way in {"split": _split, "strips": _strips}.items():
        if (promise := way(draft, loop, around)) > 0:
            outcomes[name] = promise, draft.candidate
        draft.candidate = before
    if outcomes:
        outcomes["inside"] = 0.5, before
        ranked = sorted(outcomes, key=lambda name: -outcomes[name][0])
        draft.candidate = outcomes[draft.pick("threads", ranked, share * 0.6, cursor)][1]
    return draft.candidate is not before


def _split(draft: Draft, loop: Loop, around: Body) -> float:
    """Applies the way if it can, and says how promising it is; 0.5 is as good as looking inside the loop."""
    tree, threads, values = draft.tree, draft.target.threads, draft.values(around)
    copied = sum(
        elements(tuple(tree.arrays[name].shape[axis] for axis in free_axes(tree, loop, reduction)), values)
        for name, reduction in reductions(tree, loop.body).items()
    )
    ratio = draft.cost(loop, around) / max(copied * threads, 1)
    if not copied or ratio < 20 or not draft.attempt(SplitReduction(loop.var, threads)):
        return 0
    return 0.4 if ratio < 60 or trips(loop, values) < 2 * threads else 1.0 if copied <= 8192 else 0.6


def _strips(draft: Draft, loop: Loop, around: Body) -> float:
    inner = [(node, inside) for node, inside in walk(loop.body, (*around, loop)) if isinstance(node, Loop)]
    threads = draft.target.threads
    # The loops that do most of the work, and of those the outermost.
    inner.sort(key=lambda found: -round(draft.share(*found) / (draft.share(loop, around) or 1), 1))
    for node, inside in inner[:3]:
        count, width = trips(node, draft.values(inside)), 1
        if is_innermost(node):
            strips = threads * math.ceil(count / threads / _WIDEST_STRIP)
            width = 16 * math.ceil(count / strips / 16)
        if count < threads * (16 if width > 1 else 2) or not draft.attempt(Strips(loop.var, node.var, width)):
            continue
        strip = find_loop(draft.tree, loop.var).around[-1]
        return 0.8 if isinstance(strip, Loop) and draft.attempt(Parallelize(strip.var)) else 0
    return 0


def balance_threads(draft: Draft) -> None:
    for loop, around in list(walk(draft.tree.body)):
        if not (isinstance(loop, Loop) and loop.parallel):
            continue
        count, threads = trips(loop, draft.values(around)), draft.target.threads
        chunk = max(count // (threads * _CHUNKS_PER_THREAD), 1)
        # Taking a chunk costs as much as a thousand operations.
        large = draft.cost(loop, around) > 5000 * count / chunk
        if count > 2 * threads and large:
            usual = _is_uneven(draft, loop, around)
            cursor = find_loop(draft.tree, loop.var)
            if draft.pick("balance", (usual, not usual), draft.share(loop, around) * 0.3, cursor):
                draft.attempt(Balance(loop.var, chunk))


def _is_uneven(draft: Draft, loop: Loop, around: Body) -> bool:
    values = draft.values(around)
    first, last = evaluate(loop.start, values), evaluate(sub(loop.stop, loop.step), values)
    if first is None or last is None or any(isinstance(node, While) for node, _ in walk(loop.body)):
        return True
    costs = [draft.cost_at(loop.body, values | {loop.var: end}) for end in (first, last)]
    return max(costs) > 1.5 * min(costs)
