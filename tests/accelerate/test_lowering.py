"""Lowered operators, built without any schedule, against PyTorch."""

import math
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from hotloop.importers.fx.function import lower
from hotloop.importers.fx.index import flat
from hotloop.importers.fx.nests import nests_over
from hotloop.importers.fx.sizes import Unsupported
from hotloop.importers.fx.spec import Spec
from tests.accelerate.kernels import outcome, scheduled

aten = torch.ops.aten
torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape)


def spiked(*shape):
    values = normal(*shape)
    values.view(-1)[[1, 9, 17, 18]] = torch.tensor([math.nan, math.inf, -math.inf, -200.0])
    return values


def adamw(weight, gradient, mean, square, step):
    step += 1
    weight.mul_(0.99)
    mean.lerp_(gradient, 0.1)
    square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
    weight.addcdiv_(mean / (1 - 0.9**step), (square.sqrt() / (1 - 0.999**step).sqrt()).add_(1e-8), value=-0.1)
    return ()


def layer_norm_backward(gradient, x, weight):
    _, mean, scale = aten.native_layer_norm(x, [8], weight, weight, 1e-5)
    return aten.native_layer_norm_backward(gradient, x, [8], mean, scale, weight, weight, [True] * 3)


def batch_norm_both_ways(x, weight, mean, variance):
    y, *saved = aten.native_batch_norm(x, weight, weight, mean, variance, True, 0.1, 1e-5)
    return y, *aten.native_batch_norm_backward(
        x * x, x, weight, mean, variance, *saved, True, 1e-5, [True] * 3
    )


CASES = {
    "rolls": (
        lambda x: (x.roll(1, 1) - x.roll(-9, 0), x.roll((2, 0), (-1, 0)), x.T.roll(5), x.roll(8, 1)),
        normal(3, 8),
    ),
    "activations": (
        lambda x: (x.relu(), x.sigmoid(), functional.silu(x), x.tanh(), x.exp(), x.clamp(-1, 1)),
        spiked(3, 8),
    ),
    "gelu": (
        lambda x: (functional.gelu(x), functional.gelu(x, approximate="tanh"), aten.gelu_backward(x, x)),
        normal(3, 8),
    ),
    "relu's gradient": (
        lambda x: (aten.threshold_backward(x, x[2:], 0), aten.threshold_backward(x[:1], x, 0)),
        spiked(3, 8),
    ),
    "powers": (
        lambda x: (x**2, x**-0.5, x**1.7, 2**x, 1 - x, x.log(), x.reciprocal(), x**-2),
        normal(9).abs(),
    ),
    "extremes keep NaN": (lambda x: (x.amax(1), x.amin(0), x.max(), torch.maximum(x, -x)), spiked(4, 8)),
    "softmax": (lambda x: (x.softmax(1), x.log_softmax(0), aten._safe_softmax(x, 1)), spiked(4, 8)),
    "moments": (
        lambda x: (x.mean((0, 2)), x.var(1), x.std(2, correction=0, keepdim=True), x.sum()),
        normal(3, 4, 5),
    ),
    "layer norm": (layer_norm_backward, normal(2, 3, 8), normal(2, 3, 8), normal(8)),
    "batch norm": (batch_norm_both_ways, normal(4, 3, 2, 2), normal(3), normal(3), normal(3).abs()),
    "batch norm in inference": (
        lambda x, w, v: (functional.batch_norm(x, w, v, w, w).relu_(),),
        normal(2, 3, 4, 4).contiguous(memory_format=torch.channels_last),
        normal(3),
        normal(3).abs(),
    ),
    "group norm with its channels last": (
        lambda x, w: (functional.group_norm(x, 3, w, w), x.unflatten(1, (2, 3)).mean((2, 3))),
        normal(2, 6, 3, 5).contiguous(memory_format=torch.channels_last),
        normal(6),
    ),
    "strided inputs": (
        lambda x, y, z: (x * y + z,),
        normal(6, 4).T,
        normal(4, 20)[:, 2:14:2],
        normal(1).expand(4, 6),
    ),
    "views between": (
        lambda x: (((x + 1).view(2, 3, 4).permute(2, 0, 1).reshape(8, 3)[1::2] * 2).sum(0),),
        normal(24),
    ),
    "joins": (
        lambda x: (torch.cat((-x[:, 5:], x[:, :5]), 1) * x, torch.stack((x, 2 * x), 1).flatten() + 1),
        normal(3, 8),
    ),
    "scatters": (
        lambda x: (aten.slice_backward(x, [3, 12], 1, 2, 10, 1), aten.select_backward(x, [3, 4, 8], 1, -2)),
        normal(3, 8),
    ),
    "masks": (
        lambda x, m: (x.masked_fill(m, -math.inf), (x > 0) & ~m, x.tril(), m.any(0), m * x),
        normal(4, 4),
        normal(4, 4) > 0,
    ),
    "types": (
        lambda x, n, d: (x * n, n + 3, x.double() * d, x * d[0], n < x, n.sum()),
        normal(5),
        torch.arange(5),
        normal(5).double(),
    ),
    "short reductions": (
        lambda x: (x.sum(1), x.amax((1, 2), True), x.amin(-1), (x > 0).sum(2), x[0, 0].sum(), x.softmax(2)),
        spiked(5, 2, 2),
    ),
    "a long sum": (lambda x: (x.sum(),), torch.full((2**22,), 0.1)),
    "adamw": (adamw, normal(4, 5), normal(4, 5), normal(4, 5), normal(4, 5).abs(), torch.tensor(3.0)),
}


def check(function, *inputs):
    got = outcome(function, *inputs)
    torch.testing.assert_close(
        got, (list(function(*inputs)), list(inputs)), rtol=2e-5, atol=2e-6, equal_nan=True
    )


@pytest.mark.parametrize("name", CASES)
def test_results_and_updated_inputs_are_pytorchs(name):
    check(*CASES[name])


def test_arrays_keep_their_dimensions_unless_a_loop_runs_across_them():
    specs = Spec.of(normal(3, 5, 7, 7)), Spec.of(normal(5, 1, 1)), Spec.of(normal(3, 5, 128)[:, :, :64])
    arrays = lower(lambda x, y, z: (x * y, z.sum(-1)), specs).fused.tree.arrays
    assert [[n.value for n in arrays[f"arg{k}"].shape] for k in range(3)] == [[3, 5, 49], [5], [3, 5, 64]]


def test_a_transposing_copy_is_put_off_until_a_result_needs_it():
    def decode(x):
        y = x.permute(0, 2, 1).contiguous().sigmoid()
        return *(y[..., 1:] * y[..., :1]).max(-1), y[..., :2] + 1, y.sum(1)

    check(decode, x := spiked(2, 5, 12))
    arrays = lower(decode, [Spec.of(x)]).fused.tree.arrays
    assert [n.value for n in arrays["arg0"].shape] == [120]  # One loop runs through it in its own order.


@pytest.mark.parametrize("seed", range(6))
def test_a_transposed_temporary_serves_reshapes_and_gathers(seed):
    rng = random.Random(seed)
    order, width = rng.choice([(0, 2, 1), (2, 1, 0), (2, 0, 1)]), rng.choice([4, 9, 12, 27, 72])

    def function(x, places):
        y = x.permute(order).contiguous().exp()
        return y.view(-1, width).sum(0), y.amax(1), y.flatten()[places] if seed % 2 else y[1:] * 2

    check(function, normal(3, 8, 9), torch.tensor([5, 0, 215]))


def test_gathers_that_gcc_would_give_a_wrong_mask():
    def function(x, z):
        e, places = (x.permute(2, 1, 0).contiguous() * 1.5).exp(), (z[:, 0, 0] > 0).long() * 7
        g = e.index_select(2, places)
        h = (g / (g.var(1, keepdim=True, correction=0) + 1)).index_select(2, places)
        return e, h.amax((1, 2), True), h * 2, e.tanh()

    wanted = function(*(inputs := [normal(8, 8, 8), normal(8, 8, 8)]))
    lowered = lower(function, list(map(Spec.of, inputs)), outputs := list(map(Spec.of, wanted)))
    torch.testing.assert_close(
        list(scheduled(lowered, threads=2)[0].bound(inputs, outputs, {})()), list(wanted)
    )


def test_costly_work_that_neighbours_share_is_done_once():
    tree = lower(lambda x: ((x**0.3).diff(),), [Spec.of(normal(99))]).fused.tree
    assert sum(loop.stop.value for loop in tree.body) == 99 + 98


def test_a_product_is_rounded_before_it_is_added_to_a_sum():
    x, y = torch.ones(2, 64), torch.ones(2, 64)
    x[0, 0], x[0, 1:], y[0, 1:], x[1], y[1] = -math.inf, 1e30, 1e30, 1e-30, -1e-30
    ((overflown, vanished),), _ = outcome(lambda x, y: ((x * y).sum(1),), x, y)
    assert overflown.isnan() and vanished == 0 and not vanished.signbit()


@pytest.mark.parametrize("divisor", [1, 0.1, math.tau, 1e-44, 3e38])
def test_remainders_are_exact(divisor):
    x = torch.randint(-(2**31), 2**31, (100_000,), dtype=torch.int32).view(torch.float32)
    x = torch.cat([x, *((torch.arange(99.0) * divisor).nextafter(torch.tensor(n)) for n in (0, math.inf))])
    with np.errstate(invalid="ignore"):
        wanted = [each(x.numpy(), np.float32(divisor)) for each in (np.fmod, np.remainder)]
    np.testing.assert_array_equal(outcome(lambda x: (x.fmod(divisor), x % divisor), x)[0], wanted)


def test_erf_is_within_four_epsilons_and_reaches_one():
    sizes = torch.cat([torch.linspace(0, 6, 200_001), torch.logspace(-30, 38, 999), torch.tensor([math.inf])])
    x = torch.cat([sizes, -sizes, torch.tensor([math.nan])])
    got = outcome(lambda x: (x.erf(),), x)[0][0].numpy()
    np.testing.assert_allclose(got, x.double().erf(), 4 * 2.0**-23)
    assert np.nanmax(abs(got)) == 1
    assert (abs(got[x.abs() > 4.2]) == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exp_is_within_eight_epsilons_down_to_the_smallest_number(dtype):
    kind = torch.finfo(dtype)
    x = torch.linspace(-2.5, 1.1, 200_001, dtype=dtype) * math.log(kind.max)
    x = torch.cat([x, torch.tensor([0, math.inf, -math.inf, math.nan, kind.min], dtype=dtype)])
    got, wanted = outcome(lambda x: (x.exp(),), x)[0][0].numpy(), x.double().exp().to(dtype)
    np.testing.assert_allclose(got, wanted, 8 * kind.eps, kind.tiny * kind.eps)


STEPS = [
    lambda a, b, axis: a * b + 1,
    lambda a, b, axis: (a - b.mean(axis, keepdim=True)).tanh(),
    lambda a, b, axis: a.transpose(axis, axis - 1) - b,
    lambda a, b, axis: torch.cat(a.split([1, 3], axis)[::-1], axis),
    lambda a, b, axis: a.reshape(8, 8).softmax(axis % 2).reshape(4, 4, 4),
    lambda a, b, axis: torch.where(a > 0.1, b, a.select(axis, 2)),
]


def random_chain(seed):
    def function(x, y):
        dice, values = random.Random(seed), [x, y]
        for _ in range(5):
            values.append(
                dice.choice(STEPS)(dice.choice(values[-2:]), dice.choice(values), dice.randrange(3))
            )
        return values[-1] + 0.5, values[4] * 2

    return function, normal(4, 4, 4), normal(4, 4, 4).permute(1, 2, 0)


@pytest.mark.parametrize("seed", range(8))
def test_random_chains_are_pytorchs(seed):
    check(*random_chain(seed))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (x @ x @ x,), "several layers"),
        (lambda x: (x.cumsum(0),), "cumsum.default is not lowered"),
        (lambda x: (torch.as_strided_copy(x, (2, 2), (1, 2), 3) + 1,), "as_strided_copy"),
        (lambda x: (x.bfloat16() % 0.3,), "no positive number"),
        (lambda x: (x.half() + 1,), "float16"),
        (lambda x: (functional.dropout(x),), "not initialised|not lowered"),
        (lambda x: (x.long() // x.int(),), "no positive number"),
        (lambda x: (x.copy_(x.T + 1)[:0] + 1,), "after updating it"),
        (lambda x: (x[0].add_(1) * 2,), "a part of its memory"),
    ],
)
def test_what_could_be_wrong_is_refused(function, cause):
    x = normal(4, 4).abs() + 1
    with pytest.raises(Unsupported, match=cause):
        lower(function, [Spec.of(x)], list(map(Spec.of, function(x))))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([1, 2, 4, 8]), min_size=1, max_size=3),
    st.sampled_from([1, 2, 4, 16]),
    st.integers(0, 9),
)
def test_split_loops_visit_each_position_once_with_pythons_answers(shape, divisor, limit):
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

    def fill(body, position):
        index = flat(position, strides)
        body.known["seen"] = index, *divmod(index, divisor), position[0].is_below(limit)

    visited = []
    for nest in nests_over(shape, range(len(shape)), fill):
        *indices, below = nest.body.known["seen"]
        for point in np.ndindex(*(loop.size for loop in nest.loops)):
            index, *parts = (
                x.offset + sum(x.step(loop) * n for loop, n in zip(nest.loops, point, strict=True))
                for x in indices
            )
            assert (*parts, below) == (*divmod(index, divisor), index // strides[0] < limit)
            visited.append(index)
    assert sorted(visited) == list(range(math.prod(shape)))


@pytest.mark.parametrize(("shape", "threads"), [((1003, 10), 1), ((7, 301, 18), 2)])
def test_short_rows_run_side_by_side(shape, threads):
    def entropy(x, index):
        logs = x.log_softmax(-1)
        return logs.gather(-1, index), (logs.exp() * logs).sum(-1)

    inputs = spiked(*shape), torch.randint(shape[-1], (*shape[:-1], 1))
    outputs = list(map(Spec.of, wanted := entropy(*inputs)))
    kernel, built = scheduled(lower(entropy, list(map(Spec.of, inputs)), outputs), threads=threads)
    assert "pack_block" in built.files["schedule.json"]
    torch.testing.assert_close(kernel.bound(inputs, outputs, {})(), list(wanted), equal_nan=True)
