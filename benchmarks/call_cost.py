"""What one call of a tiny loaded kernel costs, in microseconds.

Usage: python benchmarks/call_cost.py
"""

import tempfile
import timeit
from functools import partial
from statistics import median

import dace
import numpy as np

import hotloop

N = dace.symbol("N")


@dace.program
def in_place(a: dace.float64, x: dace.float64[N], y: dace.float64[N]):
    y += a * x


@dace.program
def returning(a: dace.float64, x: dace.float64[N], y: dace.float64[N]):
    return a * x + y


if __name__ == "__main__":
    for program in (in_place, returning):
        with tempfile.TemporaryDirectory() as folder:
            hotloop.tune(program, folder, symbols={"N": 8}, mode="model", max_candidates=1, progress=False)
            call = partial(hotloop.load(folder), 0.5, np.ones(8), np.ones(8))
        print(f"{program.f.__name__}: {median(timeit.repeat(call, number=10_000, repeat=21)) * 100:.2f} us")
