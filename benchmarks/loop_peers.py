"""Races each tuned.sdfg of a suite against clang with Polly, and against the suite's own C where it has that.

    python benchmarks/loop_peers.py SUITE PRESET results/tune/NAME rows.csv

Polly gets hotloop's C of the unscheduled program, but without NumPy's temporaries, as one would write it in
C. It is built with and without constant sizes, threads, tiles and Polly's own vectoriser, and the fastest
version counts. It may reorder sums, as hotloop does. Kernels that rows.csv already has are skipped.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

import pandas as pd
from dace import SDFG

from hotloop.codegen.c import obstacle, parameters
from hotloop.codegen.c.kernel import write_kernel
from hotloop.codegen.constants import TYPES
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.c_source import arguments_of, timed_entry
from hotloop.measure.machine import describe_machine
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source
from hotloop.measure.statistics import speedup
from hotloop.programs.suite import open_suite
from hotloop.schedule.draft import Draft, Target
from hotloop.schedule.passes.libraries import open_calls
from hotloop.schedule.passes.normalize import normalize
from hotloop.schedule.space import Space
from hotloop.search.baselines import prepare
from hotloop.support.results import Failure

THREADS, SECONDS, BUILD_SECONDS = 2, 3.0, 60
COMMON = ["-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC", "-w"]
POLLY = ["clang-19", *COMMON, "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]
POLLY += ["-fveclib=libmvec", "-mllvm", "-polly"]
OPTIONS = {
    "": [],
    " stripmine": ["-mllvm", "-polly-vectorizer=stripmine"],
    " untiled": ["-mllvm", "-polly-tiling=false"],
}
PARALLEL = ["-mllvm", "-polly-parallel", "-l:libgomp.so.1"]


def built(command, text, arguments, folder):
    """`text` defines `hotloop_entry` and `hotloop_leave`."""
    name = f"peer{len(list(folder.glob('*.c')))}"
    (source := folder / f"{name}.c").write_text(text + timed_entry(name), encoding="utf-8")
    command = [*command, source, "-lm", "-o", library := source.with_suffix(".so")]
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=BUILD_SECONDS)
    except subprocess.SubprocessError as error:
        return Failure("build_error", type(error).__name__)
    return Binary(Source(name, "", "", False, arguments, ()), str(library))


def polly(start, program, folder):
    normalize(draft := Draft(start, Target(program.sizes(), 1, blas=False), {}))
    open_calls(draft)
    if reason := obstacle(draft.tree):
        return {"polly": Failure("codegen_error", reason)}
    versions = {}
    for is_fixed, is_parallel, option in product((True, False), (True, False), OPTIONS):
        tree = replace(draft.tree, specialized=tuple(program.symbols.items()) * is_fixed)
        code, arguments = write_kernel(tree, None), arguments_of(tree, parameters(tree))
        name = "polly" + " fixed" * is_fixed + " parallel" * is_parallel + option
        command = POLLY + PARALLEL * is_parallel + OPTIONS[option]
        versions[name] = built(command, code.source + code.entry, arguments, folder)
    return versions


def by_hand(file, program, folder):
    """Its `run` takes the function's arguments, and then the other symbols in alphabetical order."""
    tree = Space(program).root.tree
    arguments = arguments_of(tree, [*tree.arguments, *sorted(set(program.symbols) - set(tree.arguments))])
    values = (
        f"args[{n}]" if each.shape is not None else f"*({TYPES[each.dtype]} *)args[{n}]"
        for n, each in enumerate(arguments)
    )
    entry = f"""#include <stdbool.h>
#include <stdint.h>
void run({", ".join("void *" if each.shape is not None else TYPES[each.dtype] for each in arguments)});
const char *hotloop_entry(void **args) {{ return run({", ".join(values)}), (char *)0; }}
void hotloop_leave(void) {{}}
"""
    return built(["gcc", *COMMON, "-fopenmp", file], entry, arguments, folder)


def race(program, tuned, own_c, folder):
    baselines = prepare(Space(program), original=False, auto_optimize=False)
    entries = {"hotloop": build([generate_source(SDFG.from_file(str(tuned)))], alone=True, timeout=600)[0]}
    if own_c:
        entries["hand-scheduled C"] = by_hand(own_c, program, folder)
    entries |= polly(baselines.start, program, folder)
    with Session(program, baselines.reference, THREADS) as session:
        firsts, least_s = {}, float("inf")
        for name, entry in entries.items():
            is_built = isinstance(entry, Binary)
            firsts[name] = session.measure(entry, least_s, min(4 * least_s + 1, 60)) if is_built else entry
            if name.startswith("polly") and firsts[name].status == "ok":
                least_s = min(least_s, firsts[name].median_s)
        versions = [name for name in firsts if name.startswith("polly")]
        best = min(versions, key=lambda name: getattr(firsts[name], "median_s", None) or float("inf"))
        names = [name for name in firsts if name == best or name not in versions]
        times = session.race({name: entries[name] for name in names if firsts[name].status == "ok"}, SECONDS)
    for name in names:
        own = times.get(name, firsts[name])
        row = {
            "contender": name.partition("polly")[0] or "polly",
            "variant": name,
            "waiting": session.waiting,
        }
        if isinstance(own, list):
            gain = speedup(own, times["hotloop"])._asdict()
            yield row | {"status": "ok", "median_ms": 1e3 * median(own), **gain}
        else:
            yield row | {"status": own.status, "reason": own.reason}


def main(path, preset, results, output):
    suite, cpu = open_suite(path), describe_machine(THREADS).cpu
    rows = pd.read_csv(output).to_dict("records") if Path(output).exists() else []
    for name in sorted(set(suite.names) - {row["kernel"] for row in rows}):
        if (tuned := Path(results, name, "tuned.sdfg")).exists():
            own_c = next(Path(path).rglob(f"{name}.c"), None)
            with tempfile.TemporaryDirectory() as folder:
                found = race(suite.load(name, preset), tuned, own_c, Path(folder))
                rows += ({"kernel": name, "preset": preset, **row, "cpu": cpu} for row in found)
            pd.DataFrame(rows).to_csv(output, index=False, float_format="%.5g")
    table = pd.DataFrame(rows)
    print(table.pivot(index="kernel", columns="contender", values="median_ms").to_string())
    for name, ratios in (
        table[table["contender"] != "hotloop"].dropna(subset="ratio").groupby("contender")["ratio"]
    ):
        mean, middle = geometric_mean(ratios), median(ratios)
        print(f"{mean:.2f}x the speed of {name} on {len(ratios)} kernels, and {middle:.2f}x in the median")


if __name__ == "__main__":
    main(*sys.argv[1:])
