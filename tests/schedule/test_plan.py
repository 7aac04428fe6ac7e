"""The passes' first schedule: which actions ordinary kernels get, and that it is right at other sizes."""

import dace
import numpy as np
import pytest

from hotloop.codegen.toolchain import find_openblas
from hotloop.measure.call import call
from hotloop.programs.load import load_program
from hotloop.programs.suite import open_suite
from hotloop.schedule.draft import Target
from hotloop.schedule.openings import Simplify
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Space

N, M = dace.symbol("N"), dace.symbol("M")


def planned(program, choices=None, sizes=None):
    start = Space(program).opened(Simplify())
    return Planner(start, Target(sizes or program.symbols, 2)).plan(choices or {})


def names(plan):
    return {action.name for action in plan.candidate.schedule.actions}


@pytest.mark.parametrize(
    "kernel, expected",
    [
        pytest.param("layer_norm", {"fuse", "lanes", "parallelize", "specialize"}, marks=pytest.mark.slow),
        pytest.param("column_moments", {"split_reduction", "unroll_and_jam"}, marks=pytest.mark.slow),
        ("wave_2d", {"inline", "slide"}),
        pytest.param("wave_2d", {"time_tile"}, marks=pytest.mark.slow),
        pytest.param("max_drawdown", {"strips"}, marks=pytest.mark.slow),
        ("pairwise_distances", {"contract"}),
        pytest.param("pairwise_distances", {"pack", "register_tile"}, marks=pytest.mark.slow),
        pytest.param("ema_filter", {"interchange", "unroll_and_jam"}, marks=pytest.mark.slow),
        pytest.param("kepler", {"vector_math"}, marks=pytest.mark.slow),
        pytest.param("kronecker", {"parallelize"}, marks=pytest.mark.slow),
    ],
)
def test_a_schedule_for_large_sizes_is_right_at_small_ones(kernel, expected, build_sdfgs):
    suite = open_suite()
    program = suite.load(kernel, "tiny")
    plan = planned(program, sizes=(sizes := suite.load(kernel, "S").symbols))
    if {"contract", "time_tile"} & names(plan) - expected:
        keys = [key for key in plan.decisions if key.startswith(("contract", "time tiles"))]
        plan = planned(program, dict.fromkeys(keys, False), sizes)
    assert names(plan) >= expected
    binaries = build_sdfgs([program.sdfg, plan.candidate.sdfg()], saved=True)
    before, after = (call(binary, program.inputs(0), program.symbols) for binary in binaries)
    for name, values in before.items():
        np.testing.assert_allclose(after[name], values, rtol=1e-4, atol=1e-5)


@dace.program
def triple_loop(a: dace.float64[N, M], c: dace.float64[N, N]):
    for i in range(N):
        for j in range(N):
            total = 0.0
            for k in range(M):
                total += a[i, k] * a[j, k]
            c[i, j] = total


@dace.program
def nearest(a: dace.float64[N, M], c: dace.int32[N]):
    c[:] = np.argmin(np.where(a > 0.5, a, 1 - a), axis=1) + np.argmax(a)


@dace.program
def prolong(a: dace.float64[N, M], c: dace.float64[2 * N, 2 * M]):
    c[:] = 0
    c[1::2, ::2] = a


@pytest.mark.parametrize(
    "function, action, expected",
    [
        (triple_loop, "product", lambda a: a @ a.T),
        (nearest, "library", lambda a: np.argmin(np.where(a > 0.5, a, 1 - a), axis=1) + np.argmax(a)),
        (prolong, "parallelize", lambda a: np.kron(a, [[0, 0], [1, 0]])),
    ],
)
def test_common_idioms_are_understood(function, action, expected, build_sdfgs):
    plan = planned(load_program(function, {"N": 200, "M": 150}))
    assert action in names(plan)
    (binary,) = build_sdfgs([plan.candidate.sdfg()], saved=True)
    for n, m in ((200, 150), (1, 2), (7, 1)):
        a = np.random.default_rng(n).random((n, m))
        c = np.zeros(expected(a).shape, np.int32 if function is nearest else float)
        np.testing.assert_allclose(call(binary, {"a": a, "c": c}, {"N": n, "M": m})["c"], expected(a))


def test_a_choice_overrides_the_default():
    program = load_program(triple_loop, {"N": 200, "M": 150})
    key = next(key for key in planned(program).decisions if key.startswith("product @"))
    assert "product" not in names(planned(program, {key: False}))


@dace.program
def factor(a: dace.float64[N, N]):
    a[:] = np.linalg.cholesky(a)


def test_a_specialised_lapack_call_keeps_its_work_arrays(build_sdfgs):
    if not find_openblas():
        pytest.skip("needs OpenBLAS: apt-get install libopenblas-openmp-dev liblapacke-dev")
    (binary,) = build_sdfgs(
        [planned(load_program(factor, {"N": 100})).candidate.sdfg(general=False)], saved=True
    )
    assert "new_array" in binary.source.body and "define aligned_new_array" in binary.source.prelude
    assert "new double" not in binary.source.body
    a = np.eye(100) * 50 + 0.25
    np.testing.assert_allclose(call(binary, {"a": a}, {"N": 100})["a"], np.linalg.cholesky(a))


@dace.program
def shifted_solves(a: dace.float64[N, N], b: dace.float64[N, M], x: dace.float64[N, M]):
    for shift in range(1, 3):
        x += np.linalg.solve(a * shift, b)


@pytest.mark.filterwarnings("error:Variable-length array")
@pytest.mark.parametrize("n", [8, 60, 120])
@pytest.mark.slow
def test_the_work_arrays_of_a_solver_exist_at_every_size(build_sdfgs, n):
    if not find_openblas():
        pytest.skip("needs OpenBLAS: apt-get install libopenblas-openmp-dev liblapacke-dev")
    sdfg = planned(load_program(shifted_solves, {"N": n, "M": 50})).candidate.sdfg()
    sdfg.validate()
    (binary,) = build_sdfgs([sdfg], saved=True)
    arrays = {"a": np.eye(n) * 50 + 0.25, "b": np.ones((n, 50)), "x": np.zeros((n, 50))}
    expected = 1.5 * np.linalg.solve(arrays["a"], arrays["b"])
    np.testing.assert_allclose(call(binary, arrays, {"N": n, "M": 50})["x"], expected)
