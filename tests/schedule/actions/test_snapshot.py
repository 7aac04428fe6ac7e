from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.walk import used
from tests.schedule.checks import assert_refused, assert_same
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

PATHS = """
for k in 0:N
  for i in 0:N
    for j in 0:N
      t[i, j] = a[i, j] - a[i, k] * a[k, j] * 0.1
  for p in 0:N
    for q in 0:N
      a[p, q] = t[p, q]
"""


def test_the_loops_fuse_only_once_the_row_is_copied():
    assert_refused("fuse(i, p)", "reverse a dependence through a", PATHS, t="temporary[N, N]")
    assert_same("snapshot(i, a); fuse(i, p)", PATHS, t="temporary[N, N]")


def test_the_planner_updates_in_place():
    tree = tree_of(PATHS, t="temporary[N, N]")
    changed = Planner(Candidate(Schedule(), None, tree), Target({"N": 500}, 2)).plan({}).candidate.tree
    assert [name for name in used(changed.body) & set(changed.arrays) if changed.arrays[name].shape[1:]] == [
        "a"
    ]
    assert_close(interpret(changed, 7), interpret(tree, 7))


def test_an_empty_loop_reads_no_row():
    assert_same("snapshot(i, a)", "for i in 2:N\n  for j in 0:N\n    b[i, j] = a[2, j]")


def test_an_array_that_the_loop_writes_is_refused():
    assert_refused("snapshot(i, a)", "writes a", "for i in 0:N\n  for j in 0:N\n    a[i, j] = a[0, j] + 1")
