"""Whether this machine can build, run and time programs, and what to do where it cannot."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from hotloop.codegen.toolchain import Toolchain, find_openblas, find_toolchain
from hotloop.measure.machine import available_cpus, cpu_name
from hotloop.measure.statistics import noise
from hotloop.support.cache import REMEDY, Cache, cache_home
from hotloop.support.errors import HotloopError

_EXTRAS = {
    "numba": "numba",
    "docc": "docc",
    "hub": "transformers",
    "tensorflow": "tensorflow",
    "tvm": "tvm",
    "onnx": "onnxruntime",
}
_NOISY, _STALL, _MANY_STALLS = 0.05, 1.5, 0.05
_PROBE = """
#include <omp.h>
#include <stdio.h>
int main() {
    int threads = 0;
    #pragma omp parallel reduction(+ : threads)
    threads += 1;
    printf("%d\\n", threads);
    for (double end = omp_get_wtime() + 1, begin; (begin = omp_get_wtime()) < end;) {
        #pragma omp parallel
        for (volatile double x = 0; x < 2e5;) x = x + 1;
        printf("%g\\n", omp_get_wtime() - begin);
    }
}
"""


class Finding(NamedTuple):
    subject: str
    level: Literal["ok", "absent", "warning", "error"]
    """After an error nothing can be tuned. After a warning the numbers should not be published."""
    text: str


def examine() -> Iterator[Finding]:
    yield Finding("machine", "ok", f"{cpu_name()}, with {available_cpus()} CPUs for this process")
    usual = cache_home()
    try:
        with tempfile.TemporaryDirectory(dir=(folder := Cache("binaries").folder)) as scratch:
            if folder.parent == usual:
                yield Finding("cache", "ok", str(usual))
            else:
                yield Finding(
                    "cache", "warning", f"{usual} is unusable, so it is in {folder.parent}. {REMEDY}"
                )
            yield from _tools(Path(scratch))
    except OSError as error:
        yield Finding("cache", "error", f"{error.filename}: {error.strerror}. {REMEDY}")
    for extra, module in _EXTRAS.items():
        if not importlib.util.find_spec(module):
            yield Finding(extra, "absent", f"Optional. Install hotloop with the extra `{extra}`.")
        elif extra == "docc" and not shutil.which("clang++-21"):
            yield Finding(extra, "absent", "Optional. Put clang++-21 on PATH (conda-forge: clangxx=21).")
        else:
            yield Finding(extra, "ok", "installed")


def _tools(scratch: Path) -> Iterator[Finding]:
    try:
        toolchain = find_toolchain()
    except HotloopError as error:
        yield Finding("compiler", "error", str(error))
        return
    yield Finding("compiler", "ok", toolchain.version)
    yield _blas(find_openblas())
    try:
        threads, *times = map(float, _run_probe(toolchain, scratch).split())
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().partition("\n")[0][:200]
        yield Finding("OpenMP", "error", f"{cause}. Use g++, or install your compiler's OpenMP library.")
        return
    if threads > available_cpus():
        yield Finding("OpenMP", "warning", f"{threads:.0f} threads share the CPUs. Unset OMP_NUM_THREADS.")
    else:
        yield Finding("OpenMP", "ok", f"{threads:.0f} thread{'s' * (threads > 1)}")
    yield timing(times)


def _run_probe(toolchain: Toolchain, scratch: Path) -> str:
    program = scratch / "probe"
    command = [toolchain.compiler, *toolchain.flags, "-x", "c++", "-", "-o", str(program)]
    subprocess.run(command, input=_PROBE, capture_output=True, text=True, check=True)
    environment = {"OMP_PROC_BIND": "true", **os.environ}
    return subprocess.run([program], capture_output=True, text=True, check=True, env=environment).stdout


def _blas(found: str | None) -> Finding:
    remedy = "On Debian and Ubuntu: apt-get install libopenblas-openmp-dev liblapacke-dev"
    if found is None:
        return Finding("BLAS", "warning", f"None, so matrix products run as plain loops. {remedy}")
    if "USE_OPENMP" not in found:
        return Finding("BLAS", "warning", f"{found} does not share OpenMP's threads. {remedy}")
    return Finding("BLAS", "ok", found)


def timing(times: Sequence[float]) -> Finding:
    """From the times of one parallel loop, run again and again."""
    spread, stalled = noise(times) or 0.0, float(np.mean(np.array(times) > _STALL * np.median(times)))
    text = f"a parallel loop's time varies by {spread:.1%}, and {stalled:.1%} of its runs stall"
    if spread > _NOISY or stalled > _MANY_STALLS:
        return Finding("noise", "warning", f"{text}. Close other programs, or take a machine of your own.")
    return Finding("noise", "ok", text)
