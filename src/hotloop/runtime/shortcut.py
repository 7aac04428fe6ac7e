"""Repeats a call that has passed every check, for arguments of the same types and layouts.

Python needs over a microsecond to find the address of one array, so a little C passes the arguments on.
"""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.runtime.library import build_library

CONSTANT, ARRAY, RESULT, DOUBLE, FLOAT, INTEGER = range(6)

# It uses Python's stable interface, and the fact that a NumPy array begins with the address of its data.
_CALLER = """\
#include <stdint.h>
void *PyTuple_GetItem(void *, intptr_t), *PyList_GetItem(void *, intptr_t);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
double PyFloat_AsDouble(void *);
long long PyLong_AsLongLongAndOverflow(void *, int *);

enum { CONSTANT, ARRAY, RESULT, DOUBLE, FLOAT, INTEGER };
struct plan { int64_t entry, count; struct { int64_t kind, place, low, high; } slots[]; };

/* An empty message says that a number does not fit, and that nothing has run. */
const char *call(const struct plan *plan, void *values, void *results) {
    void *pointers[plan->count + 1];
    union { double d; float f; int64_t i; } numbers[plan->count + 1];
    for (int n = 0; n < plan->count; ++n) {
        int64_t kind = plan->slots[n].kind, place = plan->slots[n].place;
        void *value = kind == CONSTANT ? 0 : (kind == RESULT ? PyList_GetItem(results, place)
                                                             : PyTuple_GetItem(values, place));
        pointers[n] = &numbers[n];
        if (kind == CONSTANT) {
            pointers[n] = (void *)place;
        } else if (kind == ARRAY || kind == RESULT) {
            pointers[n] = *(void **)((char *)value + HEAD);
        } else if (kind == DOUBLE) {
            numbers[n].d = PyFloat_AsDouble(value);
        } else if (kind == FLOAT) {
            double x = PyFloat_AsDouble(value), size = __builtin_fabs(x);
            if (x != 0 && !(size > 1e-37 && size < 1e38)) return "";
            numbers[n].f = x;
        } else {
            int overflow;
            int64_t x = numbers[n].i = PyLong_AsLongLongAndOverflow(value, &overflow);
            if (overflow || x < plan->slots[n].low || x > plan->slots[n].high) return "";
        }
    }
    void *thread = PyEval_SaveThread();
    const char *message = ((const char *(*)(void **))plan->entry)(pointers);
    PyEval_RestoreThread(thread);
    return message;
}
"""


@functools.cache
def _caller() -> Any:
    call = ctypes.PyDLL(str(build_library(_CALLER, [f"-DHEAD={object.__basicsize__}"]))).call
    call.argtypes, call.restype = (ctypes.c_void_p, ctypes.py_object, ctypes.py_object), ctypes.c_char_p
    return call


def number_slot(value: Any, dtype: np.dtype, place: int) -> tuple[int, ...] | None:
    """How the caller converts any number of this one's type, if it can."""
    if type(value) in (float, np.float64, np.float32) and dtype.name in ("float64", "float32"):
        return DOUBLE if dtype.name == "float64" else FLOAT, place, 0, 0
    is_integer = type(value) is int or isinstance(value, np.integer)
    if is_integer and dtype.kind in "iu" and sys.byteorder == "little":
        return INTEGER, place, np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    return None


class Shortcut:
    __slots__ = ("_held", "call", "results")

    def __init__(
        self, entry: int, slots: Sequence[tuple[int, ...]], results: Sequence[tuple], held: Sequence[Any]
    ) -> None:
        """`results` gives the shape and type of each. `held` is what constant slots point into."""
        plan = np.array([entry, len(slots), *(number for slot in slots for number in slot)], np.int64)
        self._held, self.results = (plan, held), results
        self.call = functools.partial(_caller(), ctypes.c_void_p(plan.ctypes.data))
