"""Medians and quantiles. Like those of `library`, these functions are imported and never run."""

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


def _neighbours(rows: Array, rank: int) -> tuple:
    """Of each row in order, the value at `rank` and the next one. Both are NaN where the row has one."""
    if rows.shape[1] <= _COUNTED:
        smaller = np.sum(rows[:, None, :] < rows[:, :, None], 2)
        least = np.iinfo(rows.dtype).min if rows.dtype.kind in "iu" else -np.inf
        low = np.max(np.where(smaller <= rank, rows, least), 1)
        return low, np.max(np.where(smaller <= rank + 1, rows, least), 1)
    low, high = np.empty(len(rows), rows.dtype), np.empty(len(rows), rows.dtype)
    for i in range(len(rows)):
        row = rows[i].copy()
        largest = np.max(row)
        low[i] = largest
        high[i] = largest
        if largest == largest:
            _partition(row, rank)
            low[i] = row[rank]
            high[i] = np.min(row[rank + 1 :], initial=largest)
    return low, high


def _rows(a: Array, axis: Any, keepdims: bool) -> tuple:
    """With the reduced axes as the columns, and the shape of the result."""
    every = list(range(a.ndim))
    axes = every if axis is None else [every[n] for n in (axis if isinstance(axis, tuple) else (axis,))]
    kept = [n for n in every if n not in axes]
    if a.dtype.kind not in "iuf" or a.dtype == np.float16 or a.size == 0:
        unsupported("a quantile of these values is not compiled")
    count = 1
    for n in axes:
        count *= a.shape[n]
    shape = [1 if n in axes else a.shape[n] for n in (every if keepdims else kept)]
    return np.transpose(a, kept + axes).reshape(-1, count), shape


@defines(np.median)
def _median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    rows, shape = _rows(np.asarray(a), axis, keepdims)
    low, high = _neighbours(rows, (rows.shape[1] - 1) // 2)
    own = rows.dtype if rows.dtype.kind == "f" else np.dtype(float)
    is_odd = np.full(1, rows.shape[1]) % 2 == 1
    return np.where(is_odd, low.astype(own), (low.astype(own) + high) / 2).reshape(shape)[()]


@defines(np.quantile)
def _quantile(a: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    if is_written_out(q):
        return np.stack([_quantile(a, each, axis, keepdims=keepdims) for each in q])
    rows, shape = _rows(np.asarray(a), axis, keepdims)
    if rows.dtype != np.float64 or not isinstance(q, float) or not 0 <= q <= 1:
        unsupported("only quantiles of float64 at given fractions are compiled")
    place = (rows.shape[1] - 1) * q
    low, high = _neighbours(rows, int(place))
    share = np.float64(place - int(place))
    found = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return found.reshape(shape)[()]


@defines(np.percentile)
def _percentile(a: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    fractions = [each / 100 for each in q] if is_written_out(q) else q / 100
    return _quantile(a, fractions, axis, keepdims=keepdims)
