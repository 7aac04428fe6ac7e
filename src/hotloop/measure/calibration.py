"""What this machine can do, measured in about a second: arithmetic, each level of memory, and threads."""

import json
import subprocess
from dataclasses import dataclass

from hotloop.measure.environment import thread_settings, worker_environment
from hotloop.measure.machine import cache_sizes, first_cpu
from hotloop.runtime.compiler import find_compiler, vector_bytes
from hotloop.support.cache import Cache, key
from hotloop.support.compiler import Rejected
from hotloop.support.errors import MachineError

CALIBRATIONS = Cache("calibrations")
CHAINS = 12
PROBES = f"""
#include <stdint.h>
typedef double vector __attribute__((vector_size(BYTES)));

double arithmetic(int64_t rounds) {{
    double total = 0;
    #pragma omp parallel reduction(+: total)
    {{
        vector chains[{CHAINS}], factor = 1e-9 * rounds - (vector){{0}};
        for (int n = 0; n < {CHAINS}; ++n) chains[n] = factor + (double)n;
        for (int64_t round = 0; round < rounds; ++round)
            #pragma GCC unroll {CHAINS}
            for (int n = 0; n < {CHAINS}; ++n) chains[n] = chains[n] * factor + factor;
        for (int n = 0; n < {CHAINS}; ++n) total += chains[n][0] + chains[n][1];
    }}
    return total;
}}

void stream(double *data, int64_t count, int64_t rounds) {{
    #pragma omp parallel
    for (int64_t round = 0; round < rounds; ++round) {{
        #pragma omp for simd schedule(static) nowait
        for (int64_t n = 0; n < count; ++n) data[n] = data[n] * 0.5 + 1;
    }}
}}
"""
_MAIN = f"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile double sink = 1;
static double *data;

/* The fastest of the runs that fit 60 ms, of which there are at least three. */
#define FASTEST(work) ({{ \\
    double best = 1e30, end = omp_get_wtime() + 0.06, start; \\
    for (int run = 0; (start = omp_get_wtime()) < end || run < 3; ++run) {{ \\
        work; \\
        best = __builtin_fmin(best, omp_get_wtime() - start); \\
    }} \\
    1e9 * best; }})

static void add(int count) {{
    double total = sink, term = sink;
    while (count--) total += term;
    sink = total / total;
}}

static void fork_and_join(int count) {{
    while (count--)
        #pragma omp parallel
        (void)sink;
}}

static double bandwidth(int64_t bytes) {{
    int64_t rounds = bytes < 1 << 25 ? (1 << 25) / bytes : 1;
    return 2.0 * bytes * rounds / FASTEST(stream(data, bytes / 8, rounds));
}}

int main(int count, char **sizes) {{
    int64_t memory = atoll(sizes[4]);
    if (!(data = aligned_alloc(4096, memory))) return 1;
    memset(data, 0, memory);
    printf("[%g, ", FASTEST(fork_and_join(100)) / 100);
    printf("%g, ", bandwidth(memory));
    omp_set_num_threads(1);
    printf("%g, ", FASTEST(add(100000)) / 100000);
    printf("%g", 2.0 * {CHAINS} * 50000 * BYTES / 8 / FASTEST(sink = arithmetic(50000)));
    for (int level = 1; level <= 4; ++level) printf(", %g", bandwidth(atoll(sizes[level])));
    return puts("]") < 0;
}}
"""
_MOST_BYTES = 2**29


@dataclass(frozen=True)
class Calibration:
    """The defaults are those of the machine for which the cost model's plain estimate is written."""

    vector_bytes: int = 32
    fork_ns: float = 1500.0
    """A parallel region on all threads."""
    threaded_memory_gbs: float = 45.0
    add_ns: float = 0.9
    """The latency of an addition. This and the following are for one thread."""
    vector_gflops: float = 50.0
    """Of float64, with separate multiplications and additions."""
    l1_gbs: float = 200.0
    """Bytes read and written, in a loop that updates an array."""
    l2_gbs: float = 160.0
    l3_gbs: float = 120.0
    memory_gbs: float = 30.0


def calibrate(threads: int) -> Calibration:
    """Measured once for each machine, compiler and OpenMP setting, and then cached."""
    compiler, width, caches = find_compiler(), vector_bytes(), cache_sizes(first_cpu())
    l1, l2, l3 = (caches.get(level, size) for level, size in ((1, 2**15), (2, 2**19), (3, 2**25)))
    memory = min(max(4 * l3, 2**26), _MOST_BYTES) // 4096 * 4096
    sizes = [str(min(size, memory)) for size in (l1 // 2, l2 // 2, min(4 * l2, l3 // 2), memory)]
    name = key(compiler.key, PROBES, _MAIN, sizes, thread_settings(threads))
    if not (figures := CALIBRATIONS.read(name)):
        try:
            program = CALIBRATIONS.get(
                f"{name}.run",
                lambda path: compiler.compile(PROBES + _MAIN, path, 600.0, f"-DBYTES={width}", "-lm"),
            )
            environment = worker_environment(threads)
            figures = subprocess.check_output([program, *sizes], env=environment, stderr=subprocess.DEVNULL)
        except (Rejected, subprocess.CalledProcessError):
            raise MachineError(
                f"The calibration of this machine does not run. It needs {memory >> 20} MiB of memory "
                "and a C compiler with OpenMP; `hotloop doctor` checks the compiler."
            ) from None
        CALIBRATIONS.write(name, figures)
    return Calibration(width, *(float(f"{figure:.3g}") for figure in json.loads(figures)))
