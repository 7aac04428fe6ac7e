import numpy as np
import pytest

from hotloop.costmodel.correction import Profile, expected_errors

LOOPS = 10 * np.eye(4)


def profile(*shares):
    return Profile.of(LOOPS, np.array(shares, float))


def test_an_error_goes_to_the_loop_that_made_it():
    measured = [profile(1, 0, 0, 0), profile(0.5, 0.5, 0, 0), profile(0.5, 0, 0.5, 0)]
    others = [profile(0, 1, 0, 0), profile(0, 0, 1, 0), profile(1, 0, 0, 0), profile(0, 0, 0, 1)]
    means, deviations = expected_errors(measured, [0, 0.3, -0.3], others)
    assert means[:3] == pytest.approx([0.6, -0.6, 0], abs=0.12)
    assert deviations[2] < deviations[0] < deviations[3]


def test_a_slower_machine_shifts_every_prediction():
    means, _ = expected_errors([profile(1, 0, 0, 0), profile(0, 1, 0, 0)], [1, 1], [profile(0, 0, 0, 1)])
    assert means[0] == pytest.approx(1, abs=0.1)
