"""32-bit data wraps around as in DaCe, also beside a loop variable and once DaCe has made a symbol of it."""

import dace
import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from hotloop.measure.call import call

N = dace.symbol("N")


def hashes(a: dace.int32[N], out: dace.int64[6, N]):
    for i in range(N):
        out[0, i] = (a[i] * i) % 1000
        out[1, i] = (a[i] * i) >> 8
        out[2, i] = (a[i] * 31 + a[i]) % 1000
        out[3, i] = a[(a[i] * 31 + i) % 16]
    for i in dace.map[0:N]:
        out[4, i] = a[i] * i
        out[5, i] = a[i] + i


@pytest.mark.parametrize("simplify", [False, True])
def test_products_wrap_around(simplify, build_sdfgs):
    a, i = np.arange(2**31 - 20, 2**31, dtype=np.int32), np.arange(20, dtype=np.int32)
    a[::2] //= 7
    sdfg, inputs = dace.program(hashes).to_sdfg(simplify=simplify), {"a": a, "out": np.zeros((6, 20), int)}
    tree = lift(sdfg)
    reference, emitted = build_sdfgs([sdfg, emit(tree)])
    wanted = call(reference, inputs, {"N": 20})["out"]
    np.testing.assert_array_equal(wanted[[0, 1, 4, 5]], [(a * i) % 1000, (a * i) >> 8, a * i, a + i])
    for binary in (*build([c_source(tree), c_source(lift(emit(tree)))]), emitted):
        np.testing.assert_array_equal(call(binary, inputs, {"N": 20})["out"], wanted)
