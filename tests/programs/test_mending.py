import dace
import numpy as np
import pytest

from hotloop.programs.load import load_program

Matrix, Row = dace.float64[4, 4], dace.float64[4]


def rows(A: Matrix, x: Row):
    A += x


def columns(A: Matrix, x: Row):
    A /= x[:, np.newaxis]


def part(A: dace.float64[3, 5, 4], x: Row):
    A[1, 1::2, 1:] -= 2 * x[1:]


def column_as_row(A: Matrix, B: Matrix):
    A *= B[:, 0]


@pytest.mark.parametrize("function", [rows, columns, part, column_as_row])
def test_updates_broadcast_as_in_numpy(run_sdfg, function):
    program = load_program(dace.program(function))
    expected = program.inputs(0)
    function(**expected)
    np.testing.assert_allclose(run_sdfg(program.sdfg, program.inputs(0))["A"], expected["A"])
