import numpy as np
import pytest

import hotloop
from hotloop.frontends.base import leaves
from hotloop.mlir.entry import as_main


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
