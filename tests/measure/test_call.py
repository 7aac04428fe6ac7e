import dace
import numpy as np
import pytest

from hotloop.measure.call import call
from hotloop.support.errors import HotloopError

N, M = dace.symbol("N"), dace.symbol("M")


def test_complex_scalars_strided_inputs_and_unused_symbols(run_sdfg):
    @dace.program
    def scale(z: dace.complex128, k: dace.int8, a: dace.complex128[N, M]):
        a[0, 0] = k
        return z * a, a[1:] + 1

    a = (np.arange(24.0).reshape(6, 4) + 1j).T[:, ::2]
    outputs = run_sdfg(scale.to_sdfg(simplify=False), {"z": 2j, "k": -3, "a": a}, {"N": 4, "M": 3, "K": 9})
    assert a[0, 0] == 1j
    a[0, 0] = -3
    np.testing.assert_array_equal(outputs["a"], a)
    np.testing.assert_array_equal(outputs["__return_0"], 2j * a)
    np.testing.assert_array_equal(outputs["__return_1"], a[1:] + 1)


def test_padded_and_transposed_layouts_and_a_persistent_transient(run_sdfg):
    sdfg = dace.SDFG("layouts")
    sdfg.add_array("a", [N, M], dace.float32, strides=[2 * M + 3, 2], total_size=N * (2 * M + 3))
    sdfg.add_transient("kept", [N, M], dace.float32, lifetime=dace.AllocationLifetime.Persistent)
    sdfg.add_array("__return", [N, M], dace.float32, strides=[1, N])
    first = sdfg.add_state()
    for state, source, target in ((first, "a", "kept"), (sdfg.add_state_after(first), "kept", "__return")):
        reads, writes = {"x": dace.Memlet(f"{source}[i, j]")}, {"y": dace.Memlet(f"{target}[i, j]")}
        state.add_mapped_tasklet(
            "add", {"i": "0:N", "j": "0:M"}, reads, "y = x + 1", writes, external_edges=True
        )
    a = np.arange(15, dtype=np.float32).reshape(3, 5)
    np.testing.assert_array_equal(run_sdfg(sdfg, {"a": a}, {"N": 3, "M": 5})["__return"], a + 2)


@pytest.mark.parametrize(
    ("inputs", "symbols", "message"),
    [
        ({"x": np.ones(3), "y": np.ones(3)}, {}, "symbol N has no value"),
        ({"x": np.ones(3)}, {"N": 3}, "no array y"),
        ({"x": np.ones(3), "y": np.ones(4)}, {"N": 3}, r"y has shape \(4,\)"),
        ({"x": np.ones(3), "y": np.ones(3, complex)}, {"N": 3}, "y is complex128"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(cpp, build_sdfgs, inputs, symbols, message):
    with pytest.raises(HotloopError, match=message):
        call(build_sdfgs([cpp("r[0] = 1;")])[0], inputs, symbols)
