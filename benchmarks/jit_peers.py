"""Times a folder of plain functions under hotloop.jit and its peers, each in a process of its own.

    python benchmarks/jit_peers.py FOLDER results.csv [CONTENDER ...]

The folder is a plain suite (docs/workflow.md). Run it on an idle machine, with Pythran and JAX installed. It
goes on from the rows that the file already has. BUDGET sets the seconds of the contender `tuned`.
"""

import copy
import csv
import importlib.util
import inspect
import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hotloop
from hotloop.measure.memory import keep_heap
from hotloop.programs.functions import function_files, load_call

PEERS = ("numba", "pythran", "jax", "torch")
CONTENDERS = ("numpy", "jit", "tuned", *(f"{peer} {how}" for peer in PEERS for how in ("serial", "parallel")))
COLUMNS = ("function", "contender", "status", "first_call_s", "median_ms")
# torch.compile unrolls Python's loops, which on many of these functions would take hours.
CPU_SECONDS = dict.fromkeys(PEERS, 120) | {"torch": 30}
TIMED_S, TOLERANCE = 0.35, 1e-3
TUNED_S = int(os.environ.get("BUDGET", 30))


def numba_version(function, args, parallel):
    import numba

    for name, value in list(function.__globals__.items()):
        if inspect.isfunction(value) and value.__globals__ is function.__globals__:
            function.__globals__[name] = numba.njit(value, parallel=parallel)
    return function.__globals__[function.__name__]


def pythran_type(value):
    if isinstance(value, tuple):
        return f"({', '.join(map(pythran_type, value))})"
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}[{','.join(':' * value.ndim)}]"
    return type(value).__name__


def pythran_version(function, args, parallel):
    source = inspect.getsource(sys.modules[function.__module__]).partition("\ndef inputs(")[0]
    with tempfile.TemporaryDirectory() as folder:
        export = f"#pythran export {function.__name__}({', '.join(map(pythran_type, args))})\n"
        Path(folder, "built.py").write_text(export + source)
        Path(folder, "rc").write_text("[compiler]\nblas=openblas\n")
        flags = ["-O3", "-march=native", "-DUSE_XSIMD", *["-fopenmp"] * parallel]
        command = [sys.executable, "-m", "pythran.run", *flags, "built.py", "-o", "built.so"]
        subprocess.run(command, cwd=folder, check=True, env=os.environ | {"PYTHRANRC": f"{folder}/rc"})
        spec = importlib.util.spec_from_file_location("built", f"{folder}/built.so")
        return getattr(importlib.util.module_from_spec(spec), function.__name__)


def jax_version(function, args, parallel):
    """Its arguments are on the device already, so no copy is timed."""
    if not parallel:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax

    jax.config.update("jax_enable_x64", True)
    for name, value in list(function.__globals__.items()):
        if value is np or (name[0] != "_" and getattr(np, name, None) is value and hasattr(jax.numpy, name)):
            function.__globals__[name] = jax.numpy if value is np else getattr(jax.numpy, name)
    static = [n for n, each in enumerate(args) if isinstance(each, int | np.integer | tuple)]
    compiled = jax.jit(function, static_argnums=static)
    placed = [jax.numpy.asarray(each) if isinstance(each, np.ndarray) else each for each in args]
    return lambda *_: jax.block_until_ready(compiled(*placed))


def torch_version(function, args, parallel):
    import torch

    if not parallel:
        torch.set_num_threads(1)
    return torch.compile(function)


def arrays(value):
    if isinstance(value, tuple | list | dict):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return [array for part in parts for array in arrays(part)]
    return [] if value is None else [np.asarray(value).astype(complex)]


def matches(got, wanted):
    def is_close(one, other):
        finite = np.isfinite(other)
        if one.shape != other.shape or (np.isfinite(one) != finite).any():
            return False
        return np.linalg.norm(one[finite] - other[finite]) <= TOLERANCE * (np.linalg.norm(other[finite]) or 1)

    got, wanted = arrays(got), arrays(wanted)
    return len(got) == len(wanted) and all(map(is_close, got, wanted))


def outcome(function, args):
    return function(*(own := copy.deepcopy(args))), own


def median_seconds(function, args):
    """Arguments that it writes are restored between the calls."""
    own = outcome(function, args)[1]
    pairs = [pair for pair in zip(own, args, strict=True) if isinstance(pair[0], np.ndarray)]
    written = pairs if not all(np.array_equal(*pair) for pair in pairs) else []
    times, end = [], time.perf_counter() + TIMED_S
    while len(times) < 3 or (time.perf_counter() < end and len(times) < 2000):
        for array, original in written:
            array[...] = original
        begin = time.perf_counter()
        function(*own)
        times.append(time.perf_counter() - begin)
    return statistics.median(times)


def measure(file, contender):
    keep_heap()  # Only hotloop keeps its temporaries, so page faults would flatter it.
    name, _, how = contender.partition(" ")
    if how:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS[name],) * 2)
    call = load_call(f"{file}:{Path(file).stem}")
    function, args = call.function, call.args
    wanted, begin = outcome(function, args), time.perf_counter()
    if how:
        function = globals()[f"{name}_version"](function, args, how == "parallel")
    elif name != "numpy":
        function = hotloop.jit(function)
    outcome(function, args)
    first = time.perf_counter() - begin
    if name == "torch" and not sys.modules["torch._dynamo.utils"].counters["stats"]["unique_graphs"]:
        return {"status": "failed"}  # It has left all of the function to Python.
    if name == "tuned":
        function.tune(*args, budget=TUNED_S)
    if not matches(outcome(function, args), wanted):
        return {"status": "wrong"}
    return {
        "status": "ok",
        "first_call_s": f"{first:.3g}",
        "median_ms": f"{1e3 * median_seconds(function, args):.4g}",
    }


def row_of(file, contender):
    before = os.times()
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--one", str(file), contender]
        # Numba multiplies with SciPy's OpenBLAS, whose idle threads would spin on the CPUs of its own.
        own = {"XDG_CACHE_HOME": cache} | ({"OPENBLAS_THREAD_TIMEOUT": "4"} if "numba" in contender else {})
        child = subprocess.run(command, capture_output=True, text=True, env=os.environ | own)
    if child.returncode == 0:
        return json.loads(child.stdout.splitlines()[-1])
    spent = sum(os.times()[2:4]) - sum(before[2:4])
    is_late = child.returncode == -signal.SIGKILL or spent > CPU_SECONDS.get(contender.split()[0], np.inf)
    return {"status": "timeout" if is_late else "failed"}


def summarise(table):
    """A peer has the better of its two settings, and NumPy's time where both fail."""
    import pandas as pd

    rows = pd.read_csv(table)
    times = rows.groupby(["function", rows["contender"].str.split().str[0]])["median_ms"].min().unstack()
    for own in times.columns.intersection(["jit", "tuned"]):
        for other in times.columns.difference(["jit", "tuned"]):
            every = times[other].fillna(times["numpy"]) / times[own]
            taken = every[times[other].notna()]
            texts = (
                f"{np.exp(np.log(r).mean()):.3g} (median {r.median():.3g}) on {len(r)}"
                for r in (every, taken)
            )
            print(f"{own} over {other}: {', and '.join(texts)}; the lowest is {every.min():.2f}")


def main(folder, output, *contenders):
    table = Path(output)
    if not table.exists():
        table.write_text(",".join(COLUMNS) + "\n")
    done = {(row["function"], row["contender"]) for row in csv.DictReader(table.read_text().splitlines())}
    for name, file in function_files(Path(folder)).items():
        for contender in (each for each in contenders or CONTENDERS if (name, each) not in done):
            row = row_of(file, contender)
            with table.open("a", newline="") as rows:
                csv.DictWriter(rows, COLUMNS, lineterminator="\n").writerow(
                    {"function": name, "contender": contender} | row
                )
    summarise(table)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(*sys.argv[1:])
