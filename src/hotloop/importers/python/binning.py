"""NumPy's functions that place values among bins. As in `library`, they are imported and never run."""

from typing import Any

import numpy as np

from hotloop.importers.python.python_functions import give_up, is_written_out, unsupported
from hotloop.importers.python.registry import defines

Array = Any


@defines(np.bincount)
def _bincount(x: Array, weights: Any = None, minlength: int = 0) -> Array:
    if x.ndim != 1 or x.dtype.kind not in "iu" or (weights is not None and weights.shape != x.shape):
        unsupported("these arguments of `bincount` are not compiled")
    if np.min(x, initial=0) < 0:
        raise ValueError("'list' argument must have no negative elements")
    counts = np.zeros(
        max(int(np.max(x.astype(int), initial=-1)) + 1, minlength), int if weights is None else float
    )
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts


@defines(np.histogram)
def _histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple:
    counts, edges = _counts(a, bins, range, weights)
    return (counts / np.diff(edges).astype(float) / counts.sum() if density else counts), edges


def _counts(a: Array, bins: Any, range: Any, weights: Any) -> tuple:
    if a.dtype != np.float64 or (
        weights is not None and (weights.shape, weights.dtype) != (a.shape, a.dtype)
    ):
        unsupported("only histograms of float64 are compiled")
    if np.ndim(bins) and weights is None:
        values, edges = np.ravel(a), _edges(a, bins, None)
        counts = np.zeros(len(edges) - 1, int)
        np.add.at(counts, _bin(values, edges), (values >= edges[0]) & (values <= edges[-1]))
        return counts, edges
    if not isinstance(bins, (int, np.integer)) or bins < 1:
        unsupported("these bins are not compiled")
    first, last = [np.float64(end) for end in ((a.min(), a.max()) if range is None else range)]
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("the range is not finite")
    if first == last:
        first, last = first - 0.5, last + 0.5
    edges = np.linspace(first, last, bins + 1)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range")
    values = np.ravel(a)
    is_inside = (values >= first) & (values <= last)
    guess = np.clip(np.where(is_inside, (values - first) / (last - first) * bins, 0).astype(int), 0, bins - 1)
    guess = guess - (is_inside & (values < edges[guess]))
    place = np.minimum(guess + (values >= edges[guess + 1]), bins - 1)
    counts = np.zeros(bins, int if weights is None else float)
    np.add.at(counts, place, is_inside if weights is None else np.where(is_inside, np.ravel(weights), 0))
    return counts, edges


def _edges(values: Array, bins: Any, ends: Any) -> Array:
    if np.ndim(bins):
        edges = np.asarray(bins)
    else:
        first, last = (values.min(), values.max()) if ends is None else ends
        edges = np.linspace(first, last, bins + 1)
    if edges.ndim != 1 or len(edges) < 2 or edges.dtype.kind not in "iuf":
        unsupported("these bins are not compiled")
    if not np.all((edges[:-1] < edges[1:]) & np.isfinite(edges[:-1]) & np.isfinite(edges[1:])):
        give_up()
    return edges


def _bin(values: Array, edges: Array) -> Array:
    """The last bin includes its right edge."""
    return _searchsorted(edges[1:-1], values, "right")


@defines(np.histogram2d)
def _histogram2d(x: Array, y: Array, bins: Any = 10, range: Any = None, *, weights: Any = None) -> tuple:
    given = (x, y) if weights is None else (x, y, weights)
    if any([each.ndim != 1 or each.dtype != np.float64 or each.shape != x.shape for each in given]):
        unsupported("only points of float64 are compiled")
    is_pair = (is_written_out(bins) or np.ndim(bins) > 0) and len(bins) == 2
    across, down = [
        _edges(values, bins[n] if is_pair else bins, None if range is None else range[n])
        for n, values in enumerate((x, y))
    ]
    is_inside = (x >= across[0]) & (x <= across[-1]) & (y >= down[0]) & (y <= down[-1])
    counts = np.zeros((len(across) - 1, len(down) - 1))
    np.add.at(
        counts, (_bin(x, across), _bin(y, down)), np.where(is_inside, 1.0 if weights is None else weights, 0)
    )
    return counts, across, down


@defines(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    if a.ndim != 1 or side not in ("left", "right"):
        unsupported("these arguments of `searchsorted` are not compiled")
    values = np.ravel(v)
    found = np.empty(len(values), int)
    for i, value in enumerate(values):
        low, high = np.int64(0), np.int64(len(a))
        while low < high:
            middle = (low + high) >> 1
            own = a[middle]
            # NaN comes last.
            is_before = (
                (own < value) | (value != value) & (own == own)
                if side == "left"
                else (own <= value) | (value != value)
            )
            low, high = (middle + 1 if is_before else low), (high if is_before else middle)
        found[i] = low
    return found.reshape(np.shape(v))[()]


@defines(np.digitize)
def _digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins = np.asarray(bins)
    if np.iscomplexobj(x) or np.iscomplexobj(bins) or bins.ndim != 1:
        unsupported("these arguments of `digitize` are not compiled")
    if not np.all(bins[:-1] <= bins[1:]) or len(bins) == 0:
        give_up()
    return _searchsorted(bins, x, "left" if right else "right")


@defines(np.interp)
def _interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None) -> Array:
    if np.iscomplexobj(x) or np.iscomplexobj(xp) or np.iscomplexobj(fp):
        unsupported("`interp` of complex numbers is not compiled")
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2:
        unsupported("these arguments of `interp` are not compiled")
    slopes = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
    if not np.all((xp[:-1] < xp[1:]) & np.isfinite(slopes) & np.isfinite(xp[:-1]) & np.isfinite(xp[1:])):
        give_up()
    step = (xp[-1] - xp[0]) / len(slopes)
    if np.all(np.abs(xp - xp[0] - step * np.arange(len(xp))) < step / 4):
        # On an even grid, a division misses the place by one at most.
        steps = (x - xp[0]) / step - 0.5
        below = np.where(steps > 0, np.minimum(steps, len(xp) - 2), 0).astype(int)
        return _on_segments(
            x, np.minimum(below + (x >= xp[below + 1]), len(xp) - 2), xp, fp, slopes, left, right
        )
    return _on_segments(x, _searchsorted(xp[1:-1], x, "right"), xp, fp, slopes, left, right)


def _on_segments(x: Array, place: Array, xp: Array, fp: Array, slopes: Array, left: Any, right: Any) -> Array:
    found = slopes[place] * (x - xp[place]) + fp[place]
    found = np.where(
        x > xp[-1], fp[-1] if right is None else float(right), np.where(x == xp[-1], fp[-1], found)
    )
    return np.where(x < xp[0], fp[0] if left is None else float(left), found)[()]
