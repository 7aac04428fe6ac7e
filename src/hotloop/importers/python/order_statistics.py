"""Medians and quantiles. Like those of `library`, these functions are imported and never run."""

import math
from typing import Any

import numpy as np

from hotloop.importers.python.python_functions import is_written_out, unsupported
from hotloop.importers.python.registry import defines

Array = Any
_COUNTED = 40
"""Up to this many values, counting the smaller ones of each runs in SIMD and beats partitioning."""


def _partition(row: Array, rank: int) -> None:
    """Quickselect, for values without NaN. Its inner loops have no branch to mispredict."""
    low, high, seed = np.int64(0), np.int64(len(row)), np.int64(1)
    while high - low > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        first, second, third = row[low + seed % (high - low)], row[(low + high) >> 1], row[high - 1]
        pivot = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
        end = low
        for i in range(low, high):
            value = row[i]
            row[i] = row[end]
            row[end] = value
            end += value < pivot
        if rank < end:
            high = end
        elif end > low:
            low = end
        else:
            for i in range(low, high):
                value = row[i]
                row[i] = row[end]
                row[end] = value
                end += value <= pivot
            low = high if rank < end else end


def _neighbours(a: Array, axes: list, kept: list, rank: int) -> tuple:
    """In order along `axes`, the value at `rank` and the next one. Both are NaN where there is one."""
    count, others = _size(a, axes), _size(a, kept)
    if count <= _COUNTED:
        columns = np.transpose(a, axes + kept).reshape(count, others)
        smaller = np.sum(columns[None] < columns[:, None], 1)
        least = np.iinfo(a.dtype).min if a.dtype.kind in "iu" else -np.inf
        low = np.max(np.where(smaller <= rank, columns, least), 0)
        return low, np.max(np.where(smaller <= rank + 1, columns, least), 0)
    rows = np.transpose(a, kept + axes).reshape(others, count)
    low, high = np.empty(others, a.dtype), np.empty(others, a.dtype)
    for i in range(others):
        row = rows[i].copy()
        largest = np.max(row)
        low[i] = largest
        high[i] = largest
        if largest == largest:
            _partition(row, rank)
            low[i] = row[rank]
            high[i] = np.min(row[rank + 1 :], initial=largest)
    return low, high


def _size(a: Array, axes: list) -> int:
    return math.prod([a.shape[n] for n in axes])


def _parted(a: Array, axis: Any, keepdims: bool) -> tuple:
    """The axes that are reduced, the others, and the shape of the result."""
    every = list(range(a.ndim))
    axes = every if axis is None else [every[n] for n in (axis if isinstance(axis, tuple) else (axis,))]
    kept = [n for n in every if n not in axes]
    if a.dtype.kind not in "iuf" or a.dtype == np.float16 or a.size == 0:
        unsupported("a quantile of these values is not compiled")
    return axes, kept, [1 if n in axes else a.shape[n] for n in (every if keepdims else kept)]


@defines(np.median)
def _median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    axes, kept, shape = _parted(a, axis, keepdims)
    low, high = _neighbours(a, axes, kept, (_size(a, axes) - 1) // 2)
    low = low.astype(a.dtype if a.dtype.kind == "f" else float)
    is_odd = np.full(1, _size(a, axes)) & 1  # An array, so that one kernel serves both cases.
    # NumPy takes the mean of the middle values, whose sum starts from 0.0.
    return np.where(is_odd, 0.0 + low, (0.0 + low + high) / 2).reshape(shape)[()]


@defines(np.quantile)
def _quantile(a: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    if is_written_out(q):
        return np.stack([_quantile(a, each, axis, keepdims=keepdims) for each in q])
    a = np.asarray(a)
    axes, kept, shape = _parted(a, axis, keepdims)
    if a.dtype != np.float64 or not isinstance(q, float) or not 0 <= q <= 1:
        unsupported("only quantiles of float64 at given fractions are compiled")
    place = (_size(a, axes) - 1) * q
    low, high = _neighbours(a, axes, kept, int(place))
    share = np.float64(place - int(place))
    found = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return found.reshape(shape)[()]


@defines(np.percentile)
def _percentile(a: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    fractions = [each / 100 for each in q] if is_written_out(q) else q / 100
    return _quantile(a, fractions, axis, keepdims=keepdims)
