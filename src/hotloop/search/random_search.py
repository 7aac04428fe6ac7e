"""Random search, the baseline that any guidance has to beat."""

from random import Random

from hotloop.schedule.openings import AutoOptimize
from hotloop.schedule.sampling import sample_schedules
from hotloop.schedule.space import Space
from hotloop.search.trial import Trial

_PATIENCE = 5


class RandomSearch:
    """Proposes the kind of schedules that the dataset holds, and learns nothing."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.rng = space, Random(seed)
        self._seen: set[str] = set()

    def propose(self, count: int) -> list[Trial]:
        for _ in range(_PATIENCE):
            sampled = sample_schedules(self.space, count, self.rng.getrandbits(32))
            sampled = [
                each for each in sampled if AutoOptimize() not in each.schedule.openings
            ]  # Only a rival.
            if new := [candidate for candidate in sampled if candidate.fingerprint not in self._seen]:
                self._seen.update(candidate.fingerprint for candidate in new)
                return [Trial(candidate) for candidate in new]
        return []

    def learn(self, judged: list[Trial]) -> None:
        pass
