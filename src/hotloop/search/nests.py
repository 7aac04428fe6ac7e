"""Times only the loop nests in which a candidate differs from the leader.

That takes less time, and the noise of the other nests cannot hide a small gain.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq

from hotloop.measure.binary import Binary
from hotloop.measure.group import NestMeasurement
from hotloop.measure.session import Session
from hotloop.support.results import Measurement


def against_leader(
    session: Session, leader: Binary, others: Sequence[Binary], cutoff_s: float, deadline: float
) -> list[Measurement]:
    """As `Session.measure_together`. The nests that were not timed count as they did for the leader."""
    own, *nests = (each.source.c.nests if each.source.c else () for each in (leader, *others))
    if len(own) < 2 or not all(nests):
        return session.measure_together([leader, *others], cutoff_s, deadline=deadline)
    shared = [(0, 0), *(shared_ends(own, each) for each in nests)]
    last = [len(each) - after - 1 for each, (_, after) in zip([own, *nests], shared, strict=True)]
    results = session.measure_nests([leader, *others], last, cutoff_s, deadline=deadline)
    return [whole(result, *ends) for result, ends in zip(results, shared, strict=False)]


def shared_ends(leader: Sequence[str], candidate: Sequence[str]) -> tuple[int, int]:
    """How many nests at the start and at the end need no timing.

    The one after a change does need it, as it finds other data in the caches.
    """
    before = min(_common(leader, candidate), len(leader) - 1, len(candidate) - 1)
    after = _common(leader[:before:-1], candidate[:before:-1])
    return before, max(after - 1, 0)


def _common(one: Sequence[str], other: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(eq, one, other))))


def whole(result: NestMeasurement, before: int, after: int) -> Measurement:
    if not result.nests:
        return result
    if not (anchor := result.anchor_nests):
        return replace(result, status="timeout", reason="the leader failed beside it", median_s=None)
    seconds = sum(anchor[:before]) + sum(result.nests[before:]) + sum(anchor[len(anchor) - after :])
    return replace(result, median_s=seconds, anchor_s=sum(anchor))
