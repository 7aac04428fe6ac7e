import numpy as np
import pytest

from hotloop.dispatch.planning import first_choice
from hotloop.importers.python.function import import_call
from tests.jit.kernels import kernel_of
from tests.schedule.checks import assert_refused, assert_same, assert_same_when_built
from tests.tree.notation import tree_of

SEARCHES = [
    "d = abs(x[i] - 1)\n  if d < best\n    best = d\n    y[0] = i",
    "least = x[i] if x[i] <= best else best\n  y[0] = i if x[i] <= best else y[0]\n  best = least",
    "if x[i] > 1.4\n    y[i] = best\n    best = best + 1\n  else\n    if x[i] < 0.6\n      best = 0",
]


@pytest.mark.parametrize("body", SEARCHES)
def test_skipped_blocks_change_nothing(body, build_sdfgs):
    changed = assert_same("screen(i, 2)", text := f"best = 9\nfor i in 0:N\n  {body}\nx[0] = best")
    assert_same_when_built(build_sdfgs, tree_of(text), changed, (1, 51))


@pytest.mark.parametrize(
    "body, reason",
    [
        ("y[i] = x[i]", "every iteration"),
        ("y[i] = x[0] if x[i] > 1 else x[i]", "every iteration changes y"),
        ("if x[i + int64(y[0])] > 1\n    y[0] = -1", "ahead of time"),
        ("d = x[i]\n  e = 5 if d > 1 else y[0]\n  d = 0\n  y[0] = e", "every iteration"),
    ],
)
def test_refusals(body, reason):
    assert_refused("screen(i, 4)", reason, f"for i in 0:N\n  {body}")


def last_least(x):
    least, place = x[0], 0
    for i in range(len(x)):
        if x[i] <= least:
            least, place = x[i], i
    return least, place


def test_a_planned_search_keeps_ties_and_nan():
    x = np.random.default_rng(0).integers(0, 50, 3000).astype(float)
    assert "screen" in str(first_choice(import_call(last_least, (x,), {}), by_the_model=False).schedule)
    kernel = kernel_of(last_least, (x,), by_the_model=False)
    for values in (x, -x, np.where(x == 1, -0.0, x), np.where(x == 0, np.nan, x), np.r_[np.nan, x]):
        assert repr(kernel.launch(last_least, (values,), {})) == repr(last_least(values))
