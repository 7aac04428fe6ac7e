import numpy as np
import pytest

import hotloop
from hotloop.bench.frontends.base import leaves
from hotloop.importers.mlir.entry import as_main


@pytest.fixture
def on_iree():
    """Compiles a model, which checks it against its framework, and sees that its MLIR parses back."""

    def run(model, inputs):
        compiled = hotloop.compile(model, inputs)
        text, _ = as_main(compiled.mlir, "text", None, 2**30)
        assert as_main(text, "text", None, 2**30)[0] == text
        return compiled

    return run


@pytest.fixture
def agree():
    def check(got, wanted):
        for one, other in zip(got, leaves(wanted), strict=True):
            np.testing.assert_allclose(one, np.asarray(other), rtol=1e-4, atol=1e-5, strict=True)

    return check


@pytest.fixture
def pairs():
    """Two arrays that hold every pair of a type's special and large values."""

    def make(dtype):
        if np.dtype(dtype).kind == "f":
            values = [
                np.nan,
                np.inf,
                -np.inf,
                0,
                -0.0,
                1e-10,
                -1e-3,
                0.1,
                1,
                -1,
                2.5,
                -2,
                3,
                5,
                -20,
                80,
                1e10,
                -1e30,
            ]
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = [n for n in (low, low + 1, -7, -1, 0, 1, 2, 3, 70, high - 1, high) if n >= low]
        return tuple(np.array(each) for each in np.meshgrid(*[np.array(values, dtype)] * 2, indexing="ij"))

    return make


@pytest.fixture
def same_values():
    """Compares each named result with the framework's, and the signs of its zeros."""

    def check(names, got, wanted):
        for name, one, other in zip(names, got, map(np.asarray, wanted), strict=True):
            if other.dtype.kind != "f":
                np.testing.assert_array_equal(one, other, name, strict=True)
                continue
            limits = np.finfo(other.dtype)
            np.testing.assert_allclose(one, other, 200 * limits.eps, limits.tiny, err_msg=name, strict=True)
            if "max" not in name and "min" not in name:  # Which of two zeros is the greater is open.
                np.testing.assert_array_equal(
                    np.signbit(one[other == 0]), np.signbit(other[other == 0]), name
                )

    return check
