"""Random programs against NumPy. HOTLOOP_TEST_PROGRAMS=20000 has `make release-check` draw that many."""

import os

import pytest

from tests.jit.kernels import assert_like_python, kernel_of, takes
from tests.jit.random_programs import arguments, function_of, source

PROGRAMS = int(os.environ.get("HOTLOOP_TEST_PROGRAMS", 300))
BATCH = max(30, PROGRAMS // 200)
"""Among hundreds of small batches, a few would compile no more than half of their programs by chance."""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "first",
    [
        pytest.param(n, marks=[pytest.mark.slow] * (n > 0) + [pytest.mark.release] * (n >= 2 * BATCH))
        for n in range(0, PROGRAMS, BATCH)
    ],
)
def test_a_kernel_gives_what_numpy_gives(first):
    compared = 0
    for seed in range(first, first + BATCH):
        print(seed, text := source(seed), sep="\n")
        function = function_of(text)
        if not isinstance(loaded := kernel_of(function, arguments(seed), seed % 10 == 0), Exception):
            compared += 1
            for stretch in (0, 1, 30):
                if not stretch or takes(loaded, function, arguments(seed, stretch)):
                    assert_like_python(loaded, function, lambda at=(seed, stretch): arguments(*at))
    assert compared > BATCH / 2
