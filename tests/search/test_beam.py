"""The strategy by itself, judged by the cost model so that nothing is timed."""

import pytest

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.programs.load import load_program
from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Space
from hotloop.search.beam import Beam
from hotloop.search.guided import Guided
from hotloop.search.options import Options
from hotloop.search.predictor import Predictor
from hotloop.search.visits import visited_schedules
from hotloop.support.results import Measurement
from hotloop.tree.walk import loops


@pytest.fixture(scope="module")
def search(kernel):
    root, sizes = Space(load_program(kernel, {"N": 500})).root, {"N": 500}

    def run(rounds, judge=lambda trial: None, **options):
        predictor = Predictor(CostModel.load(), sizes, Hardware(2))
        beam = Beam(Planner(root, Target(sizes, 2)), Options(mode="model", **options), predictor)
        trials = []
        while len(trials) < rounds * 4 and (batch := beam.propose(4)):
            for trial in batch:
                judge(trial)
            beam.learn(batch)
            trials += batch
        return [str(trial.schedule) for trial in trials]

    return run


def test_the_same_seed_visits_the_same_schedules_once_each(search):
    first = search(4)
    assert first == search(4) and len(set(first)) == len(first) >= 16


def test_the_search_builds_on_what_is_judged_best(search):
    def judge(trial):
        trial.predicted_s = 1 / len(trial.schedule.steps)

    def longest(**options):
        return max(schedule.count(";") for schedule in search(12, judge, **options))

    assert longest() > longest(depth=1)


def test_depth_ends_the_search(search):
    assert 4 < len(search(1000, depth=1)) < 200


def test_the_datasets_visits_start_at_the_first_plan_and_follow_the_seed(kernel):
    planner = Planner(Space(load_program(kernel, {"N": 500})).root, Target({"N": 500}, 2))
    first, again, other = (
        [str(each.schedule) for each in visited_schedules(planner, 10, seed)] for seed in (1, 1, 2)
    )
    assert first == again != other and len(set(first)) == 10
    assert first[0] == other[0] == str(planner.plan({}).candidate.schedule)


def test_measurements_turn_a_hybrid_search_away_from_what_the_model_overrates(kernel):
    def threaded_picks(penalty):
        sizes, picks = {"N": 2000}, []
        predictor = Predictor(CostModel.load(), sizes, Hardware(2))
        planner = Planner(Space(load_program(kernel, sizes)).root, Target(sizes, 2))
        search = Guided(Beam(planner, Options(), predictor), predictor)
        for _ in range(8):
            for trial in (batch := search.propose(3)):
                picks.append(any(loop.parallel for loop in loops(trial.candidate.tree.body)))
                trial.note(Measurement("ok", median_s=trial.predicted_s * penalty ** picks[-1]))
            search.learn(batch)
        assert picks[0] and len(picks) == 24
        return sum(picks[12:])

    assert threaded_picks(penalty=20) <= 4 < 8 <= threaded_picks(penalty=1)
