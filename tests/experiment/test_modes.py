import dace
import numpy as np
import pytest

from hotloop.experiment.modes import MOMENTS, failed_search, leader, race_leaders
from hotloop.programs.load import load_program

N = dace.symbol("N")


@dace.program
def column_norms(a: dace.float64[N, N], out: dace.float64[N]):
    out[:] = np.sum((a - 0.5) * (a - 0.5), axis=0)


def result(*candidates, winner="hotloop", baseline_s=10.0):
    keys = ("schedule", "elapsed_s", "score_s", "status")
    return {
        "options": {"budget": 80},
        "candidates": [dict(zip(keys, each, strict=True)) for each in candidates],
        "baseline": baseline_s and "auto_optimize",
        "baseline_score_s": baseline_s,
        "winner": winner,
        "schedule": candidates[-1][0],
    }


def test_the_leader_is_what_the_search_then_held_for_the_best():
    seen = [
        ("slow", 12, 11.0, "ok"),
        ("wrong", 13, None, "wrong"),
        ("good", 25, 4.0, "ok"),
        ("last", 70, 5.0, "ok"),
    ]
    assert [leader(result(*seen), moment) for moment in MOMENTS] == [
        None,
        None,
        "good",
        "good",
        "good",
        "last",
    ]
    assert leader(result(*seen, winner="auto_optimize"), 1) is None
    assert leader(result(*seen, baseline_s=None), 0.25) == "slow"


@pytest.mark.slow
def test_leaders_are_timed_afresh():
    results = {
        "model": result(
            ("simplify; specialize(N, 40)", 15, 1.0, "predicted"),
            ("simplify", 50, 2.0, "ok"),
            baseline_s=None,
        ),
        "random": result(("no_such_action", 5, 1.0, "ok")),
        "measure": failed_search(80),
    }
    rows = race_leaders(load_program(column_norms, {"N": 40}), results, 1).set_index(["mode", "seconds"])
    assert list(rows.loc["model", "candidates"]) == [0, 1, 1, 1, 2, 2]
    assert list(rows.loc["model", "built"]) == [0, 0, 0, 0, 1, 1]
    first, second, third = rows.loc["model", "speedup"][:3]
    assert 1 != first != second == pytest.approx(third)
    assert rows.loc["random", "speedup"].isna().all()
    assert set(rows.loc[["random", "measure"], "counted_speedup"]) == {first}
