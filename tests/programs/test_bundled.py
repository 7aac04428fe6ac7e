import numpy as np
import pytest

from hotloop.measure.call import call
from hotloop.measure.python import PythonKernel
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError

SUITE = open_suite(None)


@pytest.fixture(scope="module")
def built(build_sdfgs):
    programs = [SUITE.load(name, "tiny") for name in SUITE.names]
    binaries = build_sdfgs([program.sdfg for program in programs])
    return {program.name: (program, binary) for program, binary in zip(programs, binaries, strict=True)}


def numpy_outputs(program, inputs):
    kernel = PythonKernel(program.numpy, inputs)
    kernel()
    results = kernel.returned
    if isinstance(results, tuple):
        return inputs | {f"__return_{position}": result for position, result in enumerate(results)}
    return inputs if results is None else inputs | {"__return": results}


@pytest.mark.parametrize("name", SUITE.names)
@pytest.mark.slow
def test_dace_and_numpy_agree(built, name):
    program, binary = built[name]
    before = program.inputs(1)
    actual, expected = call(binary, before, program.symbols), numpy_outputs(program, program.inputs(1))
    for key, array in actual.items():
        assert array.dtype == expected[key].dtype
        assert np.isfinite(array).all()
        tolerance = 1e-5 if array.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(array, expected[key], rtol=tolerance, atol=tolerance)
    assert any(array.any() and not np.array_equal(array, before.get(key)) for key, array in actual.items())


def test_there_are_enough_kernels_and_each_has_every_preset():
    assert len(SUITE.names) >= 20
    assert {tuple(SUITE.presets(name)) for name in SUITE.names} == {("tiny", "S", "M")}


@pytest.mark.slow
def test_solvers_solve_their_equations(built):
    program = built["tridiagonal_batch"][0]
    given, x = program.inputs(0), numpy_outputs(program, program.inputs(0))["x"]
    matrix = (
        np.diag(given["diagonal"][2])
        + np.diag(given["lower"][2, 1:], -1)
        + np.diag(given["upper"][2, :-1], 1)
    )
    np.testing.assert_allclose(matrix @ x[2], given["x"][2])

    program = built["ldl_factor"][0]
    factors = numpy_outputs(program, program.inputs(3))["A"]
    lower = np.tril(factors, -1) + np.eye(len(factors))
    np.testing.assert_allclose(lower * np.diag(factors) @ lower.T, program.inputs(3)["A"])


def test_unknown_names_list_the_choices():
    with pytest.raises(HotloopError, match=r"no kernel `layernorm`.*layer_norm"):
        SUITE.load("layernorm")
    with pytest.raises(HotloopError, match=r"no preset `XL`\. Choose from: tiny, S, M"):
        SUITE.load("layer_norm", "XL")
