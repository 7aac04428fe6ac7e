"""Races NPBench's jacobi_2d, heat_3d and fdtd_2d, as hotloop tuned them, against Devito.

    python benchmarks/devito_stencils.py NPBENCH PRESET results/tune/NAME PYTHON

Devito needs other versions of hotloop's dependencies, so PYTHON is that of an environment of its own. The two
processes take turns. Devito picks its block sizes by autotuning, and its time is that of its C alone.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

ROUNDS = 7
ENVIRONMENT = {"OMP_NUM_THREADS": "2", "DEVITO_LANGUAGE": "openmp", "DEVITO_LOGGING": "ERROR"}


def equations(name, given):
    """Devito's equations, its number of steps, and for each array where its first and last values are."""
    from devito import Eq, Function, Grid, SubDomain, TimeFunction

    shape = given["hz" if name == "fdtd_2d" else "A"].shape
    grid = Grid(shape=shape, dtype=np.float64)

    def region(label, *sides):
        def define(_, axes):
            return {axis: side or axis for axis, side in zip(axes, sides, strict=True)}

        return type(label, (SubDomain,), {"name": label, "define": define})(grid=grid)

    if name != "fdtd_2d":
        u, steps = TimeFunction(name="u", grid=grid, space_order=2), 2 * (int(given["TSTEPS"]) - 1)
        pairs = [
            u.subs(axis, axis + axis.spacing) + u.subs(axis, axis - axis.spacing) for axis in grid.dimensions
        ]
        new = (
            0.2 * (u + sum(pairs))
            if name == "jacobi_2d"
            else u + sum(0.125 * (pair - 2 * u) for pair in pairs)
        )
        inside = region("inside", *[("middle", 1, 1)] * len(shape))
        return [Eq(u.forward, new, subdomain=inside)], steps, {"A": u.data[0], "B": u.data[1]}
    # With one buffer, each field is updated in place.
    ex, ey, hz = (
        TimeFunction(name=each, grid=grid, time_order=0, space_order=2) for each in ("ex", "ey", "hz")
    )
    (x, y), t, steps = grid.dimensions, grid.stepping_dim, len(given["_fict_"])
    source = Function(name="source", dimensions=(grid.time_dim,), shape=(steps,), dtype=np.float64)
    source.data[:] = given["_fict_"]
    curl = ex[t, x, y + 1] - ex + ey[t, x + 1, y] - ey
    found = [
        Eq(ey[t, 0, y], source),
        Eq(ey, ey - 0.5 * (hz - hz[t, x - 1, y]), subdomain=region("lower", ("middle", 1, 0), None)),
        Eq(ex, ex - 0.5 * (hz - hz[t, x, y - 1]), subdomain=region("right", None, ("middle", 1, 0))),
        Eq(hz, hz - 0.7 * curl, subdomain=region("cells", ("middle", 0, 1), ("middle", 0, 1))),
    ]
    return found, steps, {"ex": ex.data[0], "ey": ey.data[0], "hz": hz.data[0]}


def serve(name, folder):
    """Runs once for each line that it reads, and prints the seconds."""
    from devito import Operator

    given = dict(np.load(Path(folder, "inputs.npz")))
    found, steps, fields = equations(name, given)
    operator = Operator(found)
    operator.apply(time_m=0, time_M=steps - 1, autotune="aggressive")
    blocks = next((each.get("tuned", {}) for each in operator._state.get("autotuning", ())), {})
    for number, _ in enumerate(sys.stdin):
        for key, field in fields.items():
            field[:] = given[key]
        summary = operator.apply(time_m=0, time_M=steps - 1, **blocks)
        if not number:
            np.savez(Path(folder, "outputs.npz"), **fields)
        print(sum(summary.timings.values()), flush=True)


def race(program, tuned, python, folder):
    from dace import SDFG

    from hotloop.measure.binary import Kernel
    from hotloop.measure.build import build
    from hotloop.measure.source import generate_source

    given = {**program.symbols, **program.inputs(0)}
    np.savez(Path(folder, "inputs.npz"), **given)
    arrays = {name: value.copy() for name, value in given.items() if isinstance(value, np.ndarray)}
    kernel = Kernel(build([generate_source(SDFG.from_file(str(tuned)))], alone=True)[0], given | arrays)
    command, ours, theirs = [python, __file__, "serve", tuned.parent.name, folder], [], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as devito:
        for _ in range(ROUNDS + 1):
            print(file=devito.stdin, flush=True)
            theirs.append(float(devito.stdout.readline()))
            time.sleep(0.1)  # Idle threads spin for a while.
            for name, array in arrays.items():
                array[:] = given[name]
            ours.append(kernel())
            time.sleep(0.1)
    for name, values in np.load(Path(folder, "outputs.npz")).items():
        np.testing.assert_allclose(values, arrays[name], rtol=1e-9, atol=1e-9 * np.abs(values).mean())
    return ours[1:], theirs[1:]


def main(path, preset, results, python):
    from hotloop.measure.statistics import speedup
    from hotloop.programs.suite import open_suite

    for name in ("jacobi_2d", "heat_3d", "fdtd_2d"):
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = race(
                open_suite(path).load(name, preset), Path(results, name, "tuned.sdfg"), python, folder
            )
        gain = "{:.2f}x ({:.2f} to {:.2f})".format(*speedup(theirs, ours))
        print(f"{name}: hotloop {1e3 * median(ours):.0f} ms, Devito {1e3 * median(theirs):.0f} ms, {gain}")


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    serve(*sys.argv[2:]) if sys.argv[1] == "serve" else main(*sys.argv[1:])
