"""Kernels give a zero the sign that Python and NumPy give it."""

import numpy as np
import pytest

from hotloop.dispatch.planning import first_choice
from hotloop.importers.python.function import import_call
from tests.jit.kernels import kernel_of
from tests.jit.random_programs import function_of

ROWS = """for i in range(len(x)):
  s = x[i, 0]
  for j in range(x.shape[1]):
   {}
  y[i, 0] = s
 return y"""
PRODUCT = """w = np.ones_like(x)
 for i in range(len(x)):
  for j in range(len(x)):
   for k in range(len(x)):
    y[i, j] {}= x[i, k] * w[k, j]
 return y"""


def zeros(rng, dtype):
    """Mostly of one sign, and with some rows that are mostly negative numbers."""
    found = np.empty((48, 48), dtype)
    for part in (found.real, found.imag) if found.dtype.kind == "c" else (found,):
        part[:] = np.where(rng.random(part.shape) < rng.choice([0, 1, 0.5], (48, 1)), 0.0, -0.0)
        part[40:] = np.where(rng.random((8, 48)) < 0.8, -1, part[40:])
    return found


@pytest.mark.parametrize(
    "body, dtype",
    [
        (PRODUCT.format("+"), "f8"),
        (PRODUCT.format("-"), "f4"),
        (PRODUCT.format("+"), "c16"),
        (ROWS.format("s += x[i, j]"), "c16"),
        (ROWS.format("s *= x[i, j] - 1"), "c16"),
        ("return x.mean(1), x.mean(0), (x - 1).prod(1), (x - 1).prod(0), x / 2, x / (y - 2j)", "c16"),
        (
            "return x / (y - 1), np.reciprocal(x - 1), np.reciprocal(x + 2j), (x - 1)**-1, -1 / (x - 2)",
            "c8",
        ),
        (ROWS.format("s = complex(x[i, j]) / complex(x[j, i] - 2) / 2"), "c16"),
        (ROWS.format("s = max(s, x[i, j])"), "f8"),
        ("return np.array([min(-row) for row in x])", "f4"),
        ("return np.clip(x, 0, 1), np.clip(x, -1, -0.0), np.clip(x, y, 1), np.clip(x, 0, None)", "f8"),
        ("return np.median(x, 1), np.median(x[:, :5], 1), x**0.5, x.sum(1), x @ np.ones_like(x)", "f8"),
        ("return np.array([np.dot(row[: len(y) - 47], np.ones(len(y) - 47)) for row in x])", "f8"),
    ],
)
def test_signs_of_zeros(body, dtype):
    f, rng = function_of(f"def f(x, y):\n {body}\n"), np.random.default_rng(0)
    x, y = zeros(rng, dtype), zeros(rng, dtype)
    with np.errstate(invalid="ignore"):
        results = kernel_of(f, (x, y)).launch(f, (x, y.copy()), {}), f(x, y.copy())
    for got, wanted in zip(*(each if isinstance(each, tuple) else [each] for each in results), strict=True):
        got, wanted = (each.view(each.real.dtype) for each in (got, wanted))
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("term", ["abs(x[i, j] - y[i, j])", "x[i, j] ** 2 + y[i, j]"])
def test_an_extreme_of_terms_that_cannot_be_a_negative_zero_runs_in_lanes(term):
    f = function_of(f"def f(x, y):\n {ROWS.format(f's = max(s, {term})')}\n")
    candidate = first_choice(import_call(f, tuple(np.ones((2, 500, 500)).copy()), {}), by_the_model=False)
    assert "lanes" in {action.name for action in candidate.schedule.actions}


def test_complex_quotients_of_special_values():
    parts = [0.0, -0.0, 1e-310, -1.0, 4.0, 1e308, np.inf, np.nan]
    z = np.array([complex(x, y) for x in parts for y in parts])
    f = function_of("def f(z):\n return z[:, None] / z\n")
    with np.errstate(all="ignore"):
        got, wanted = kernel_of(f, (z,)).launch(f, (z,), {}).view("f8"), f(z).view("f8")
    np.testing.assert_allclose(got, wanted, rtol=1e-15)
    np.testing.assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))
