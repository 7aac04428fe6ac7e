"""Functions of NumPy and Python, in terms of simpler ones. They are imported like a user's, and never run."""

import math
from typing import Any

import numpy as np

from hotloop.importers.python.python_functions import extreme, is_written_out, unsupported
from hotloop.importers.python.registry import defines

Array = Any


@defines(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    for each in items:
        start = start + each
    return start


@defines(math.prod)
def _prod(items: Any, *, start: Any = 1) -> Any:
    for each in items:
        start = start * each
    return start


def _extreme(name: str, values: Any) -> Any:
    items = values[0] if len(values) == 1 else values
    if len(items) == 0:
        raise ValueError("the sequence is empty")
    best = items[0]
    for each in items[1:] if is_written_out(items) else items:
        best = extreme(name, best, each)
    return best


@defines(max)
def _max(*values: Any) -> Any:
    return _extreme("max", values)


@defines(min)
def _min(*values: Any) -> Any:
    return _extreme("min", values)


@defines(any)
def _any(items: Any) -> bool:
    found = False
    for each in items:
        found |= bool(each)
    return found


@defines(all)
def _all(items: Any) -> bool:
    found = True
    for each in items:
        found &= bool(each)
    return found


def _count(a: Array, axis: Any) -> int:
    if axis is None:
        return a.size
    return math.prod([a.shape[each] for each in (axis if isinstance(axis, tuple) else (axis,))])


def _inexact(a: Array) -> Any:
    return a.dtype if a.dtype.kind in "fc" else np.dtype(float)


def _divided(total: Array, count: Any) -> Array:
    """In the total's type, in which the count need not fit."""
    return (total / np.float64(count)).astype(total.dtype)


@defines(np.mean, np.ndarray.mean)
def _mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    own = _inexact(a) if dtype is None else np.dtype(dtype)
    total = np.sum(a, axis, np.float32 if own == np.float16 else own, keepdims=keepdims)
    return _divided(total, _count(a, axis)).astype(own, copy=False)


@defines(np.var, np.ndarray.var)
def _var(a: Array, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    total = np.sum(_squared(a - np.mean(a, axis, keepdims=axis is not None)), axis, keepdims=keepdims)
    return _divided(total, max(_count(a, axis) - ddof, 0))


@defines(np.std, np.ndarray.std)
def _std(a: Array, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


def _squared(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@defines(np.average)
def _average(a: Array, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim != a.ndim and weights.shape == (a.shape[axis],):
        weights = np.swapaxes(np.expand_dims(weights, tuple(range(a.ndim - 1))), -1, axis)
    elif weights.shape != a.shape:
        raise TypeError("the shapes of a and of the weights differ")
    own = np.result_type(_inexact(a), weights)
    scale = np.sum(weights, axis, own, keepdims=keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=own), axis, keepdims=keepdims) / scale


@defines(np.ptp)
def _ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@defines(np.count_nonzero)
def _count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(np.asarray(a).astype(bool), axis, keepdims=keepdims)


@defines(np.nansum)
def _nansum(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(np.where(np.isnan(a), False, a), axis, keepdims=keepdims)


@defines(np.nanmean)
def _nanmean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if np.asarray(a).dtype.kind not in "fc":
        return np.mean(a, axis, keepdims=keepdims)
    total = _nansum(a, axis, keepdims=keepdims)
    return (total / np.sum(~np.isnan(a), axis, keepdims=keepdims)).astype(_inexact(a))


@defines(np.nanmax)
def _nanmax(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.fmax.reduce(a, axis, keepdims=keepdims)  # type: ignore[call-overload]


@defines(np.nanmin)
def _nanmin(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.fmin.reduce(a, axis, keepdims=keepdims)  # type: ignore[call-overload]


@defines(np.nan_to_num)
def _nan_to_num(x: Array, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    high = np.finfo(x.dtype).max
    found = np.where(
        x > high,
        high if posinf is None else posinf,
        np.where(x < -high, -high if neginf is None else neginf, x),
    )
    return np.where(np.isnan(x), nan, found).astype(x.dtype)[()]


@defines(np.isclose)
def _isclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    return (np.abs(a - b * 1.0) <= atol + rtol * np.abs(b * 1.0)) & np.isfinite(b) | (a == b)


@defines(np.allclose)
def _allclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(_isclose(a, b, rtol, atol)))


@defines(np.round, np.around, np.ndarray.round)
def _round(a: Array, decimals: int = 0) -> Array:
    a = np.asarray(a)[()]
    if a.dtype.kind != "f":
        unsupported("only floats are rounded")
    if decimals < 0:
        return np.rint(a / 10.0**-decimals) * 10.0**-decimals
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)


@defines(np.modf)
def _modf(x: Array) -> tuple:
    whole = np.trunc(np.fabs(x))
    return np.copysign(np.where(np.isinf(x), False, np.fabs(x) - whole)[()], x), np.copysign(whole, x)


@defines(np.sinc)
def _sinc(x: Array) -> Array:
    x = np.pi * np.asarray(x)
    y = np.where(x, x, np.finfo(x.dtype).eps)
    return np.sin(y) / y


@defines(np.angle)
def _angle(z: Array) -> Array:
    return np.arctan2(z.imag, z.real) if np.iscomplexobj(z) else np.arctan2(0, z)


@defines(np.polyval)
def _polyval(p: Array, x: Array) -> Array:
    p, x = np.asarray(p), np.asarray(x)
    y = np.zeros_like(x, np.result_type(x, p))
    for coefficient in p:
        y[...] = y * x + coefficient
    return y[()]


@defines(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = np.asarray(x)
    x = x.astype(_inexact(x), copy=False)
    is_vector = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or (ord == 2 and is_vector) or (ord == "fro" and not is_vector):
        return np.sqrt(np.sum(_squared(x), axis, keepdims=keepdims))
    if not is_vector or ord == 0:
        unsupported("this norm is not compiled")
    if ord in (np.inf, -np.inf):
        return (
            np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
            if ord > 0
            else np.min(np.abs(x), axis, keepdims=keepdims)
        )
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@defines(np.outer)
def _outer(a: Array, b: Array) -> Array:
    return np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1))


@defines(np.inner)
def _inner(a: Array, b: Array) -> Array:
    return np.dot(a, b if np.ndim(b) < 2 else np.swapaxes(b, -1, -2))


@defines(np.vdot)
def _vdot(a: Array, b: Array) -> Array:
    return np.dot(np.ravel(a).conj(), np.ravel(b))


@defines(np.cross)
def _cross(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        unsupported("a cross product needs three components")
    return np.stack([a[..., i - 2] * b[..., i - 1] - a[..., i - 1] * b[..., i - 2] for i in range(3)], -1)


@defines(np.trace, np.ndarray.trace)
def _trace(a: Array, offset: int = 0) -> Array:
    return np.sum(np.diagonal(a, offset))


@defines(np.identity)
def _identity(n: int, dtype: Any = None) -> Array:
    return np.eye(n, dtype=dtype)


@defines(np.diag)
def _diag(v: Array, k: int = 0) -> Array:
    v = np.asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    np.fill_diagonal(result[max(-k, 0) :, max(k, 0) :], v)
    return result


@defines(np.cov)
def _cov(m: Array, y: Any = None, rowvar: bool = True) -> Array:
    if np.ndim(m) > 2 or (y is not None and not np.ndim(m) == np.ndim(y) == 1):
        unsupported("these arguments of `cov` are not compiled")
    m = np.asarray(m) if y is None else np.stack((m, y), 0 if rowvar else 1)
    x = np.atleast_2d(m).astype(np.result_type(m, np.float64))
    x = x if rowvar or np.ndim(m) == 1 else x.T
    x = x - np.mean(x, 1, keepdims=True)
    return np.squeeze(np.dot(x, x.T.conj()) * (1 / np.float64(x.shape[1] - 1)))


@defines(np.corrcoef)
def _corrcoef(x: Array, y: Any = None, rowvar: bool = True) -> Array:
    found = _cov(x, y, rowvar)
    if found.ndim != 2 or np.iscomplexobj(found):
        unsupported("these arguments of `corrcoef` are not compiled")
    deviations = np.sqrt(np.diagonal(found))
    return np.clip(found / deviations[:, None] / deviations, -1, 1)


@defines(np.diff)
def _diff(a: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    a, shape = np.asarray(a), list(np.shape(a))
    shape[axis] = 1
    if n and not (prepend is None and append is None):
        parts = [np.asarray(each) for each in (prepend, a, append) if each is not None]
        a = np.concatenate([each if each.ndim else np.broadcast_to(each, shape) for each in parts], axis)
    for _ in list(range(n)):
        own = np.swapaxes(a, axis, 0)
        a = np.swapaxes(own[1:] != own[:-1] if a.dtype == bool else own[1:] - own[:-1], axis, 0)
    return a


@defines(np.gradient)
def _gradient(f: Array, *spacing: Any, axis: Any = None) -> Any:
    f = f.astype(_inexact(f), copy=False)
    axes = tuple(range(f.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    found = []
    for each, step in zip(axes, (spacing or (1.0,)) * (len(axes) if len(spacing) < 2 else 1), strict=True):
        if np.ndim(step) or f.shape[each] < 2:
            unsupported("a gradient needs even steps and two points")
        found.append(np.empty_like(f))
        own, result = np.swapaxes(f, each, 0), np.swapaxes(found[-1], each, 0)
        result[1:-1] = (own[2:] - own[:-2]) / (2.0 * step)
        result[0], result[-1] = (own[1] - own[0]) / step, (own[-1] - own[-2]) / step
    return found[0] if len(found) == 1 else tuple(found)


@defines(np.trapezoid)
def _trapezoid(y: Array, x: Any = None, dx: float = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(y, axis, -1)
    steps = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(steps * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@defines(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Array:
    own = np.result_type(start, stop, 1.0)
    if np.ndim(start) or np.ndim(stop) or num < 2 or (dtype is not None and np.dtype(dtype).kind not in "fc"):
        unsupported("this `linspace` is not compiled")
    step = np.subtract(stop, start, dtype=own) / (num - 1 if endpoint else num)
    values = np.arange(num).astype(own) * step + start
    if endpoint:
        values[-1] = stop
    return values.astype(own if dtype is None else dtype, copy=False)


@defines(np.meshgrid)
def _meshgrid(*xi: Array, indexing: str = "xy", sparse: bool = False) -> tuple:
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = [
        np.expand_dims(np.ravel(x), tuple([n for n in axes if n != axis]))
        for x, axis in zip(xi, axes, strict=True)
    ]
    shape = [np.size(xi[axis]) for axis in axes]
    return tuple([(line if sparse else np.broadcast_to(line, shape)).copy() for line in lines])


def concatenated(key: Any, as_columns: bool) -> Array:
    """`r_[key]` or `c_[key]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if any([isinstance(each, (slice, str)) for each in parts]):
        unsupported("`r_` and `c_` with a slice or a string are not compiled")
    parts = tuple([each if np.isscalar(each) else np.asarray(each) for each in parts])
    if as_columns and any([np.ndim(each) > 2 for each in parts]):
        unsupported("`c_` of more than two axes is not compiled")
    arrays = [_atleast_1d(np.asarray(each, np.result_type(*parts))) for each in parts]
    return _column_stack(arrays) if as_columns else np.concatenate(arrays)


@defines(np.ix_)
def _ix(*args: Any) -> tuple:
    lines = [np.asarray(each) for each in args]
    if any([each.ndim != 1 or each.dtype.kind not in "biu" for each in lines]):
        unsupported("these arguments of `ix_` are not compiled")
    lines = [_flatnonzero(each) if each.dtype == bool else each for each in lines]
    return tuple(
        [each[(None,) * n + (...,) + (None,) * (len(lines) - n - 1)] for n, each in enumerate(lines)]
    )


def grid(key: Any, sparse: bool) -> Any:
    """`mgrid[key]` or `ogrid[key]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(
        [
            not (each is None or isinstance(each, (int, np.integer)))
            for part in parts
            for each in (part.start, part.stop, part.step)
        ]
    ):
        unsupported("a grid over floats is not compiled")
    lines = [np.arange(part.start or 0, part.stop, part.step or 1) for part in parts]
    if not isinstance(key, tuple):
        return lines[0]
    found = _meshgrid(*lines, indexing="ij", sparse=sparse)
    return found if sparse else np.stack(found)


@defines(np.indices)
def _indices(dimensions: Any, dtype: Any = int) -> Array:
    return np.stack(_meshgrid(*[np.arange(n, dtype=dtype) for n in dimensions], indexing="ij"))


@defines(np.atleast_1d)
def _atleast_1d(a: Array) -> Array:
    return np.asarray(a) if np.ndim(a) else np.expand_dims(a, 0)


@defines(np.atleast_2d)
def _atleast_2d(a: Array) -> Array:
    return np.asarray(a) if np.ndim(a) > 1 else np.expand_dims(_atleast_1d(a), 0)


@defines(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Array:
    if not is_written_out(arrays):
        return np.moveaxis(np.array(arrays), 0, axis).copy()
    return np.concatenate([np.expand_dims(each, axis) for each in arrays], axis)


@defines(np.hstack)
def _hstack(tup: Any) -> Array:
    return np.concatenate([_atleast_1d(each) for each in tup], 0 if np.ndim(tup[0]) < 2 else 1)


@defines(np.vstack)
def _vstack(tup: Any) -> Array:
    if not is_written_out(tup) and np.ndim(rows := np.array(tup)) == 2:
        return rows
    return np.concatenate([_atleast_2d(each) for each in tup])


@defines(np.column_stack)
def _column_stack(tup: Any) -> Array:
    if not is_written_out(tup) and np.ndim(columns := np.array(tup)) == 2:
        return columns.T.copy()
    return np.concatenate([each if np.ndim(each) > 1 else _atleast_2d(each).T for each in tup], 1)


@defines(np.append)
def _append(arr: Array, values: Array, axis: Any = None) -> Array:
    return np.concatenate((arr, values), axis)


@defines(np.flipud)
def _flipud(m: Array) -> Array:
    return m[::-1]


@defines(np.fliplr)
def _fliplr(m: Array) -> Array:
    return m[:, ::-1]


@defines(np.copyto)
def _copyto(dst: Array, src: Array, *, where: Any = True) -> None:
    np.positive(src, out=dst, where=where)


@defines(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    return np.nonzero(np.ravel(a))[0]


@defines(np.take, np.ndarray.take)
def _take(a: Array, indices: Any, axis: Any = None) -> Array:
    indices = np.asarray(indices)
    if indices.dtype == bool:
        unsupported("`take` with truth values is not compiled")
    return (
        np.ravel(a)[indices] if axis is None else a[(slice(None),) * tuple(range(a.ndim))[axis] + (indices,)]
    )


@defines(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: int = -1) -> Array:
    index = list(_meshgrid(*[np.arange(n) for n in arr.shape], indexing="ij", sparse=True))
    index[axis] = indices
    return arr[tuple(index)]


@defines(np.convolve)
def _convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or v.ndim != 1 or len(v) > len(a) or mode not in ("full", "same", "valid"):
        unsupported("these arguments of `convolve` are not compiled")
    n = len(v)
    if mode == "valid":
        return np.lib.stride_tricks.sliding_window_view(a, n) @ v[::-1]
    before, after = (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2)
    found = np.lib.stride_tricks.sliding_window_view(np.pad(a, (before, after)), n) @ v[::-1]
    # NumPy multiplies no padding, which would turn an infinite weight into NaN.
    if not np.isfinite(v).all():
        for i in range(len(found)):
            found[i] = 0
            for k in range(max(before - i, 0), min(len(a) + before - i, n)):
                found[i] += a[i + k - before] * v[n - 1 - k]
    return found


@defines(np.correlate)
def _correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    return _convolve(a, np.asarray(v)[::-1].conj(), mode)


@defines(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if (
        not condlist
        or len(condlist) != len(choicelist)
        or any([np.asarray(c).dtype != bool for c in condlist])
    ):
        unsupported("these arguments of `select` are not compiled")
    own = np.result_type(*choicelist, default)
    found = np.asarray(default, own)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        found = np.where(condition, np.asarray(choice, own), found)
    return found


@defines(np.nanvar)
def _nanvar(a: Array, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    is_known = ~np.isnan(a)
    squares = _squared(np.where(is_known, a - _nanmean(a, axis, keepdims=True), False))
    count = np.sum(is_known, axis, keepdims=keepdims) - ddof
    return np.where(count > 0, np.sum(squares, axis, keepdims=keepdims) / count, np.nan).astype(
        squares.dtype
    )[()]


@defines(np.nanstd)
def _nanstd(a: Array, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    return np.sqrt(_nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@defines(np.logspace)
def _logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Array:
    if np.ndim(base):
        unsupported("`logspace` with several bases is not compiled")
    return np.power(base, _linspace(start, stop, num, endpoint))


def _cosine_window(count: int, first: float, second: float) -> Array:
    if count < 2:
        unsupported("a window needs two points")
    return first + second * np.cos(np.pi * np.arange(1 - count, count, 2) / (count - 1))


@defines(np.hanning)
def _hanning(M: int) -> Array:
    return _cosine_window(M, 0.5, 0.5)


@defines(np.hamming)
def _hamming(M: int) -> Array:
    return _cosine_window(M, 0.54, 0.46)


@defines(np.diag_indices)
def _diag_indices(n: int) -> tuple:
    return (np.arange(n),) * 2


@defines(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple:
    if np.asarray(indices).dtype != np.int64 or not is_written_out(shape):
        unsupported("these arguments of `unravel_index` are not compiled")
    if np.any((indices < 0) | (indices >= math.prod(shape))):
        raise ValueError("an index is out of bounds")
    return tuple([np.int64(1) * indices // math.prod(shape[n + 1 :]) % size for n, size in enumerate(shape)])


@defines(np.nancumsum)
def _nancumsum(a: Array, axis: Any = None) -> Array:
    return np.cumsum(np.where(np.isnan(a), False, a), axis)


@defines(np.triu_indices)
def _triu_indices(n: int, k: int = 0, m: Any = None) -> tuple:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


@defines(np.tril_indices)
def _tril_indices(n: int, k: int = 0, m: Any = None) -> tuple:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


@defines(np.dstack)
def _dstack(tup: Any) -> Array:
    return np.concatenate([each if np.ndim(each) > 2 else _atleast_2d(each)[:, :, None] for each in tup], 2)


@defines(np.split)
def _split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list:
    size = ary.shape[axis]
    if is_written_out(indices_or_sections):
        ends = [0, *indices_or_sections, size]
    elif not isinstance(indices_or_sections, (int, np.integer)) or size % indices_or_sections:
        unsupported("these sections of `split` are not compiled")
    else:
        ends = [n * (size // indices_or_sections) for n in list(range(indices_or_sections + 1))]
    own = np.swapaxes(ary, axis, 0)
    return [np.swapaxes(own[ends[n] : ends[n + 1]], axis, 0) for n in list(range(len(ends) - 1))]
