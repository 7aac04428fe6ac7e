"""Races a float32 product that is written as three loops, and may not call BLAS, against OpenBLAS.

    python benchmarks/matrix_product.py [SIZE]

hotloop's version is the planner's first schedule, without a search. OpenBLAS's is `auto_optimize` of `a @ b`.
"""

import sys
from dataclasses import replace
from statistics import median

import dace

from hotloop.measure.build import build
from hotloop.measure.machine import describe_machine
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.measure.statistics import speedup
from hotloop.programs.load import load_program
from hotloop.schedule.openings import Simplify
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Space
from hotloop.search.baselines import prepare
from hotloop.search.tuner import target_on

N = dace.symbol("N")
THREADS, SECONDS = 2, 10.0


@dace.program
def loops(a: dace.float32[N, N], b: dace.float32[N, N], c: dace.float32[N, N]):
    for i in range(N):
        for j in range(N):
            c[i, j] = 0
            for k in range(N):
                c[i, j] += a[i, k] * b[k, j]


@dace.program
def library(a: dace.float32[N, N], b: dace.float32[N, N], c: dace.float32[N, N]):
    c[:] = a @ b


def main(size):
    program, machine = load_program(loops, {"N": size}), describe_machine(THREADS)
    target = replace(target_on(machine, program.sizes()), blas=False)
    plan = Planner(Space(program).opened(Simplify()), target).plan({})
    (ours,) = build([generate_source(plan.candidate.sdfg())], alone=True)
    baselines = prepare(Space(load_program(library, {"N": size})), original=False)
    with Session(program, baselines.reference, THREADS) as session:
        times = session.race({"hotloop": ours, "OpenBLAS": baselines.auto_optimize}, SECONDS)
    print(f"{machine.cpu}; {machine.blas}\n{plan.candidate.schedule}")
    for name, samples in times.items():
        print(f"{name}: {1e3 * median(samples):.1f} ms, {2e-9 * size**3 / median(samples):.0f} GFLOP/s")
    print(
        "{:.2f} of OpenBLAS's speed ({:.2f} to {:.2f})".format(*speedup(times["OpenBLAS"], times["hotloop"]))
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1024)
