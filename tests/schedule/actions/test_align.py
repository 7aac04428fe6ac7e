import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.measure.binary import Kernel
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from tests.schedule.checks import applied, assert_refused
from tests.tree.notation import tree_of


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("steps", ["align(i, 0)", "parallelize(i); align(i, 1)"])
def test_every_element_is_stored_at_any_address(steps, dtype, build_sdfgs):
    tree = applied(steps, tree_of("for i in 1:N\n  y[i] = x[i] + x[i - 1]", x=f"{dtype}[N]", y=f"{dtype}[N]"))
    (source,), (sdfg,) = [c_source(tree)], build_sdfgs([emit(tree)], saved=True)
    assert ("hl_stream" in sdfg.source.body) == steps.endswith("1)")
    for binary in (sdfg, *build([source])):
        for size, skipped in [(3, 0), (40_000, 8), *((70 + n, 8 * n) for n in range(9))]:
            x, memory = np.arange(size).astype(dtype), np.zeros(16 * size + 200, np.uint8)
            y = memory[skipped:][: x.nbytes].view(dtype)
            Kernel(binary, {"x": x, "y": y, "N": size})()
            np.testing.assert_array_equal(y, np.r_[0, x[1:] + x[:-1]])
            y[:] = 0
            assert not memory.any()


def test_a_column_has_no_vectors_to_align():
    assert_refused("align(i, 0)", "stores a row", "for i in 0:N\n  a[i, 0] = 1")
