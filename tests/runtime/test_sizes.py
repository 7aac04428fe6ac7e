"""Sizes are computed and solved for without SymPy and isl, which serve as the references here."""

from random import Random

import islpy
import pytest
import sympy

from hotloop.runtime.sizes import evaluate, root
from hotloop.support.errors import HotloopError
from hotloop.tree.unsafe import size_condition


def test_a_polynomial_size_gives_back_its_symbol():
    rng, (n, m) = Random(0), sympy.symbols("N M")
    for _ in range(100):
        size = sympy.expand(sum(rng.randint(1, 9) * n**power for power in range(rng.randint(2, 4))) * m - 3)
        values = {"N": rng.choice((1, 7, 1000, 40_000)), "M": rng.randint(1, 50)}
        actual = int(size.subs(values))
        assert evaluate(str(size), values) == actual
        assert root(str(size), actual, {"M": values["M"]}) == {"N": values["N"]}
        assert root(str(size), actual, {}) is None


@pytest.mark.parametrize(
    "size, actual, expected",
    [("2*N", 7, None), ("N/2", 4, 8), ("int_floor(N, 2)", 4, None), ("N + 5", 3, -2), ("N*(N + 1)/2", 10, 4)],
)
def test_only_a_certain_value_is_taken(size, actual, expected):
    assert root(size, actual, {}) == (expected and {"N": expected})


@pytest.mark.parametrize(
    "condition",
    [
        "of_N > of_M",
        "of_N mod 3 = 1 or of_M < -1",
        "exists i: 2i >= of_N and 3i <= of_M",
        "true",
        "of_N = 2of_M",
    ],
)
def test_a_condition_holds_for_the_sizes_in_its_set(condition):
    text = f"[of_N, of_M] -> {{ : {condition} }}"
    spelled = size_condition(text)
    for n in range(-4, 8):
        for m in range(-4, 8):
            point = islpy.Set(f"[of_N, of_M] -> {{ : of_N = {n} and of_M = {m} }}")
            assert bool(evaluate(spelled, {"N": n, "M": m})) == point.is_subset(islpy.Set(text))


def test_a_size_is_never_run_as_python():
    with pytest.raises(HotloopError, match="cannot be computed"):
        evaluate("len('abc')", {})
