import pytest

from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused, assert_same, assert_same_when_built
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

RED_BLACK = """
for t in 0:5
  for c in 0:2
    for i in 1:N - 1
      for j in 1 + (i + c) % 2:N - 1:2
        a[i, j] = 0.2 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) + b[i, j]
  for k in 0:N
    a[0, k] = a[0, k] * 0.5
"""


@pytest.mark.parametrize("before", ["", "unroll_fully(c); ", "parallelize(k); "])
def test_rows_of_odd_and_even_length_keep_their_values(before):
    changed = applied(f"{before}deinterleave(t)", tree := tree_of(RED_BLACK))
    assert "a_halves" in show_tree(changed) and "b_halves" in show_tree(changed)
    for size in (1, 2, 3, 6, 7):
        assert_close(interpret(changed, size), interpret(tree, size))


def test_a_sweep_may_start_below_zero_and_in_threads():
    assert_same(
        "deinterleave(t)",
        """
        for t in 0:2
          map i in 0:N
            for j in i % 2 - 3:N - 3:2
              a[i, j + 3] = a[i, j + 3] + a[i, N - 1]
        """,
    )


def test_slices_count_their_elements_one_by_one():
    changed = assert_same(
        "deinterleave(t)",
        """
        for t in 0:2
          for j in 0:(N - 1) / 2
            x[2 * j + 1] = x[2 * j] + 0.5 * x[2 * j + 2] + y[j]
        """,
    )
    assert "x_halves[1, j] =" in show_tree(changed)


@pytest.mark.slow
def test_the_c_and_the_sdfg_agree(build_sdfgs):
    tree = tree_of(RED_BLACK)
    assert_same_when_built(build_sdfgs, tree, applied("deinterleave(t)", tree), (1, 6, 41))


@pytest.mark.parametrize(
    "text, reason",
    [
        ("for t in 0:2\n  for j in 0:N\n    x[j] = 1", "no sweep over every second"),
        (
            "map i in 0:N\n  for t in 0:2\n    for j in 0:N:2\n      a[i, j] = 1",
            "in a parallel loop",
        ),
        ("for t in 0:2\n  for j in 0:N:2\n    x[j] = same[0] + 1", "an alias or a call uses x"),
    ],
)
def test_refusals(text, reason):
    assert_refused("deinterleave(t)", reason, text, x="[N]", same="alias of x [N]")
