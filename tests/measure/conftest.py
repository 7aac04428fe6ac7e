"""Small programs whose one tasklet is C++, so that a candidate can misbehave in any way."""

import dace
import numpy as np
import pytest

from hotloop.measure.server import Server
from hotloop.programs.program import Program


@pytest.fixture(scope="session")
def cpp():
    """`cpp(code)` is an SDFG with arrays `x` and `y` and a result `r`, each of N elements."""

    def make(code, dtype=dace.float64, global_code="", name="sample"):
        sdfg = dace.SDFG(name)
        sdfg.add_symbol("N", dace.int64)
        sdfg.append_global_code(global_code)
        state = sdfg.add_state()
        pointers = {inner: dace.pointer(dtype) for inner in "abc"}
        code = f"auto *x = a, *y = b, *r = c;\n{code}"
        tasklet = state.add_tasklet("work", {}, pointers, code, language=dace.Language.CPP)
        for array, inner in zip(("x", "y", "__return"), pointers, strict=True):
            sdfg.add_array(array, [dace.symbol("N", dace.int64)], dtype)
            state.add_edge(tasklet, inner, state.add_write(array), None, dace.Memlet(f"{array}[0:N]"))
        return sdfg

    return make


@pytest.fixture(scope="session")
def program_of():
    """A program of `cpp`'s signature, with inputs between 1 and 100."""

    def make(sdfg, size=1000, numpy=None):
        def inputs(seed):
            random = np.random.default_rng(seed)
            dtype = sdfg.arrays["x"].dtype.as_numpy_dtype()
            return {name: random.uniform(1, 100, size).astype(dtype) for name in "xy"}

        return Program("sample", sdfg, {"N": size}, inputs, numpy)

    return make


@pytest.fixture(scope="session")
def server():
    with Server(2) as started:
        yield started
