"""Runs the outermost loops in parallel that have enough work to pay for waking the threads."""

import math

from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.actions.split_reduction import SplitReduction, free_axes
from hotloop.schedule.draft import Draft
from hotloop.tree.nodes import Body, Loop
from hotloop.tree.reductions import reductions
from hotloop.tree.sizes import elements, trips
from hotloop.tree.walk import children

THRESHOLDS = (40_000, math.inf, 8_000, 400_000)
"""Operations, of which SIMD code does about ten in a nanosecond. A parallel region costs a microsecond or two."""


def use_threads(draft: Draft) -> None:
    if draft.target.threads > 1:
        _visit(draft, draft.tree.body, (), draft.pick("least parallel work", THRESHOLDS, 0.95))


def _visit(draft: Draft, body: Body, around: Body, threshold: float) -> None:
    for node in body:
        if draft.cost(node, around) < threshold or (isinstance(node, Loop) and node.parallel):
            continue
        if isinstance(node, Loop) and trips(node, draft.values(around)) > 1:
            before = draft.candidate
            if draft.attempt(Parallelize(node.var)) or _split(draft, node, around):
                if draft.pick(f"parallel {node.var}", (True, False), draft.share(node, around) * 0.3):
                    continue
                draft.candidate = before
        _visit(draft, children(node), (*around, node), threshold)


def _split(draft: Draft, loop: Loop, around: Body) -> bool:
    tree, threads = draft.tree, draft.target.threads
    copied = 0
    for name, reduction in reductions(tree, loop.body).items():
        shape = tuple(tree.arrays[name].shape[axis] for axis in free_axes(tree, loop, reduction))
        copied += elements(shape, draft.values(around))
    worth_it = 0 < copied * threads * 20 < draft.cost(loop, around)
    return worth_it and draft.attempt(SplitReduction(loop.var, threads))
