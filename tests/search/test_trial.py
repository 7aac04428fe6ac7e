import pytest

from hotloop.schedule.schedule import Schedule
from hotloop.search.trial import Trial
from hotloop.support.results import Measurement


@pytest.mark.parametrize(("leader_now", "score"), [(1.0, 2.0), (1.25, 1.6), (7.0, 1.25)])
def test_scores_follow_the_leaders_drift_but_not_its_stall(leader_now, score):
    leader, trial = Trial(Schedule(), None), Trial(Schedule(), None)
    leader.note(Measurement("ok", median_s=1.0))
    trial.note(Measurement("ok", median_s=2.0, anchor_s=leader_now), leader)
    assert trial.seconds == pytest.approx(score)
