"""Kernels at values and sizes that random programs seldom reach."""

import numpy as np
import pytest

import hotloop
from hotloop.dispatch.glue import kernel_source
from hotloop.dispatch.planning import first_choice
from hotloop.importers.python.function import import_call
from tests.jit.kernels import assert_like_python, assert_same, kernel_of
from tests.jit.random_programs import function_of

RNG = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, 3.0, -7.5, 1e-310, 1e-200, 1e18, -1e200, 1e308, np.inf, -np.inf, np.nan]


def computed(expression, *args):
    """By the kernel, and by NumPy."""
    f = function_of(f"def f(x, y=None):\n    return {expression}\n")
    with np.errstate(all="ignore"):
        return kernel_of(f, args).launch(f, args, {}), f(*args)


@pytest.mark.parametrize(
    "body",
    [
        "return np.where(x > 0, y, 0)",
        "return np.where(x > 0, y[:, ::-1], x)",
        "for i in range(len(x)):\n  for k in range(x.shape[1]):\n   x[i, k] = y[i, k] if x[i, k] > 0 else 0.",
        "for i in range(len(x)):\n  for k in range(3):\n   x[i, k] = y[i // 1, k] if x[i, k] > 0 else 0.0",
    ],
)
@pytest.mark.parametrize("width", [3, 16])
def test_choices_along_a_short_axis_which_gcc_would_mask_wrongly(body, width):
    f = function_of(f"def f(x, y):\n {body}\n")

    def arguments():
        return tuple(np.random.default_rng(0).normal(size=(2, 300, width)).copy())

    assert_like_python(kernel_of(f, arguments()), f, arguments)


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_negative_floats_wrap_around_in_unsigned_types(dtype):
    x = np.tile([-1.5, -300.0, -0.5, 7.9, 1e19 if dtype == "u8" else 300.0], 20)
    got, _ = computed(f"x.astype('{dtype}'), np.full_like(y, -1.5)", x, np.zeros(3, dtype))
    count = np.iinfo(dtype).max + 1
    assert [each.tolist() for each in got] == [[int(value) % count for value in x], [count - 1] * 3]


@pytest.mark.parametrize("call", ["convolve(x, y)", "convolve(x, y, 'same')", "correlate(x, y, 'same')"])
def test_an_infinite_weight_meets_no_padding(call):
    got, wanted = computed(f"np.{call}", np.arange(1.0, 9.0), np.array([np.inf, 2.0, 3.0, 4.0]))
    assert not np.isnan(wanted).any()
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("write", ["pass", "x[0] += 1"])
@pytest.mark.parametrize(
    "items",
    [
        "[v for v in x if v > n]",
        "[v for v in x[x > n]]",
        "[x * 0.5 for _ in range(30 - n)]",
        "range(30 - n)",
        "range(x[-1] - n)",
    ],
)
def test_an_array_of_no_items_is_a_float64_vector(items, write):
    f = hotloop.jit(function_of(f"def f(x, n):\n    {write}\n    return np.array({items})"), cache=False)
    for n in (3, 4, 50, 50, 5):
        assert_same(f(np.arange(40), n), f.py_func(np.arange(40), n))


def test_copies_of_copies_which_gcc_would_reorder():
    x = np.asfortranarray(RNG.integers(-5, 5, (40, 17)))
    np.testing.assert_equal(*computed("(y := x[(x > 0).astype(int) - 1]), y.flatten()", x))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_remainders_are_exact(dtype):
    y = (RNG.normal(size=5000) * 10.0 ** RNG.integers(-3, 4, 5000)).astype(dtype)
    x = y * RNG.integers(-999, 999, 5000).astype(dtype)
    with np.errstate(all="ignore"):
        pairs = [(np.nextafter(x, x * side), y) for side in (0, 1, 2)] + [
            np.meshgrid(*np.array([SPECIAL] * 2, dtype))
        ]
    for pair in pairs:
        got, wanted = computed("x % y", *pair)
        np.testing.assert_array_equal(got, wanted)
        assert np.array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("bits", [8, 49, 63])
def test_whole_quotients_are_exact(bits):
    x, y = (RNG.integers(-(2**bits), 2**bits, 5000) >> RNG.integers(0, bits, 5000) for _ in range(2))
    np.testing.assert_array_equal(*computed("x // y, x % y, x % 7", x, y | (bits > 8)))


@pytest.mark.parametrize("name", ["exp", "sqrt", "sin", "cos", "abs"])
def test_complex_functions(name):
    parts = [each for each in SPECIAL if abs(each) < 1e18 or name in ("sqrt", "abs")] + [
        709.9 * (name == "exp")
    ]
    z = np.array([complex(x, y) for x in parts for y in parts if 1e-310 not in (x, y)])
    got, wanted = computed(f"np.{name}(x)", z)
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    np.testing.assert_allclose(got[finite], wanted[finite], rtol=1e-14)


def test_what_is_exact_in_numpy_stays_exact():
    k = np.arange(1.0, 23.0).repeat(8)
    text = "np.hypot(5 * x, 12 * x), np.log2(2**x), np.log10(10**x), np.exp2(x), 2**x, np.exp(0 * x)"
    np.testing.assert_array_equal(*computed(text, k))
    powers = np.arange(-300, 300)
    np.testing.assert_array_equal(
        computed("np.log10(x)", np.array([float(f"1e{n}") for n in powers]))[0], powers
    )


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_exp_down_to_zero(dtype):
    x = np.r_[np.linspace(-800, 0, 4001), -np.inf, np.nan, -1e30, np.inf][::-1].astype(dtype)
    np.testing.assert_allclose(*computed("np.exp(x)", x), rtol=1e-6, atol=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("length", [5, 40, *(pytest.param(n, marks=pytest.mark.release) for n in (41, 1000))])
def test_medians_with_ties_and_nan(length):
    x = RNG.normal(size=(9, length))
    x[1], x[2], x[3], x[4, 2], x[5, 1] = 1, np.sort(x[2]), x[3].round(), np.nan, np.inf
    np.testing.assert_array_equal(*computed("np.median(x, 1), np.median(x.T, 0)", x))
    np.testing.assert_allclose(*computed("np.percentile(x[:5], [0, 30, 99.5, 100], axis=1)", x), rtol=1e-14)


def test_a_chain_of_temporaries_takes_turns_in_two_blocks():
    f = function_of("def f(x):\n" + "    x = np.cumsum(x[::-1]) / x.sum()\n" * 6 + "    return x.max()\n")
    found = import_call(f, (RNG.random(5000),), {})
    assert "hl_spare[2];" in kernel_source(found, first_choice(found).tree, [])[0]
    assert_like_python(kernel_of(f, (RNG.random(5000),)), f, lambda: (np.linspace(1, 2, 5000),))


@pytest.mark.parametrize("unevenness", [0, 0.12, 0.45])
@pytest.mark.parametrize("length", [2, 3, 50])
def test_interpolation_at_and_between_the_points_of_a_grid(length, unevenness):
    grid = 0.1 * (np.arange(length) + RNG.uniform(-unevenness, unevenness, length)) - 1
    x = np.r_[grid, np.nextafter(grid, 9), np.nextafter(grid, -9), RNG.uniform(-2, 5, 500), SPECIAL]
    got, wanted = computed("np.interp(x, y[0], y[1], left=7)", x, np.stack([grid, RNG.normal(size=length)]))
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-14)
