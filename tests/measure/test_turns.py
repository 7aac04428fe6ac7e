import pytest

from hotloop.measure.limits import Limits
from hotloop.measure.turns import Entrant, take_turns, undisturbed_turn


class Scripted:
    """A worker whose turns are given, since no test can make Linux stall one. The last repeats."""

    def __init__(self, *turns):
        self.turns = list(turns)

    def sample(self, limits):
        return self.turns.pop(0) if len(self.turns) > 1 else self.turns[0]

    def pause(self):
        pass

    resume = pause


def test_a_stalled_turn_is_taken_again_but_not_for_ever():
    assert undisturbed_turn(Scripted(([4e-3], 0.5), ([1e-5], 0.0)), Limits()) == ([1e-5], 0.0)
    assert undisturbed_turn(Scripted(([4e-3], 0.5)), Limits()) == ([4e-3], 0.5)


def test_the_slowest_turn_does_not_count():
    turns = [([ms / 1000], 0.0) for ms in (1, 4, 90, 4, 1)]
    anchor, result = take_turns([Entrant(Scripted(([0.01], 0.0))), Entrant(Scripted(*turns))], Limits(), 1.0)
    assert (result.median_s, result.anchor_s, anchor.median_s) == pytest.approx((0.002, 0.01, 0.01))
