import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.linalg import hilbert

from hotloop.programs.given import CHANGE, GivenInputs, perturb
from hotloop.programs.signature import Layout

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def near(array, seed=1):
    return perturb(array, np.random.default_rng(seed))


@QUICK
@given(arrays(st.sampled_from([np.float32, np.float64]), array_shapes(max_dims=3)))
def test_any_values_move_little_and_keep_their_class(array):
    result = near(array)
    assert result.dtype == array.dtype
    np.testing.assert_array_equal(np.sign(result), np.sign(array))
    np.testing.assert_allclose(result, array, rtol=CHANGE * 1.03, atol=np.finfo(array.dtype).tiny)


@QUICK
@given(
    arrays(np.float64, array_shapes(min_side=2), elements=st.floats(-1e6, 1e6), unique=True), st.booleans()
)
def test_order_along_an_axis_is_kept(array, descending):
    sign = -1 if descending else 1
    assert (np.diff(sign * near(sign * np.sort(array, axis=0)), axis=0) >= 0).all()


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_nearly_singular_matrix_stays_positive_definite(seed):
    signs = np.array([1, -1, -1, 1, -1, 1, 1, 1, -1])
    matrix = hilbert(9) * np.outer(signs, signs)
    result = near(matrix, seed)
    assert (result == result.T).all() and (result != matrix).all()
    np.linalg.cholesky(result)


def test_hermitian_batches_stay_hermitian():
    halves = np.random.default_rng(0).normal(size=(3, 5, 10)).view(complex)
    result = near(halves + halves.conj().swapaxes(1, 2))
    assert (result == result.conj().swapaxes(1, 2)).all()


def test_values_change_within_their_range():
    array = np.random.default_rng(0).uniform(1, 2, 200_000)
    result = near(array)
    assert (result != array).mean() > 0.99
    assert (result.min(), result.max()) == (array.min(), array.max())


def test_seeds_vary_float_arrays_only_and_copies_are_fresh():
    values = {"x": np.array([3.0, 1.0, 2.0]), "index": np.array([2, 0, 1]), "step": np.array(0.5)}
    layouts = {name: Layout(value.dtype, value.shape, (1,) * value.ndim) for name, value in values.items()}
    inputs = GivenInputs(values, layouts)
    inputs(0)["x"][:] = 0
    assert inputs(0)["x"].tolist() == [3, 1, 2]
    assert inputs(1)["x"].tolist() == inputs(1)["x"].tolist() != inputs(2)["x"].tolist()
    assert (inputs(1)["index"].tolist(), inputs(1)["step"]) == ([2, 0, 1], 0.5)
