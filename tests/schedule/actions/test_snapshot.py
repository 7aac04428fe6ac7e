from dataclasses import replace

import pytest

from hotloop.schedule.action import IllegalError
from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.expr import parse
from hotloop.tree.nodes import Call, If
from hotloop.tree.routines import Abort
from hotloop.tree.walk import used
from tests.schedule.checks import applied, assert_refused, assert_same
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


def test_a_row_is_not_read_ahead_of_the_check_that_guards_it():
    tree = tree_of("for i in 0:N\n  for j in 0:N\n    b[i, j] = a[5, j]")
    check = If(parse("N < 6"), (Call("Abort", (), Abort("too small"), label="fail"),))
    (outer,), (inner,) = tree.body, tree.body[0].body
    guarded = replace(tree, body=(replace(outer, body=(replace(inner, body=(check, *inner.body)),)),))
    with pytest.raises(IllegalError, match="a check may be what keeps"):
        applied("snapshot(i, a)", guarded)
