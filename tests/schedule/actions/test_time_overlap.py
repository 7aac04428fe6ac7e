import pytest

from tests.schedule.checks import applied, assert_refused, assert_same_when_built
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

LEAPFROG = """
for n in 0:7
  for i in 0:N - 1
    h[i] = h[i] + 0.5 * (e[i + 1] - e[i])
  for j in 1:N
    e[j] = e[j] + 0.5 * (h[j] - h[j - 1]) * c[j]
  e[0] = n
  h[N / 2] = 1
"""


@pytest.mark.parametrize("sizes", ["3, 8", "2, 1", "9, 30"])
def test_tiles_with_halos_give_the_same_result(sizes):
    tree = tree_of(LEAPFROG)
    for size in (1, 2, 45):
        assert_close(interpret(applied(f"time_overlap(n, {sizes})", tree), size), interpret(tree, size))


def test_the_c_and_the_sdfg_agree(build_sdfgs):
    tree = tree_of(LEAPFROG)
    assert_same_when_built(build_sdfgs, tree, applied("time_overlap(n, 3, 16)", tree), (1, 70))


def test_a_record_of_each_step_has_no_tile():
    assert_refused(
        "time_overlap(n, 2, 8)", "x has no dimension along the axis", LEAPFROG + "  x[n] = e[0]", x="[7]"
    )
