"""This machine's peak arithmetic rate and bandwidth, and what a loop nest asks of them."""

import ctypes
import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from hotloop.dispatch.variant import threads
from hotloop.measure.calibration import CHAINS, PROBES
from hotloop.measure.race import seconds_of
from hotloop.runtime.compiler import vector_bytes
from hotloop.runtime.library import build_library, open_library
from hotloop.tree.dtypes import itemsize, kind
from hotloop.tree.expr import Op, is_cast, mentioned, subexpressions
from hotloop.tree.nodes import Assign, Call, Loop, Node, Tree
from hotloop.tree.sizes import elements, inside, trips, work
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import accesses, storage, walk

_FEWEST_BYTES, _MOST_BYTES = 2**15, 2**29
_FREE = ("if", "where", "real", "imag", "complex", "neg")


@cache
def _probes() -> ctypes.CDLL:
    flags = [f"-DBYTES={vector_bytes(widest=True)}", "-ffp-contract=fast"]
    return open_library(
        build_library(PROBES, flags + ["-mprefer-vector-width=512"] * (vector_bytes(widest=True) == 64))
    )


def _best_seconds(call: Callable[[], object]) -> float:
    return min(seconds_of(call) for _ in range(5))


@cache
def peak_flops() -> float:
    """In float64, on all threads."""
    rounds = 10**6
    seconds = _best_seconds(lambda: _probes().arithmetic(ctypes.c_int64(rounds)))
    return 2 * CHAINS * rounds * vector_bytes(widest=True) / 8 * threads() / seconds


def bandwidth(footprint: float) -> float:
    """Bytes read and written each second, for data of about this size, which may fit a cache."""
    return _bandwidth(2 ** round(math.log2(min(max(footprint, _FEWEST_BYTES), _MOST_BYTES))))


@cache
def _bandwidth(size: int) -> float:
    data, rounds = np.ones(size // 8), max(2**26 // size, 1)
    arguments = ctypes.c_void_p(data.ctypes.data), ctypes.c_int64(data.size), ctypes.c_int64(rounds)
    return 2 * size * rounds / _best_seconds(lambda: _probes().stream(*arguments))


def demands(tree: Tree, nest: Node, values: Mapping[str, int]) -> tuple[float, float, float]:
    """Of one run: its operations in units of float64, the bytes that it has to move, and those it touches."""
    flops, touched = 0.0, dict[tuple[str, bool], float]()
    private = {name for node, _ in walk((nest,)) if isinstance(node, Loop) for name in node.private}
    for node, around in walk((nest,)):
        here = inside(around, values)
        counts = {
            n.var: trips(n, inside(around[:depth], values))
            for depth, n in enumerate(around)
            if isinstance(n, Loop)
        }
        runs = math.prod(counts.values())
        if isinstance(node, Assign):
            flops += runs * _operations(tree, node)
        elif isinstance(node, Call) and node.operands:
            dtype = tree.arrays[node.operands[0].element.array].dtype
            flops += runs * work(node, here) * 2 * itemsize(dtype) / 8 * (2 if kind(dtype) == "c" else 1)
        for load, is_write in accesses(node):
            array = tree.arrays[owner := storage(tree, load.array)]
            if array.shape and array.layout and owner not in private:
                reach = (
                    math.prod(n for var, n in counts.items() if var in mentioned(load))
                    if isinstance(node, Assign)
                    else math.inf
                )
                size = min(reach, elements(array.shape, here)) * itemsize(array.dtype)
                touched[owner, is_write] = max(touched.get((owner, is_write), 0), size)
    footprint = sum(
        max(touched.get((name, each), 0) for each in (False, True)) for name in {name for name, _ in touched}
    )
    return flops, sum(touched.values()), footprint


def _operations(tree: Tree, node: Assign) -> float:
    """A function such as `exp` counts as one. Twice as many float32 fit a vector, so they count half."""
    parts = {
        p for p in subexpressions(node.value) if isinstance(p, Op) and not is_cast(p) and p.op not in _FREE
    }
    dtypes = [dtype_of(part, tree) for part in parts]
    return sum(itemsize(dtype) / 8 for dtype in dtypes if kind(dtype) in "fc")
