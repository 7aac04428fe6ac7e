import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.measure.compare import typical
from hotloop.measure.expected import Checker, Expected
from hotloop.measure.shared import Shared
from hotloop.runtime.layout import Layout


def check(actual, wanted):
    actual, wanted = np.asarray(actual), np.asarray(wanted)
    scale = typical(wanted) if wanted.dtype.kind in "fc" else 0.0
    layout = Layout(wanted.dtype.name, wanted.shape, (1,), wanted.size)
    return Checker("a", layout, Expected(Shared.of(wanted), scale)).check(actual)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    dtype=st.sampled_from([np.float32, np.float64, np.complex64, np.complex128]),
    size=st.integers(1, 100_000),
    exponent=st.integers(-25, 25),
    seed=st.integers(0, 1000),
)
def test_rounding_passes_and_one_wrong_element_is_found(dtype, size, exponent, seed):
    random = np.random.default_rng(seed)
    wanted = (random.uniform(1, 2, size) * random.choice([-1, 1], size) * 10.0**exponent).astype(dtype)
    epsilon = np.finfo(dtype).eps
    actual = (wanted * (1 + random.uniform(-8, 8, size) * epsilon)).astype(dtype)
    assert check(actual, wanted) is None
    position = random.integers(size)
    actual[position] *= 1.0001 if epsilon > 1e-10 else 1 + 1e-9
    assert f"a[{position}] is" in check(actual, wanted).reason


def test_integers_match_exactly():
    assert check([2**62, 5], [2**62, 5]) is None
    assert check([2**62 + 1, 5], [2**62, 5]).status == "wrong"


def test_a_huge_element_does_not_excuse_the_others():
    assert check([1e30, 1.0, 2.1], [1e30, 1.0, 2.0]).status == "wrong"


def test_cancellation_to_nearly_zero_passes():
    assert check([1.0, 2.0, 3e-16, -0.0], [1.0, 2.0, -1e-16, 0.0]) is None


@pytest.mark.parametrize("got", [np.nan, np.inf, -np.inf, 1e308])
@pytest.mark.parametrize("wanted", [np.nan, np.inf, -np.inf, 1e308])
def test_nan_and_infinity_stay_where_they_are(got, wanted):
    assert (check([1 + 1e-15, got], [1.0, wanted]) is None) == (str(got) == str(wanted))
