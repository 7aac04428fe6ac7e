"""The code around a kernel: the launcher in Python, and the C that makes the kernel a built-in function."""

import re
import textwrap
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hotloop.codegen.c.blas import LETTERS
from hotloop.codegen.c.kernel import kernel_parameters, write_kernel
from hotloop.codegen.c.style import Style
from hotloop.dispatch.variant import NO_MEMORY, OVERLAP
from hotloop.importers.python.function import Guards, Imported
from hotloop.runtime.compiler import find_compiler
from hotloop.tree.dtypes import itemsize
from hotloop.tree.nodes import Tree

# Products run NumPy's own loop for `matmul`, and so through the BLAS that the function would have used.
_BEFORE = """\
#include <stdint.h>
typedef void (*hl_loop)(char **, const intptr_t *, const intptr_t *, void *);
static struct { hl_loop loop; void *data; } hl_matmul[128];
double hotloop_least_work;
#define HOTLOOP_NO_BLAS
#define HOTLOOP_PRODUCT(letter, size, m, n, k, a, b, c) hl_matmul[letter].loop( \\
    (char *[]){(char *)a.first, (char *)b.first, (char *)c.first}, (intptr_t[]){1, m, k, n}, \\
    (intptr_t[]){0, 0, 0, a.down * size, a.across * size, b.down * size, b.across * size, c.down * size, \\
                 c.across * size}, hl_matmul[letter].data)
"""

MOST_TIMED = 1024
_CLOCK = f"""\
int clock_gettime(int, void *);
double hotloop_totals[{MOST_TIMED}][2];
static double hl_started;
static double hl_now(void) {{
    struct {{ long seconds, nanoseconds; }} now;
    clock_gettime(1, &now);
    return now.seconds + 1e-9 * now.nanoseconds;
}}
static void hl_start(void) {{ hl_started = hl_now(); }}
static void hl_stop(int nest) {{
    hotloop_totals[nest][0] += hl_now() - hl_started, hotloop_totals[nest][1] += 1;
}}
"""

# It uses Python's stable interface, and the public structs of NumPy's arrays and ufuncs.
_AFTER = """
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *), *PyLong_FromLong(long);
void *PyCFunction_NewEx(void *, void *, void *);
double PyFloat_AsDouble(void *);
unsigned long long PyLong_AsUnsignedLongLongMask(void *);

typedef struct {
    char head[HEAD], *data; int rank; intptr_t *shape, *strides; void *base, *dtype; int flags;
} hl_array;
typedef struct {
    char head[HEAD]; int inputs, outputs, operands, identity; hl_loop *loops; void **data;
} hl_ufunc;
typedef struct { char *first, *end; } hl_span;
enum { HL_ALIGNED = 0x100, HL_WRITABLE = 0x400 };

static hl_span hl_span_of(const hl_array *a, intptr_t size) {
    hl_span span = {a->data, a->data + size};
    for (int axis = 0; axis < a->rank; ++axis)
        *(a->strides[axis] < 0 ? &span.first : &span.end) += a->strides[axis] * (a->shape[axis] - 1);
    return span;
}

/* Whether no two elements can be the same memory. */
__attribute__((unused)) static bool hl_is_spread(const hl_array *a, intptr_t size) {
    for (int axis = 0; axis < a->rank; ++axis) {
        intptr_t step = __builtin_labs(a->strides[axis]), inner = size;
        for (int other = 0; other < a->rank; ++other)
            if (other != axis && __builtin_labs(a->strides[other]) <= step)
                inner += __builtin_labs(a->strides[other]) * (a->shape[other] - 1);
        if (a->shape[axis] > 1 && step < inner) return false;
    }
    return true;
}

static void *hl_call(void *self, hl_array **given, intptr_t count) {
CHECKS
    void *pointers[] = {POINTERS};
    void *thread = PyEval_SaveThread();
    const char *message = hotloop_entry(pointers);
    PyEval_RestoreThread(thread);
    long status = 0;
    for (; message && *message >= '0' && *message <= '9'; ++message) status = 10 * status + *message - '0';
    return PyLong_FromLong(message && !status ? NO_MEMORY : status);
}

void *hotloop_function(hl_ufunc *matmul) {
    static struct { const char *name; void *call; int flags; const char *text; } method = {
        "kernel", hl_call, 0x80 /* METH_FASTCALL */};
LOOPS
    return PyCFunction_NewEx(&method, 0, 0);
}
"""


def kernel_source(
    imported: Imported, tree: Tree, steps: Sequence[str] = (), timed: Sequence[str] | None = None
) -> tuple[str, tuple[str, ...]]:
    """The C for a schedule of the imported tree, and its flags. It takes `imported.values` in their order."""
    code = write_kernel(
        tree, None, steps, Style(widest=True, least_threaded_work="hotloop_least_work", timed=timed)
    )
    places = {name: place for place, name in enumerate(imported.values)}

    def pointer(name: str) -> str:
        if name in tree.arrays:
            return f"given[{places[name]}]->data"
        if tree.symbols[name] == "float64":
            return f"&(double){{PyFloat_AsDouble(given[{places[name]}])}}"
        return f"&(int64_t){{PyLong_AsUnsignedLongLongMask(given[{places[name]}])}}"

    loops = (
        f"    hl_matmul['{letter}'].loop = matmul->loops[{place}];\n"
        f"    hl_matmul['{letter}'].data = matmul->data ? matmul->data[{place}] : 0;"
        for dtype, letter in LETTERS.items()
        for place in [np.matmul.types.index("{0}{0}->{0}".format(np.dtype(dtype).char))]
    )
    words = {
        "HEAD": str(object.__basicsize__),
        "NO_MEMORY": str(NO_MEMORY),
        "LOOPS": "\n".join(loops),
        "POINTERS": ", ".join([*map(pointer, kernel_parameters(tree, None)), "0"]),
        "CHECKS": "\n".join(_checks(imported, places)),
    }
    ending = re.sub("|".join(words), lambda found: words[found[0]], _AFTER)
    # As in NumPy, a complex product or quotient makes no attempt to turn a NaN into an infinity.
    flags = ("-fcx-fortran-rules",) * ("_Complex" in code.source and find_compiler().is_gcc)
    return _CLOCK * (timed is not None) + _BEFORE + code.source + code.entry + ending, (
        *code.flags,
        *flags,
        "-lm",
    )


def _checks(imported: Imported, places: dict[str, int]) -> list[str]:
    """What is written has to be apart from everything else."""
    arrays = {
        n: imported.tree.arrays[n] for n in places if n in imported.tree.arrays and n not in imported.results
    }
    lines, faults = [], []
    for name, array in arrays.items():
        own, is_written = f"given[{places[name]}]", name in imported.changed
        faults.append(f"~{own}->flags & (HL_ALIGNED{' | HL_WRITABLE' * is_written})")
        faults += [f"!hl_is_spread({own}, {itemsize(array.dtype)})"] * bool(is_written and array.strides)
        lines += [f"    hl_span span{places[name]} = hl_span_of({own}, {itemsize(array.dtype)});"] * bool(
            imported.changed
        )
    for pair in combinations(arrays, 2):
        if not set(pair).isdisjoint(imported.changed):
            first, second = (f"span{places[name]}" for name in pair)
            faults.append(f"({first}.first < {second}.end && {second}.first < {first}.end)")
    return [*lines, f"    if ({' || '.join(faults) or 0}) return PyLong_FromLong({OVERLAP});"]


def launcher(guards: Guards, imported: Imported | None = None) -> str:
    """Without a kernel, it only hands the call to what runs instead."""
    lines = [
        "try:",
        *(f"    {line}" for line in (*guards.lines, "pass")),
        "except Exception:",
        "    return MISS",
        f"size = {imported.size if imported else 0}",
        "if probe is None:",
        "    if size > limit: return MISS",
        "    if instead is not None: return instead(*args, **kwargs)",
        "elif probe is MATCH:",
        "    return size",
    ]
    if imported:
        # A kernel that has written nothing can leave a failure to Python, which then has the last word.
        lines += [
            *imported.before,
            f"status = (probe or kernel)({', '.join(imported.values.values())})",
            "if status:",
            *(
                f"    if status == {n}: raise {error}"
                for n, error in enumerate(imported.errors, 1)
                if imported.changed
            ),
            *[f"    if status == {NO_MEMORY}: raise MemoryError"] * bool(imported.changed),
            "    return f(*args, **kwargs)",
            *imported.after,
        ]
    return "def launch(f, args, kwargs, probe=None):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
