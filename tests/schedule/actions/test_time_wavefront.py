import pytest

from tests.schedule.checks import applied, assert_refused, assert_same, assert_same_when_built
from tests.tree.notation import tree_of

IN_PLACE = """
    for t in 0:5
      for i in 1:N + 8
        for j in 1:N - 1
          a[i, j] = 0.3 * (a[i - 1, j + 1] + a[i + 1, j - 1] + a[i, j - 1])
    """


@pytest.mark.parametrize("steps, rows", [(1, 1), (2, 1), (2, 3), (8, 4)])
def test_sweeps_in_place_run_on_threads(steps, rows):
    assert (
        assert_same(f"time_wavefront(t, {steps}, {rows})", IN_PLACE, a="[N + 9, N]").body[0].body[0].parallel
    )


@pytest.mark.slow
def test_the_c_and_the_sdfg_agree(build_sdfgs):
    tree = tree_of(IN_PLACE, a="[N + 9, N]")
    assert_same_when_built(build_sdfgs, tree, applied("time_wavefront(t, 2, 3); wavefront(i, 2, 2)", tree))


def test_refuses_an_axis_that_wraps_around():
    text = """
        for t in 0:5
          for i in 0:N
            b[i] = a[mod(i - 1, N)]
          for k in 0:N
            a[k] = b[k]
        """
    assert_refused("time_wavefront(t, 2, 2)", "wraps around", text)
