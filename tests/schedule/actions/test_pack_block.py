import pytest

from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused, assert_same, assert_same_when_built
from tests.tree.notation import tree_of

SOLVERS = """
for i in 0:N
  s = x[i]
  for n in 0:4
    for k in 0:3
      s = s * 0.5 + a[i, k]
  y[i] = s
"""
ARRAYS = {"a": "[N, 3]", "s": "temporary"}


def test_the_lanes_read_neighbouring_elements():
    changed = assert_same("simd(i, 2); pack_block(i, a, 0)", SOLVERS, **ARRAYS)
    assert "a_block[k, " in show_tree(changed)


def test_each_thread_has_its_own_block():
    assert_same("parallelize(i); simd(i, 4); pack_block(i, a, 0)", SOLVERS, **ARRAYS)


@pytest.mark.slow
def test_the_c_and_the_sdfg_agree(build_sdfgs):
    tree = tree_of(SOLVERS, **ARRAYS)
    changed = applied("parallelize(i); simd(i, 8); pack_block(i, a, 0)", tree)
    assert_same_when_built(build_sdfgs, tree, changed, (1, 8, 37))


def test_refuses_an_array_that_changes():
    assert_refused("simd(i, 2); pack_block(i, a, 0)", "a changes", SOLVERS + "  a[i, 0] = s", **ARRAYS)


def test_refuses_a_loop_without_blocks():
    assert_refused("pack_block(i, a, 0)", "reads no block of a", SOLVERS, **ARRAYS)


def test_refuses_an_array_that_a_loop_around_changes():
    text = "for t in 0:2" + SOLVERS.replace("\n", "\n  ") + "a[0, 0] = y[0]"
    assert_refused("simd(i, 2); pack_block(i, a, 0)", "a changes", text, **ARRAYS)


BATCHES = """
for b in 0:{stop}
  for i in 0:N
    s = 0
    for k in 0:3
      {test}s = s + a[b, i, k]
    y[i] = y[i] + s
"""


@pytest.mark.parametrize(("stop", "test", "rank"), [("2", "", 2), ("3", "if b < 2\n        ", 3)])
def test_only_the_batch_at_hand_is_copied_if_it_surely_exists(stop, test, rank):
    text = BATCHES.format(stop=stop, test=test)
    changed = assert_same("simd(i, 2); pack_block(i, a, 1)", text, a="[2, N, 3]", s="temporary")
    assert len(changed.arrays["a_block"].shape) == rank
