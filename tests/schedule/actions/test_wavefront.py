from dataclasses import replace

import pytest

from tests.schedule.checks import applied, assert_becomes, assert_refused, assert_same, assert_same_when_built
from tests.tree.notation import tree_of

SWEEP = """
for i in 1:N + 1
  for j in 1:N + 1
    s = a[i - 1, j + 1] + a[i, j - 1]
    a[i, j] = (s + a[i + 1, j - 1]) * 0.3
"""


def test_the_second_row_follows_the_first():
    assert_becomes(
        "wavefront(i, 2, 1)",
        """
        for i in 1:N
          for j in 1:N
            a[i, j] = a[i - 1, j] + a[i, j - 1]
        """,
        """
        for i in 1:N - 1:2
          for j_2 in 1:2
            if (j_2 >= 1) and (j_2 < N)
              a[i, j_2] = a[i - 1, j_2] + a[i, j_2 - 1]
            if (j_2 >= 2) and (j_2 < (N + 1))
              a[i + 1, j_2 - 1] = a[i, j_2 - 1] + a[i + 1, j_2 - 2]
          for j in 2:N
            a[i, j] = a[i - 1, j] + a[i, j - 1]
            a[i + 1, j - 1] = a[i, j - 1] + a[i + 1, j - 2]
          for j_3 in max(2, N):N + 1
            if (j_3 >= 1) and (j_3 < N)
              a[i, j_3] = a[i - 1, j_3] + a[i, j_3 - 1]
            if (j_3 >= 2) and (j_3 < (N + 1))
              a[i + 1, j_3 - 1] = a[i, j_3 - 1] + a[i + 1, j_3 - 2]
        for i_1 in N - ((N - 1) % 2):N
          for j_1 in 1:N
            a[i_1, j_1] = a[i_1 - 1, j_1] + a[i_1, j_1 - 1]
        """,
    )


@pytest.mark.parametrize("factor, skew", [(2, 1), (3, 2), (4, 3)])
def test_a_sweep_that_reads_ahead_keeps_its_result(factor, skew):
    assert_same(f"wavefront(i, {factor}, {skew})", SWEEP, a="[N + 2, N + 2]")


def test_refuses_too_small_a_skew():
    assert_refused("wavefront(i, 2, 0)", "reverse a dependence through a", SWEEP)


def test_guards_do_not_wrap_for_an_unsigned_size(build_sdfgs):
    text = "for i in 1:5\n  for j in 1:N - 2\n    a[i, j] = a[i - 1, j] + a[i, j - 1]"
    tree = replace(tree_of(text, a="[5, N + 9]"), symbols={"N": "uint32"})
    assert_same_when_built(build_sdfgs, tree, applied("wavefront(i, 4, 2)", tree))
