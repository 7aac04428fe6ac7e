"""The race behind a reported speedup. It has three heats, and quick starters get a new worker for each."""

import time
from collections.abc import Callable, Sequence
from itertools import accumulate

from hotloop.measure.contestant import Contestant
from hotloop.measure.race import Race
from hotloop.support.results import Failure

HEATS = 3
"""Where memory and threads happen to lie differs between processes."""


def run_heats(
    contestants: Sequence[Contestant],
    start: Callable[[Contestant], Failure | None],
    seconds: float,
    min_rounds: int,
) -> None:
    """Leaves each contestant with its turns or its failure. `start` loads and checks one."""
    begin, race = time.monotonic(), Race(contestants)
    pools = {each.pool: [other for other in contestants if other.pool is each.pool] for each in contestants}

    def check_if_shared(contestant: Contestant) -> None:
        if len(pools[contestant.pool]) > 1 and len(contestant.turns) >= min_rounds:
            contestant.check()

    for later in reversed(range(HEATS)):
        starts: dict[Contestant, float] = {}
        for each in contestants:
            if not (each.failure or each.is_loaded):
                starting = time.monotonic()
                each.failure = start(each)
                starts[each] = time.monotonic() - starting
        quick, now = _quickest(starts, seconds / (4 * HEATS)), time.monotonic()
        # Starting and checking a slow contender must not leave the others without time.
        left = max(begin + seconds - now, seconds / 2 * (later + 1) / HEATS)
        race.run(
            1 if later else min_rounds, now + left / (later + 1), paired=False, after_turn=check_if_shared
        )
        for pool, members in pools.items():
            if not later or quick.issuperset(members):
                for each in members:
                    each.check()
                pool.close()


def _quickest(seconds: dict[Contestant, float], allowed: float) -> set[Contestant]:
    """Those that can start again within the allowed time. The others keep their process."""
    ordered = sorted(seconds, key=seconds.__getitem__)
    totals = accumulate(seconds[each] for each in ordered)
    return {each for each, total in zip(ordered, totals, strict=True) if total < allowed}
