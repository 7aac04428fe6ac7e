from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.expr import bare
from tests.schedule.checks import assert_refused, assert_same
from tests.tree.notation import tree_of

BOTH_WAYS = """
for i in 0:N
  for j in 0:N
    t[i, j] = a[i, j] + 1
for p in 0:N
  for q in 0:N
    b[p, q] = t[q, p] * t[p, q] + b[p, max(q - 1, 0)]
"""


def test_rows_get_longer():
    changed = assert_same("pad(t, 8)", BOTH_WAYS, t="temporary[N, N]")
    assert list(map(bare, changed.arrays["t"].shape)) == ["N", "N + 8"]


def test_an_argument_keeps_its_layout():
    assert_refused("pad(a, 8)", "no plain temporary", BOTH_WAYS)


def test_the_planner_pads_only_rows_that_would_conflict():
    def is_padded(size):
        start = Candidate(Schedule(), None, tree_of(BOTH_WAYS, t="temporary[N, N]"))
        plan = Planner(start, Target({"N": size}, 2)).plan({"inline temporaries": False})
        return "pad(t, 8)" in str(plan.candidate.schedule)

    assert is_padded(1024) and not is_padded(1000)
