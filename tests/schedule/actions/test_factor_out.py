import dace
import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.call import call
from hotloop.schedule.action import IllegalError
from hotloop.tree.text import show_tree
from tests.schedule.checks import applied

N = dace.symbol("N")


@dace.program
def scaled(s: dace.float64, a: dace.float64[N, N], x: dace.float64[N], y: dace.float64[N]):
    y[:] = s * a @ x


@dace.program
def source_changes(s: dace.float64, a: dace.float64[N, N], x: dace.float64[N], y: dace.float64[N]):
    t = s * a
    a[0, 0] = 0
    x[0] = a[0, 0]
    y[:] = t @ x


@dace.program
def copy_is_used_again(s: dace.float64, a: dace.float64[N, N], x: dace.float64[N], y: dace.float64[N]):
    t = s * a
    y[:] = t @ x
    x[:] = t[0]


def test_the_result_is_scaled_instead(build_sdfgs):
    tree = applied("factor_out(matmul0)", lift(scaled.to_sdfg()))
    lines = show_tree(tree).splitlines()
    assert lines[0] == "y[_d0]<N> = matmul0(x[_d0]<N>, a[_d0, _d1]<N, N>)"
    assert lines[-1] == "  y[matmul0_i] = 0.0 + (matmul0_scale * y[matmul0_i])"
    (binary,) = build_sdfgs([emit(applied("library(matmul0, pure)", tree))])
    a, x = np.arange(9.0).reshape(3, 3), np.arange(3.0)
    # The unscaled product overflows in the second case, and underflows in the third.
    for s, size in ((2.0, 1.0), (2.0**-900, 2.0**600), (2.0**900, 2.0**-600)):
        found = call(binary, {"s": s, "a": a * size, "x": x * size, "y": x}, {"N": 3})
        assert found["y"].tolist() == (s * (a * size) @ (x * size)).tolist()


@pytest.mark.parametrize("program", [source_changes, copy_is_used_again], ids=lambda program: program.name)
def test_refusals(program):
    with pytest.raises(IllegalError, match="not a product with a scaled copy"):
        applied("factor_out(matmul0)", lift(program.to_sdfg()))
