"""Numbers that are Python's on one path and NumPy's on another. HOTLOOP_TEST_PROGRAMS draws more of them."""

import os
from functools import partial
from random import Random

import numpy as np
import pytest

import hotloop
from tests.jit.kernels import assert_like_python, assert_same, kernel_of, outcome
from tests.jit.random_programs import function_of

PROGRAMS, BATCH = int(os.environ.get("HOTLOOP_TEST_PROGRAMS", 300)) // 10, 30
ORIGINS = [
    "V = max(x[K], C)",
    "V = min(C, x[K])",
    "V = x[K] if x[K] > 1 else C",
    "V = C\n    for each in x:\n        if each > 3: V += each",
    "V = C\n    for each in x:\n        V = max(V, each)",
    "V = C\n    for i in range(int(x[K] > 1) * 3):\n        V = x[i]",
    "V = sum(max(each, C) for each in x)",
    "V = float(x[K]) if x[K] > 1 else C",
]
USES = """u; u + v; u * v * 100; u - 1; -u; abs(u - v); 1 / u; u // v; u % 3; u ** 2; (u - 2) ** 0.5; u << 5
u > v; (u > 1) + (v > 1); u & v; ~u; max(u, v); min(u, 2.5); np.abs(u); np.sqrt(u); np.add(u, v); u.real
x + u; x.astype('f4') * u; np.full(3, u); np.array([u, v]); np.where(x > 1, u, v)
int(u); (u, v)[int(x[0] > 1)]"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", range(0, PROGRAMS, BATCH))
def test_a_kernel_gives_pythons_value_and_type_or_gives_up(first):
    compared = 0
    for rng in map(Random, range(first, first + BATCH)):
        dtype = rng.choice(["u1", "i2", "i4", "i8", "f4", "f8", "f8"])
        lines = [
            rng.choice(ORIGINS).replace("V", name).replace("K", place).replace("C", rng.choice(constants))
            for name, place in ("u0", "v1")
            for constants in [["0", "2", "100", "True"] + ["0.0", "2.5"] * ("f" in dtype)]
        ]
        use = rng.choice(USES.replace("\n", ";").split(";"))
        print(dtype, text := "\n    ".join(["def f(x):", *lines, f"return {use}"]))
        f = function_of(text)
        if isinstance(loaded := kernel_of(f, (np.ones(20, dtype),)), Exception):
            continue
        for start in ((0, 0), (0, 120), (120, 0), (7, 7), (1, 3)):
            x = np.array([*start, *[min(start)] * 18], dtype)
            got, wanted = outcome(partial(loaded.launch, f, (x,), {})), outcome(partial(f, x))
            if not isinstance(wanted, Exception):
                assert_same(got, wanted, 1e-6)
                compared += 1
            elif not isinstance(wanted, AttributeError):
                assert isinstance(got, type(wanted))
    assert compared > BATCH


@pytest.mark.parametrize(
    "body",
    [
        "s = 0.0\n    for v in x:\n        s += min(v, 100) + min(v, 100) + 60\n    return s",
        "return x * 0.5 + x * 0.1 - max(x.min(), 10) * 30",
        "for i in range(len(x)):\n        out[i] = (x[i] if x[i] > 0 else 0) - 1",
        "late = 0\n    for v in x * 1.0:\n        if v > 9: late += v\n    return out + late",
        "found = False\n    for v in x:\n        if v > 0: found = v > 1\n    return found is False",
        "if (s := (x * 1.0).max()) < 9: return False, -1\n    return s > 1, s",
    ],
)
def test_later_calls_take_the_other_path(body):
    f = hotloop.jit(function_of(f"def f(x, out):\n    {body}\n"), cache=False)
    for value in (20, 20, 0, 200):
        mine, theirs = ((np.full(5000, value, "u1"), np.arange(5000) + 2**60) for _ in range(2))
        with np.errstate(over="ignore"):
            assert_same((f(*mine), mine), (f.py_func(*theirs), theirs))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_the_usual_clamps_and_sums_are_compiled_in_a_function_that_writes(dtype):
    f = function_of("""\
def f(x):
    for i in range(1, len(x)):
        total = 0
        for k in range(i):
            if x[k] > 2: total += x[k] % 3
        x[i] = max(x[i - 1] - 1, 0) * 2 % 7 + total / 4 + 1 / max(x[i], 1)
    return total
""")
    assert_like_python(kernel_of(f, (np.ones(30, dtype),)), f, lambda: (np.arange(30, dtype=dtype) % 5,))
