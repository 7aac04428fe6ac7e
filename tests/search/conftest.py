import dace
import numpy as np
import pytest

N = dace.symbol("N")


@dace.program
def column_norms(a: dace.float64[N, N], out: dace.float64[N]):
    out[:] = np.sum((a - 0.5) * (a - 0.5), axis=0)


@pytest.fixture(scope="session")
def kernel():
    return column_norms
