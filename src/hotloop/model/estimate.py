"""A first estimate of each statement's time, from round figures for a current CPU."""

import math

from hotloop.model.memory import LINE, itemsize
from hotloop.model.position import Position
from hotloop.model.statements import Statement
from hotloop.tree.nodes import Call

# All in nanoseconds.
PROGRAM_CALL = 1000.0
FORK_AND_JOIN = 2000.0
LOOP_START = 1.0
ALLOCATION = 50.0
ALLOCATED_BYTE = 0.05
_OPERATION = {
    "add": 0.15, "multiply": 0.15, "divide": 1.3, "select": 0.25, "bitwise": 0.1, "convert": 0.15,
    "function": 6.0, "index_division": 1.0,
}  # fmt: skip
_ACCESS = 0.15
_DEPENDENT_OPERATION = 1.0
_ATOMIC = 8.0
_MISS = (0.7, 1.0, 3.0)
_LIBRARY_CALL = 200.0
_VECTOR_BYTES = 32


def sharing(at: Position, threads: int) -> float:
    """By how much threads divide the time spent at this position."""
    for level in at.levels:
        if level.parallel:
            return max(level.trips / math.ceil(level.trips / threads), 1.0)
    return 1.0


def uses_library(call: Call) -> bool:
    return call.kind not in ("Tasklet", "NestedSDFG", "SDFG", "Reduce") and call.implementation != "pure"


def call_work(statement: Statement) -> float:
    """About how many multiply-adds or element updates a call makes."""
    assert isinstance(statement.node, Call)
    sizes = [math.prod(length for _, length in access.block) for access in statement.accesses]
    if statement.node.kind in ("MatMul", "Gemm", "BatchedMatMul"):
        return max(math.sqrt(math.prod(sizes[:2] + sizes[-1:])), *sizes)
    return max(sizes, default=1.0)


def compute_ns(statement: Statement) -> float:
    size = itemsize(statement.dtype)
    if isinstance(statement.node, Call):
        per_update = 0.005 * size if uses_library(statement.node) else 1.0
        return _LIBRARY_CALL + per_update * call_work(statement)
    time = 0.02 + sum(_OPERATION[kind] * count for kind, count in statement.operations.items())
    time += _ACCESS * sum(access.inner_stride != 0 for access in statement.accesses)
    if statement.vectorisable:
        return time / max(min(_VECTOR_BYTES / max(size, 4), statement.at.levels[-1].trips), 1.0)
    chained = (statement.reduction or statement.recurrence) and "int" not in statement.dtype
    return time + _DEPENDENT_OPERATION * chained + _ATOMIC * statement.atomic


def memory_ns(statement: Statement, misses: list[list[float]]) -> float:
    time = 0.0
    for access, per_cache in zip(statement.accesses, misses, strict=True):
        # The prefetcher hides less of a miss when every step lands on another line.
        scattered = abs(access.inner_stride) * access.itemsize >= LINE
        time += (1 + scattered) * sum(cost * count for cost, count in zip(_MISS, per_cache, strict=True))
    return time
