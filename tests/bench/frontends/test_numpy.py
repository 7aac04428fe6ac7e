import numpy as np
import pytest

import hotloop
from hotloop.bench.frontends.numpy import NumPy

TABLE = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)


def everything(x, v, n):
    total = x * 2
    total += v
    mask = (x > 0) & ~(x >= 1) | np.logical_not(n)
    return [
        (
            total,
            -x / (abs(v) + 1),
            x**2,
            abs(x) ** 1.5,
            n + 0.5,
            n * n - 3,
            n / 2,
            np.sign(x),
            np.floor(3 * x),
        ),
        (np.exp(x), np.expm1(x), np.log1p(abs(x)), np.sqrt(x * x), np.sin(x) * np.cos(x), np.tanh(x)),
        (np.where(mask, x, 0), np.clip(x, -0.5, v), x.clip(max=0), np.minimum(x, n), mask, np.tanh(n)),
        (
            x @ TABLE,
            TABLE.T @ v,
            v @ TABLE,
            v.dot(v),
            x @ x.swapaxes(1, 2),
            x[0] @ x.transpose(0, 2, 1),
            x @ v,
        ),
        (x.sum(), x.mean((0, -1), keepdims=True), x.var(1, ddof=1), np.std(x, axis=0), x.max(2), n.min()),
        (mask.sum(1), mask.any(0), mask.all(2), v.prod(), n.mean(), n.sum(), (x * 9).astype(np.int32)),
        (x.T, x.reshape(-1, 6), x.flatten(), np.expand_dims(v, 0).squeeze(), np.broadcast_to(v, (2, 6))),
        (np.concatenate([x[0], TABLE.T]), np.stack([v, v * v], axis=-1), np.ones_like(n), np.full_like(v, 3)),
    ]


def inputs(seed):
    random = np.random.default_rng(seed)
    floats = [random.standard_normal(shape, np.float32) for shape in ((2, 3, 6), 6)]
    return (*floats, random.integers(-2, 3, (3, 1), np.int32))


@pytest.mark.slow
def test_the_whole_subset_is_right_on_other_inputs_than_it_was_traced_with(on_iree, agree):
    agree(on_iree(everything, inputs(0))(*inputs(1)), everything(*inputs(1)))


def test_booleans_and_unsigned_integers_follow_numpys_rules(on_iree, agree):
    def logic(a, b, u):
        pairs = (a + b, a * b, np.maximum(a, b), np.minimum(a, b), a > b, a <= b)
        return (*pairs, a @ b.T, a.max(1), a.min(1), a.sum(0), np.sign(u), u.max(), u > 100)

    def given(seed):
        random = np.random.default_rng(seed)
        return (*(random.random((2, 16, 4)) < 0.6), np.array([0, 200, seed + 1], np.uint8))

    agree(on_iree(logic, given(0))(*given(1)), logic(*given(1)))


def test_random_subscripts_pick_what_numpy_picks(on_iree, agree):
    random, x = np.random.default_rng(0), np.arange(210, dtype=np.float32).reshape(5, 6, 7)

    def part():
        ends = [None if random.random() < 0.4 else int(random.integers(-8, 8)) for _ in range(2)]
        return [slice(*ends, int(random.choice([1, 2, 3, -1, -2]))), int(random.integers(-5, 5))][
            random.random() < 0.3
        ]

    indices = []
    while len(indices) < 24:
        index = [part() for _ in range(random.integers(1, 4))]
        for extra in (None, ...):
            if random.random() < 0.4:
                index.insert(random.integers(len(index) + 1), extra)
        indices += [tuple(index)] * bool(x[tuple(index)].size)

    def pick(x):
        return [x[index] for index in indices]

    agree(on_iree(pick, x)(x + 1), pick(x + 1))


def test_float64_stays_float64(on_iree):
    x = np.linspace(0, 1, 9)
    np.testing.assert_allclose(on_iree(lambda x: np.exp(x) + 1e-12, x)(x)[0], np.exp(x) + 1e-12, rtol=1e-14)


def updates_a_view(x):
    y = x * 2
    row = y[0]
    y += 1
    return row


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.sort, "numpy.sort"),
        (lambda x: x.cumsum(), "ndarray.cumsum"),
        (lambda x: x[x > 1], "only with integers"),
        (lambda x: x if x.sum() > 0 else -x, "needs an array's values"),
        (lambda x: np.sum(x, where=x > 1), "where"),
        (lambda x: x.astype(np.uint8) > -1, "out of bounds"),
        (updates_a_view, "in place"),
    ],
)
def test_what_is_outside_the_subset_is_named(function, message):
    with pytest.raises(hotloop.HotloopError, match=f"unsupported op .*{message}"):
        NumPy(function, (np.ones((2, 2)),)).export()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + np.random.rand(), "different results"),
        (lambda x: np.add(x, 1, out=x), "writes to its inputs"),
        (lambda x: x * np.nan, "mostly NaN"),
        (lambda x: x * 0, "every result is zero"),
    ],
)
def test_a_model_that_verifies_nothing_is_refused(function, message):
    with pytest.raises(hotloop.HotloopError, match=message):
        hotloop.compile(function, np.ones(3))
