"""Functions for test_language.py. They stand apart because pytest rewrites the `assert` of a test module."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

SCALE, TAPS = 0.5, 3
WEIGHTS = np.array([0.25, 0.5, 0.25])


def early_return(x, m):
    for i, value in enumerate(x):
        if value > 0.9:
            return i
    return -1


def nested_jumps(x, m):
    total, seen = 0, 0
    for i in range(len(m)):
        for j in range(m.shape[1]):
            if m[i, j] < 0.1:
                continue
            if m[i, j] > 0.95:
                break
            total += m[i, j]
        else:
            seen += 1
        if total > 20:
            break
    return total, seen, i


def converges(x, m):
    steps = 0
    while True:
        new = 0.5 * (x + np.roll(x, 1))
        steps += 1
        if np.abs(new - x).max() < 1e-2 or steps > 50:
            break
        x = new
    return new, steps


def keeps_the_old_array(x, m):
    error = np.inf
    while error > 1e-3:
        old = x
        x = 0.5 * x + 0.1
        error = np.abs(x - old).sum()
    return x, error


def swaps_buffers(x, m):
    u, v = m, m.copy()
    for _ in range(len(x)):
        v[1:-1] = 0.5 * (u[:-2] + u[2:])
        u, v = v, u
    return u


def rotates_three(x, m):
    before, now, after = x.copy(), x.copy(), np.zeros_like(x)
    for _ in range(len(m)):
        after[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.1 * np.diff(now, 2)
        before, now, after = now, after, before
    return now


def starts_from_a_number(x, m):
    total = 0
    for row in m:
        total = total + row
    return total


def writes_before_rebinding(x, m):
    for _ in range(len(m)):
        x[0] = 0
        x = x + np.roll(x, 1) / 4
    return x


def shrinks(x, m):
    places = np.arange(len(x))
    for _ in range(len(m)):
        kept = x < 3
        x, places = 1.2 * x[kept], places[kept]
    return x, places


def fibonacci(x, m):
    a, b = 0, 1
    for _ in range(len(m)):
        a, b = b, a + b
    return a


def collatz(x, m):
    longest = 0
    for start in range(1, len(x)):
        n, steps = start, 0
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        longest = max(longest, steps)
    return longest


def bisects(x, m):
    ordered, found = np.cumsum(x), np.empty(len(m), np.int32)
    for i, wanted in enumerate(m[:, 0]):
        low, high = 0, len(ordered)
        while low < high and ordered[low] < wanted:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
        found[i] = low
    return found


def neighbours(x, m):
    out = np.zeros_like(m)
    rows, columns = m.shape
    for i, j in np.ndindex(m.shape):
        for di, dj in ((-1, 0), (0, 1)):
            if 0 <= i + di < rows and j + dj < columns:
                out[i, j] += m[i + di, j + dj]
        out[i, j] += m[(i + 1) % rows, j - 1] + m[max(i - 1, 0), min(j + 1, columns - 1)]
    return out


def blocks(x, m):
    out = np.empty((len(x) + 3) // 4)
    for k, start in enumerate(range(0, len(x), 4)):
        out[k] = x[start : start + 4].mean()
    return out


def comprehensions(x, m):
    sums = np.array([row[i % len(row)] + i for i, row in enumerate(m)])
    first, second = (x**power for power in (2, 3))
    return (
        sums,
        sum(a * b for a, b in zip(first, second) if a > 0.2),  # noqa: B905
        max(v for v in x),
        any(v > 2 for v in x),
    )


def _helper(a, *more, scale=SCALE, **named):
    return scale * a + sum(more) + named.get("shift", 0)


def calls(x, m):
    def inner(a, by=2):
        return a * by + x[0]

    twice = lambda function, a: function(function(a))  # noqa: E731
    return _helper(x, 1, 2, shift=3), twice(inner, m), _helper(*[x, x], **{"scale": 2})


def constants(x, m):
    return sum(WEIGHTS[k] * x[k : len(x) - TAPS + 1 + k] for k in range(TAPS)) * SCALE * math.pi


def uses_math(x, m):
    total = 0.0
    for value in x:
        total += (
            math.sqrt(value) * math.cos(value) + math.floor(4 * value) / math.hypot(value, 1) + round(value)
        )
    return total, int(total), math.exp(len(x) / 10)


def asserts(x, m):
    assert x.ndim == 1, "a vector"
    for i in range(len(x)):
        assert x[i] >= 0
        x[i] = math.log(x[i] + 1)
        if x[i] > 5:
            raise FloatingPointError("too large")


def raises_half_way(x, m):
    for i in range(len(x)):
        if x[i] > 0.9:
            raise LookupError("too large")
        x[i] = 0


def gathers_outside(x, m):
    x[:] = x[(x * 2 * len(x)).astype(int)]


def counts_beyond_64_bits(x, m):
    result = 1
    for i in range(1, 3 * len(x)):
        result *= i
    return result


def views(x, m):
    inner, flat = m[1:-1, 1:-1], m.reshape(-1)
    inner *= 2
    flat[::3] += 1
    m.T[0] = m[::-1, -1]
    return inner, flat[2:], m


class Grid(NamedTuple):
    step: float
    weights: np.ndarray


@dataclass
class Model:
    state: np.ndarray
    grid: Grid
    options: dict

    @property
    def rate(self):
        return 1 / self.grid.step

    def __call__(self, x):
        return self.rate * x + self.options["shift"]

    def advance(self, x):
        step, weights = self.grid
        self.state += step * self(x) * weights[0]
        return self.state.sum()


def objects(x, m, model):
    return model.advance(x), model.options["then"](x)


def filled_dictionary(x, m):
    found = {"x": x}
    for name, sign in (("up", 1), ("down", -1)):
        found[name] = found["x"] * sign
        found[name] += 1
    return found["up"], found["down"], len(found), isinstance(found, dict)


def index_tricks(x, m):
    rows = np.flatnonzero(m[:, 0] < 2)
    block = m[np.ix_(rows, m[0] > 0.2)].sum()
    return np.r_[0, x.astype("f4"), 2.5], np.r_[[1, 2], len(x)], np.c_[m[:, 0], m, np.arange(len(m))], block


def histograms(x, m):
    edges, y = np.linspace(0.1, 0.8, 5), x[::-1] ** 2
    return (
        np.histogram(np.r_[x, edges, np.nan], edges),
        np.histogram2d(x, y, 4),
        np.histogram2d(x, y, [edges, 3], weights=x),
        np.histogram2d(np.r_[x, 0.8, np.nan], np.r_[y, 0.1, 0.5], edges),
        np.histogram2d(x, y, (2, 3), range=[[0, 1], [0.2, 0.5]]),
    )


def statistics(x, m):
    return (
        np.corrcoef(x, x * x),
        np.corrcoef(m, rowvar=False),
        np.cov(x, x[::-1], rowvar=False),
        np.histogram(x, 5, density=True),
        np.nancumsum(np.where(m > 0.5, m, np.nan), 1),
    )


def differences_and_places(x, m):
    m[np.diag_indices(len(m))] = 0
    return (
        np.diff(x.astype("f4"), prepend=0),
        np.diff(m, 2, 0, m[:1], 1.5),
        np.unravel_index(m.argmax(), m.shape),
        np.unravel_index(m.argmax(0), (2, len(m), 3)),
        np.vstack([x * each for each in x]),
        np.column_stack([m[0] * each for each in x]),
    )


def model_for(x):
    return Model(x + 1, Grid(0.1, x + 2), {"shift": 1, "then": partial(_helper, scale=3)})
