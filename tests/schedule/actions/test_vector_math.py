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
    assert "float hl_simd_logf(float)" in write_kernel(tree, None).source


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
