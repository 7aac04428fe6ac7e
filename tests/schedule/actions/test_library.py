from dataclasses import replace

import dace
import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.call import call
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.library import Library, implementations
from hotloop.schedule.cursor import renamed
from hotloop.tree.nodes import Call
from hotloop.tree.text import show_tree
from hotloop.tree.walk import walk
from tests.schedule.checks import applied
from tests.tree.interpreter import SIZES, assert_close
from tests.tree.notation import tidy

N = dace.symbol("N")


@dace.program
def product(a: dace.int64[N, N], x: dace.int64[N], y: dace.int64[N]):
    y[:] = a @ x


@dace.program
def everything(a: dace.float64[N, N + 1], b: dace.float64[2, N + 1, N], x: dace.float64[N]):
    return a @ b[1], b @ a, x @ a, a[:, 1:] @ x, np.max(b, axis=1), np.transpose(a), x * np.dot(x, a[:, 0])


def test_a_product_becomes_loops():
    assert show_tree(applied("library(matmul0, loops)", lift(product.to_sdfg()))) == tidy("""
        for matmul0_m in 0:N
          y[matmul0_m] = 0
          for matmul0_k in 0:N
            y[matmul0_m] = y[matmul0_m] + (a[matmul0_m, matmul0_k] * x[matmul0_k])
        """)


@pytest.mark.parametrize("implementation", ["loops", "pure", "OpenBLAS", "OpenMP"])
def test_every_implementation_agrees_with_numpy(implementation, build_sdfgs):
    tree = lift(everything.to_sdfg())
    calls = [n for n, _ in walk(tree.body) if isinstance(n, Call) and implementation in implementations(n)]
    assert calls
    for node in calls:
        tree = Library(node.label, implementation).apply(tree)
    (binary,) = build_sdfgs([emit(tree)])
    for n in SIZES:
        rng = np.random.default_rng(n)
        inputs = {"a": rng.random((n, n + 1)), "b": rng.random((2, n + 1, n)) - 2, "x": rng.random(n)}
        expected = {f"__return_{k}": array for k, array in enumerate(everything.f(**inputs))}
        assert_close(call(binary, inputs, {"N": n}), expected)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("library(matmul0, OpenBLAS)", "one floating type"),
        ("library(matmul0, cuBLAS)", "no implementation cuBLAS"),
        ("library(matmul0, pure); library(matmul0, pure)", "already uses"),
        ("library(dot0, loops)", "there is no call dot0"),
    ],
)
def test_refusals(step, reason):
    with pytest.raises(IllegalError, match=reason):
        applied(step, lift(product.to_sdfg()))


def test_refuses_loops_for_a_result_that_overlaps_an_input():
    tree = lift(product.to_sdfg())
    with pytest.raises(IllegalError, match="overlaps an input in x"):
        applied("library(matmul0, loops)", replace(tree, body=renamed(tree.body, {"y": "x"})))


def test_a_tensor_is_transposed_between_the_stack_and_an_argument(run_sdfg):
    @dace.program
    def turned(x: dace.float64[2, 3, 4], y: dace.float64[4, 2, 3]):
        y[:] = np.transpose(x + 1, (2, 0, 1))

    x = np.arange(24.0).reshape(2, 3, 4)
    found = run_sdfg(emit(lift(turned.to_sdfg())), {"x": x, "y": np.zeros((4, 2, 3))})["y"]
    np.testing.assert_array_equal(found, np.transpose(x + 1, (2, 0, 1)))
