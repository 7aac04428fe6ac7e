"""Stencils as people write them get tiles in time at large sizes, and stay right at all others."""

import numpy as np
import pytest

from hotloop.dispatch.building import built
from hotloop.dispatch.compiling import opened
from hotloop.dispatch.planning import unscheduled
from hotloop.importers.python.function import import_call
from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from tests.jit.kernels import assert_like_python, takes


def swapped(steps, u, v):
    for _ in range(steps):
        v[1:-1, 1:-1, 1:-1] = (u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:]) / 3
        u, v = v, u
    return u


def periodic(steps, u, v):
    for _ in range(steps):
        u = u + 0.1 * v * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) - 3 * u)
    return u


def leapfrog(steps, e, h):
    for t in range(steps):
        h[:-1] += 0.5 * (e[1:] - e[:-1])
        e[1:] += 0.5 * (h[1:] - h[:-1])
        e[len(e) // 2] += np.sin(0.1 * t)


def insulated(steps, u, v):
    for _ in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] = 0.2 * (
            old[1:-1, :-2] + old[1:-1, 2:] + old[2:, 1:-1] + old[:-2, 1:-1] + v[1:-1, 1:-1]
        )
        u[0, :] = u[1, :]
        u[:, -1] = u[:, -2]


def in_place(steps, u, v):
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + v[i, j])


def pointwise(steps, u, v):
    for t in range(steps):
        u += v * t


def arguments(steps, shape):
    return steps, *np.random.default_rng(0).random((2, *shape)).copy()


def planned(function, shape, growth):
    imported = import_call(function, arguments(40, shape), {})
    sizes = imported.sizes | {name: imported.sizes[name] * growth for name in imported.extents}
    return imported, Planner(unscheduled(imported), Target(sizes, 2)).plan({"specialize": False}).candidate


def time_actions(candidate):
    return [action.name for action in candidate.schedule.actions if action.name.startswith("time_")]


@pytest.mark.parametrize(
    "function, shape, growth, action",
    [
        pytest.param(swapped, (41, 37, 12), 10, "time_tile", marks=pytest.mark.slow),
        (periodic, (301, 20), 30, "time_tile"),
        (leapfrog, (5001,), 1000, "time_tile"),
        pytest.param(insulated, (203, 600), 10, "time_tile", marks=pytest.mark.slow),
        pytest.param(in_place, (150, 20), 60, "time_wavefront", marks=pytest.mark.slow),
    ],
)
def test_large_grids_are_tiled_in_time(function, shape, growth, action):
    imported, candidate = planned(function, shape, growth)
    assert time_actions(candidate) == [action]
    (loaded := opened(built(imported, candidate))).variant.limit = float("inf")
    loaded.allow(None)
    for case in ((70, shape), (2, shape), (70, (5,) * len(shape))):
        assert takes(loaded, function, arguments(*case))
        assert_like_python(loaded, function, lambda case=case: arguments(*case))


@pytest.mark.parametrize("function, growth", [(insulated, 1), (pointwise, 300)])
def test_small_grids_and_points_without_neighbours_are_not(function, growth):
    assert not time_actions(planned(function, (30, 30), growth)[1])
