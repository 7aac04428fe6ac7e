import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.codegen.toolchain import find_openblas
from hotloop.measure.call import call
from hotloop.search.kernels import built_kernel
from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused, assert_same_when_built
from tests.tree.notation import tidy, tree_of

NEST = """
for i in 0:N
  for j in 1:N
    for k in 0:N - 1
      {}
"""


def test_three_loops_become_a_call():
    changed = applied("product(i)", tree_of(NEST.format("c[i, j] = c[i, j] + a[i, k] * b[k, j]")))
    assert show_tree(changed) == tidy("""
        if (N > 0) and ((N - 1) > 0) and ((N - 1) > 0)
          product_result[_d0, _d1]<N, N - 1> = product(a[_d0, _d1]<N, N - 1>, b[_d0, _d1 + 1]<N - 1, N - 1>)
          for i in 0:N
            for j in 0:N - 1
              if (c[i, j + 1] == 0.0) and signbit(c[i, j + 1])
                product_step = 0
                while (product_step < (N - 1)) and ((c[i, j + 1] == 0.0) and signbit(c[i, j + 1]))
                  product_term = a[i, product_step] * b[product_step, j + 1]
                  c[i, j + 1] = c[i, j + 1] + (product_term if (product_term == 0.0) else 0.0)
                  product_step = product_step + 1
              c[i, j + 1] = c[i, j + 1] - (0.0 - product_result[i, j])
        """)


@pytest.mark.parametrize("implementation", ["OpenBLAS", "loops"])
@pytest.mark.parametrize(
    "statement",
    ["c[i, j] = c[i, j] - 0.5 * a[k, i] * b[j, k + 1]", "c[j, i] = a[i, k] * b[0, k, j] + c[j, i]"],
)
def test_transposed_and_shifted_operands_keep_the_result(statement, implementation, build_sdfgs):
    if implementation == "OpenBLAS" and not find_openblas():
        pytest.skip("needs OpenBLAS: apt-get install libopenblas-openmp-dev liblapacke-dev")
    tree = tree_of(NEST.format(statement))
    assert_same_when_built(
        build_sdfgs, tree, applied(f"product(i); library(product, {implementation})", tree)
    )


@pytest.mark.parametrize("update", ["+ a[i, k] * b[k, j]", "- (a[i, k] * b[k, j]) * -2.0"])
def test_a_sum_of_zeros_keeps_its_sign(update, build_sdfgs):
    implementation = "OpenBLAS" if find_openblas() else "loops"
    tree = tree_of(NEST.format(f"c[i, j] = c[i, j] {update}"))
    changed = applied(f"product(i); library(product, {implementation}); parallelize(i)", tree)
    a, b, c = np.full((9, 9), -0.0), np.ones((9, 9)), np.full((9, 9), -0.0)
    a[1, 7], a[2, :2], c[3] = 0.0, (-1.0, 1.0), 0.0
    for binary in (*build_sdfgs([emit(changed)]), built_kernel(changed, None, [], 60).binary):
        found = call(binary, {"a": a, "b": b, "c": c}, {"N": 9})["c"][:, 1:]
        assert not found.any()
        assert np.signbit(found).tolist() == [[row not in (1, 2, 3)] * 8 for row in range(9)]


def test_a_small_factor_keeps_the_sum_finite(build_sdfgs):
    terms = ("(s[0] * a[i, k]) * b[k, j]", "a[i, k] * (b[k, j] * s[0])", "(a[i, k] * b[k, j]) * s[0]")
    trees = (tree_of(NEST.format(f"c[i, j] = c[i, j] + {term}"), s="[1]") for term in terms)
    large = np.full((9, 9), 1e154)
    for binary in build_sdfgs([emit(applied("product(i)", tree)) for tree in trees]):
        found = call(binary, {"a": large, "b": large, "c": 0 * large, "s": [1e-300]}, {"N": 9})
        np.testing.assert_allclose(found["c"][:, 1:], 8e8, rtol=1e-13)
    apart = {"a": np.full((9, 9), 1e-307), "b": np.full((9, 9), 1e307), "c": 0 * large, "s": [1e-30]}
    np.testing.assert_allclose(call(binary, apart, {"N": 9})["c"][:, 1:], 8e-30, rtol=1e-13)


@pytest.mark.parametrize(
    "statement, reason",
    [
        ("c[i, j] = c[i, j] + c[i, k] * b[k, j]", "overlaps an input"),
        ("c[i, j] = a[i, k] * b[k, j] - c[i, j]", "not a matrix product"),
        ("c[i, j] = c[i, j] + a[i, k] * b[k, j] * x[k]", "not a matrix product"),
        ("c[i, j] = c[i, j] + a[i, k] * b[k + i, j]", "not a matrix product"),
    ],
)
def test_refuses(statement, reason):
    assert_refused("product(i)", reason, NEST.format(statement))
