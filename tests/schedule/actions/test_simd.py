import numpy as np
import pytest

from hotloop.dispatch.planning import first_choice
from hotloop.importers.python.function import import_call
from tests.jit.kernels import assert_like_python, kernel_of
from tests.schedule.checks import applied, assert_becomes, assert_refused, assert_same, assert_same_when_built
from tests.tree.notation import tree_of


def test_a_while_loop_runs_until_its_last_lane_has_finished():
    changed = assert_same(
        "simd(i, 3)", "for i in 0:N\n  s = x[i]\n  while s < 5\n    s = s * 1.5\n  y[i] = s"
    )
    assert changed.body[0].step == 3


def test_a_branch_becomes_a_mask():
    assert_becomes(
        "simd(i, 2)",
        "for i in 0:N\n  if x[i] > 1\n    y[i] = 2",
        """
        for i in 0:N - 1:2
          simd i_lane in 0:2 private(taken)
            taken = x[i + i_lane] > 1.0
            y[i + i_lane] = where(taken, 2.0, y[i + i_lane])
        for i_1 in N - (N % 2):N
          if x[i_1] > 1.0
            y[i_1] = 2.0
        """,
    )


@pytest.mark.parametrize(
    "body",
    [
        "if i > 0\n    y[i] = x[i - 1]",
        "if i + 1 < N\n    y[i + 1] = x[i]",
        "if at[i] != 0\n    y[i] = 7 / at[i]",
        "for j in 0:i\n    y[i] = y[i] * 0.5 + a[i, j]",
        "let k = at[i]\n  while k > 0\n    x[0] = x[0] + a[i, k]\n    let k = k - 2",
        "if x[i] > 1\n    for j in 0:N\n      a[j, i] = j\n  else\n    y[i] = 0",
    ],
)
def test_lanes_that_are_masked_touch_nothing(body):
    assert_same("simd(i, 3)", f"for i in 0:N\n  {body}", at="int64[N]")


def test_iterations_have_to_be_independent():
    assert_refused("simd(i, 4)", "share x", "for i in 1:N\n  x[i] = x[i - 1]")


ROWS = """
for i in 0:N
  for k in 0:3
    {write}
  if x[i] > 1
    y[i] = t[2] - t[i % 2]
"""


def test_each_lane_has_its_own_short_array(build_sdfgs):
    text, arrays = ROWS.format(write="t[k] = x[i] * k + 1"), {"t": "temporary[3]"}
    for steps in ("simd(i, 4)", "parallelize(i); simd(i, 4)"):
        changed = assert_same(steps, text, **arrays)
    assert_same_when_built(build_sdfgs, tree_of(text, **arrays), changed, (3, 37))


@pytest.mark.parametrize(
    ("write", "reason"),
    [("t[k] = t[k] + x[i]", "share t"), ("t[k] = 1\n    if x[i] > 2\n      t[k] = 2", "only some")],
)
def test_a_short_array_has_to_be_filled_by_every_iteration(write, reason):
    assert_refused("simd(i, 4)", reason, ROWS.format(write=write), t="temporary[3]")


def escape_times(c, most):
    times = np.zeros(len(c), np.int64)
    for i in range(len(c)):
        z = 0j
        for step in range(most):
            if abs(z) > 2:
                break
            z = z * z + c[i]
            times[i] = step
    return times


def test_the_planner_masks_a_loop_that_breaks():
    arguments = (np.linspace(-2, 0.5, 1003) + 0.3j, 40)
    plan = first_choice(import_call(escape_times, arguments, {}), by_the_model=False)
    assert "simd" in str(plan.schedule)
    assert_like_python(
        kernel_of(escape_times, arguments, by_the_model=False), escape_times, lambda: arguments
    )


def test_a_short_tile_of_masked_stores_keeps_its_masks_apart(build_sdfgs):
    """GCC 12 unrolls the tile and, left to vectorise the loop around it, mixes the masks."""
    tree = tree_of(
        "for i in 0:1400\n  if x[i] > 1\n    y[i] = z[i] + 2\n  else\n    y[i] = z[i] + w[i + 1]",
        x="float64[1400]",
        y="float64[1400]",
        z="float64[1400]",
        w="float64[1401]",
    )
    assert_same_when_built(build_sdfgs, tree, applied("simd(i, 8); strips(i, i_lane, 8)", tree), sizes=(1,))


@pytest.mark.parametrize(
    "schedule", ["select(i); screen(i, 8)", "simd(i, 8); strips(i, i_lane, 256); tile(i_lane_strip, 2, 128)"]
)
def test_a_short_loop_of_choices_that_keep_an_element_keeps_its_masks_apart(build_sdfgs, schedule):
    """The second loop is short only because the loops around it have one trip."""
    tree = tree_of(
        "for i in 0:1400\n  if x[i] > 1\n    y[i] = z[i] * 2 - w[i]\n  else\n    y[i] = z[i] * u[i] + v[i]",
        **dict.fromkeys("uvwxyz", "float64[1400]"),
    )
    assert_same_when_built(build_sdfgs, tree, applied(schedule, tree), sizes=(1,))
