import pytest

from tests.schedule.checks import assert_becomes, assert_refused, assert_same

SOLVE = "for j in {}:N\n  s = {}\n  for k in {}:j\n    {}\n  x[j] = (x[j] - s) / 2"


def test_the_inner_loop_then_walks_a_row():
    assert_becomes(
        "right_looking(j)",
        SOLVE.format(0, 0, 0, "s = s + x[k] * a[k, j]"),
        """
        for j_1 in 0:N
          s_1[j_1] = 0.0
        for k in 0:N
          x[k] = (x[k] - s_1[k]) / 2.0
          for j in max(0, (k + 1)):N
            s_1[j] = s_1[j] + (x[k] * a[k, j])
        """,
    )


@pytest.mark.parametrize("starts", [(0, 2), (3, 0), ("N / 2", 1)])
@pytest.mark.parametrize("update", ["s = s * 0.5 + x[k]", "x[j] = x[j] * 0.5 - a[k, j] * x[k]"])
def test_the_loops_may_start_anywhere(starts, update):
    assert_same("right_looking(j)", SOLVE.format(starts[0], "y[j]", starts[1], update))


@pytest.mark.parametrize(
    "first, update",
    [("x[0]", "s = s + x[k]"), ("0", "s = s + x[j - k - 1]"), ("0", "y[0] = y[0] * 0.5 + a[k, j]")],
)
def test_what_would_pass_a_statement_that_it_needs_is_refused(first, update):
    assert_refused("right_looking(j)", "reverse a dependence", SOLVE.format(0, first, 0, update))
