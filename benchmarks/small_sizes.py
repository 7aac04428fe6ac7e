"""Checks a run's tuned programs at sizes that they were not tuned for: 1, 2, 13, and mixtures of these.

Usage: python benchmarks/small_sizes.py results/tune/SUITE FOLDER_OF_THE_SUITE
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path

from dace import SDFG

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.server import Server
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.programs.load import load_program
from hotloop.programs.npbench import Benchmark, read_benchmarks
from hotloop.programs.program import Program
from hotloop.support.errors import HotloopError

PRIME = 13


def size_sets(names: list[str]) -> list[dict[str, int]]:
    uniform = [dict.fromkeys(names, size) for size in (1, 2, PRIME)]
    mixed = [dict.fromkeys(names, PRIME) | {name: size} for name in names for size in (1, 2)]
    return uniform + mixed * (len(names) > 1) if names else []


def resized(benchmark: Benchmark, program: Program, sizes: dict[str, int]) -> Iterator[Program]:
    """With the arrays of the suite's initialiser, and then with made-up ones."""
    presets = {"small": benchmark.presets["S"] | sizes}
    with suppress(HotloopError):
        own = replace(benchmark, info=benchmark.info | {"parameters": presets}).load("small")
        if own.sizes() == sizes:
            yield own
    scalars = {name: value for name, value in program.inputs(0).items() if isinstance(value, Real)}
    with suppress(HotloopError):
        yield load_program(program.sdfg, scalars | sizes)


def check(benchmark: Benchmark, tuned: Path, server: Server) -> Iterator[str]:
    program = benchmark.load("S")
    reference, ours = build([generate_source(program.sdfg), generate_source(SDFG.from_file(str(tuned)))])
    if not (isinstance(reference, Binary) and isinstance(ours, Binary)):
        yield "not built"
        return
    for sizes in size_sets(sorted(program.sizes())):
        verdict = "nothing to check"  # The original fails at these sizes, or changes nothing.
        for small in resized(benchmark, program, sizes):
            with suppress(HotloopError), Session(small, reference, 2, server=server) as session:
                if failure := session.verify(ours, seeds=(0,)):
                    print(f"{program.name} at {sizes}: {failure.status}: {failure.reason}")
                verdict = "wrong" if failure else "right"
                break
        yield verdict


def main(results: str, folder: str) -> int:
    suite, total = read_benchmarks(Path(folder)), Counter[str]()
    with Server(2) as server:
        for tuned in sorted(Path(results).glob("*/tuned.sdfg")):
            counts = Counter(check(suite[tuned.parent.name], tuned, server))
            print(tuned.parent.name, dict(counts), flush=True)
            total += counts
    print("all", dict(total))
    return int(total["wrong"] + total["not built"] > 0 or not total["right"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
