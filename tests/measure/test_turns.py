import pytest

from hotloop.measure.group import steady_mean
from hotloop.measure.race import Turn, TurnLength, race_functions, time_turn, undisturbed


def test_a_stalled_turn_is_taken_again_but_not_for_ever():
    stalled, clean = Turn([4e-3], 0.5), Turn([1e-5], 0.0)
    assert undisturbed(iter([stalled, clean]).__next__) == clean
    assert undisturbed(lambda: stalled) == stalled


def test_the_slowest_turn_does_not_count():
    assert steady_mean([1, 4, 90, 4, 1]) == pytest.approx(2)
    assert steady_mean([3]) == pytest.approx(3)


@pytest.mark.parametrize(("first", "timed"), [(0.01, [1, 2]), (9, [9, 1])])
def test_the_first_call_only_warms_up_unless_it_is_long(first, timed):
    assert time_turn(iter([first, 1, 2]).__next__, TurnLength(0, min_calls=2)).calls == timed


def test_functions_take_turns_in_rotating_order():
    log = []
    calls = [lambda name=name: log.append(name) for name in "ab"]
    turns = race_functions(calls, 3, 0, reset=lambda: log.append(" "))
    assert [turn[0] for turn in "".join(log).split()] == list("baabba")
    assert [len(each) for each in turns] == [3, 3]
