"""The schedules that the beam search visits, for the dataset."""

from random import Random

from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Candidate
from hotloop.search.beam import Beam
from hotloop.search.options import Options
from hotloop.support.results import Measurement

_BATCH = 3


def visited_schedules(planner: Planner, count: int, seed: int) -> list[Candidate]:
    """Lots stand in for the times, so that the schedules follow from the seed and not from a machine."""
    beam, rng = Beam(planner, Options(mode="measure", seed=seed), None), Random(seed)
    found: list[Candidate] = []
    while len(found) < count and (trials := beam.propose(min(_BATCH, count - len(found)))):
        for trial in trials:
            trial.note(Measurement("ok", median_s=rng.lognormvariate(0, 0.2)))
        beam.learn(trials)
        found += [point.candidate for trial in trials if (point := beam.point_of(trial))]
    return found
