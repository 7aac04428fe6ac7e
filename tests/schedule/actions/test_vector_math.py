import numpy as np
import pytest

from hotloop.codegen.c.kernel import write_kernel
from hotloop.codegen.sdfg import emit
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from hotloop.measure.call import call
from tests.schedule.checks import applied, assert_becomes, assert_refused
from tests.tree.notation import tree_of


def test_float32_stays_float32():
    tree = assert_becomes(
        "vector_math",
        """
        for i in 0:N
          b[i] = log(a[i])
        """,
        """
        for i in 0:N
          b[i] = log(a[i])
        """,
        a="float32[N]",
        b="float32[N]",
    )
    assert "= hl_logf(a[i])" in write_kernel(tree, None).source


def test_float64_only_gets_declarations():
    tree = assert_becomes(
        "vector_math",
        """
        for i in 0:N
          b[i] = exp(a[i])
        """,
        """
        for i in 0:N
          b[i] = exp(a[i])
        """,
    )
    assert "double hl_simd_exp(double)" in write_kernel(tree, None).source


def test_refuses_a_program_without_functions():
    assert_refused(
        "vector_math",
        "no maths function",
        """
        a[0] = 1
        """,
    )


def test_refuses_a_second_time():
    assert_refused(
        "vector_math; vector_math",
        "no maths function",
        """
        a[0] = exp(a[0])
        """,
    )


@pytest.mark.parametrize("steps", ["vector_math", "vector_math; simd(i, 16)"])
def test_exp_in_float32_is_within_two_units_in_the_last_place(steps, build_sdfgs):
    tree = applied(steps, tree_of("for i in 0:N\n  b[i] = exp(a[i])", a="float32[N]", b="float32[N]"))
    x = np.arange(0, 2**32, 4099).astype("u4").view("f4")
    x = np.concatenate(
        [np.array([np.inf, -np.inf, -0.0], "f4"), np.linspace(-105, 90, 99_999, dtype="f4"), x]
    )
    with np.errstate(all="ignore"):
        wanted = np.exp(x.astype("f8")).astype("f4")
    for binary in (*build([c_source(tree)]), *build_sdfgs([emit(tree)] * ("simd" in steps))):
        got = call(binary, {"a": x, "b": x.copy()}, {"N": len(x)})["b"]
        np.testing.assert_array_max_ulp(got[x == x], wanted[x == x], 2)
        assert np.isnan(got[x != x]).all() and list(got[:3]) == [np.inf, 0, 1]


def in_float32(formula, x, y):
    tree = tree_of(f"for i in 0:N\n  c[i] = {formula}", a="float32[N]", b="float32[N]", c="float32[N]")
    (binary,) = build([c_source(applied("vector_math", tree))])
    return call(binary, {"a": x, "b": y, "c": x.copy()}, {"N": len(x)})["c"]


def assert_within_one_unit(got, exact):
    wanted = exact.astype("f4")
    plain = np.isfinite(wanted) & (wanted != 0)
    np.testing.assert_array_max_ulp(got[plain], wanted[plain], 1)
    np.testing.assert_array_equal(got[~plain], wanted[~plain])
    assert (np.signbit(got) == np.signbit(wanted))[wanted == wanted].all()


EDGES = np.outer(
    [1, -1], [0, 1e-45, 1e-40, 0.5, 1 - 2**-24, 1, 1.5, 2, 3, 2**23 + 1, 2**24, 3e38, np.inf, np.nan]
).astype("f4")


@np.errstate(all="ignore")
def test_log_in_float32_is_within_one_unit_in_the_last_place():
    x = np.concatenate([EDGES.ravel(), np.arange(0, 2**32, 4099).astype("u4").view("f4")])
    assert_within_one_unit(in_float32("log(a[i])", x, x.copy()), np.log(x.astype("f8")))


@np.errstate(all="ignore")
def test_pow_in_float32_is_within_one_unit_in_the_last_place_and_exact_where_it_can_be():
    random = np.random.default_rng(0)
    x = np.concatenate([np.arange(0, 2**32, 40099).astype("u4").view("f4"), random.uniform(-2, 2, 99_999)])
    x[x != x] = np.nan  # A signalling NaN to the power of 0 is not 1.
    y = random.uniform(-165, 165, len(x)) / np.log2(abs(x))
    y[::3] = y[::3].round()
    exact = ([4, 10, -3, 81], [1.5, 7, 5, 0.25])
    x, y = (
        np.concatenate([own, edges.ravel(), rest]).astype("f4")
        for own, edges, rest in zip(exact, np.meshgrid(EDGES, EDGES), (x, y), strict=True)
    )
    got = in_float32("pow(a[i], b[i])", x, y)
    assert_within_one_unit(got, np.power(x.astype("f8"), y.astype("f8")))
    assert list(got[:4]) == [8, 1e7, -243, 3]
