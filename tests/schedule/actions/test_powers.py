import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.measure.call import call
from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused
from tests.tree.notation import tree_of

VALUES = [0.0, 0.3, -1.7, 25.0, 1e30, np.inf, -np.inf, np.nan]


def test_a_whole_power_loses_its_cast():
    changed = applied("powers", tree_of("y[0] = x[0] ** float64(-2)"))
    assert show_tree(changed) == "y[0] = 1.0 / (x[0] ** 2)"


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_special_values_stay_where_they_were(dtype, build_sdfgs):
    powers = (2, 3) if dtype == "complex128" else (3, -2, 0.5, -1.5, 2.5)
    lines = (f"  y[{n}, i] = x[i] ** {dtype}({power})" for n, power in enumerate(powers))
    tree = tree_of("\n".join(["for i in 0:N", *lines]), x=f"{dtype}[N]", y=f"{dtype}[{len(powers)}, N]")
    inputs = {"x": np.array(VALUES, dtype), "y": np.zeros((len(powers), len(VALUES)), dtype)}
    binaries = build_sdfgs([emit(tree), emit(applied("powers", tree))])
    before, after = (call(binary, inputs, {"N": len(VALUES)})["y"] for binary in binaries)
    np.testing.assert_allclose(after, before, rtol=1e-6, atol=1e-37)


def test_refuses_any_other_exponent():
    assert_refused("powers", "no small power", "y[0] = x[0] ** float64(0.3) + x[0] ** x[1]")
