"""Products, windows and attention against PyTorch, at sizes that fill no block."""

import math
import os
import random

import pytest
import torch
from torch.nn import functional

from hotloop.accelerate.kernel import KernelError
from hotloop.importers.fx.function import lower
from hotloop.importers.fx.sizes import Unsupported, symbol
from hotloop.importers.fx.spec import Spec
from hotloop.schedule.layers import attention, product, window
from hotloop.tree.walk import loops
from tests.accelerate.kernels import outcome, scheduled

flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
SEEDS = int(os.environ.get("HOTLOOP_TEST_LAYERS", "3"))
N, S = symbol("s0"), symbol("s1")


@pytest.fixture(autouse=True)
def threads_for_any_size(monkeypatch):
    for module in (attention, product, window):
        monkeypatch.setattr(module, "_THREADED", 1)
    monkeypatch.setattr(product, "_TILE", 9)
    torch.manual_seed(0)


def laid_out(dice, dtype, *shape):
    """With its axes in any order, and perhaps with gaps."""
    order, gap = dice.sample(range(len(shape)), len(shape)), dice.choice([0, 0, 3])
    whole = torch.randn([shape[axis] + gap for axis in order]).to(dtype)
    return whole.permute([order.index(axis) for axis in range(len(shape))])[tuple(map(slice, shape))]


def random_product(dice, tensor):
    batch, rows, steps, columns = (
        dice.choice(n) for n in ((1, 3), (1, 2, 13, 70), (1, 7, 300, 1100), (1, 5, 16, 75))
    )

    def function(a, b, term):
        y = torch.baddbmm(term, a, b, alpha=steps**-0.5, beta=0.5)
        return y, (y * term).relu().mean(-1)

    return (
        function,
        tensor(batch, rows, steps),
        tensor(batch, steps, columns),
        tensor(dice.choice([1, rows]), columns),
    )


def random_convolution(dice, tensor):
    rank, (groups, given, made) = (
        dice.choice([1, 2, 2, 3]),
        dice.choice([(1, 3, 20), (2, 5, 9), (21, 1, 1), (64, 1, 1)]),
    )
    size, stride, padding, gap = (
        [dice.choice(n) for _ in range(rank)] for n in ((1, 2, 3), (1, 2), (0, 1, 3), (1, 2))
    )

    def function(x, weight, bias):
        return (torch.convolution(x, weight, bias, stride, padding, gap, False, [0] * rank, groups).relu(),)

    image = tensor(dice.choice([1, 2]), groups * given, *(dice.randint(5, 8) for _ in size))
    return function, image, tensor(groups * made, given, *size), tensor(groups * made)


def random_pooling(dice, tensor):
    size, stride, rank = (dice.choice(n) for n in ((2, 3), (1, 2), (1, 2, 3)))
    pool = getattr(functional, f"{dice.choice(['max', 'avg'])}_pool{rank}d")
    padding, image = (
        dice.randrange(2),
        tensor(dice.choice([1, 2]), dice.choice([3, 40, 57]), *(7, 6, 5)[:rank]),
    )
    image[0, 1, 2], image[-1, 2, 0] = math.nan, -math.inf
    image = image.movedim(1, -1).contiguous().movedim(-1, 1) if dice.random() < 0.5 else image
    return lambda x: (pool(x, size, stride, padding) * 2,), image


def random_attention(dice, tensor):
    batch, heads, queries, keys, features = (
        dice.choice(n) for n in ((1, 2), (1, 2), (1, 5, 29), (1, 9, 40), (8, 20))
    )
    is_causal, sharing = dice.random() < 0.5, dice.choice([1, 3])
    mask = tensor(dice.choice([1, batch]), 1, queries, keys).contiguous()
    mask[mask < 0], mask[0, 0, 0] = -math.inf, -math.inf
    shapes = [(heads * sharing, queries), (heads, keys), (heads, keys)]
    given = [
        tensor(batch, *shape, features).contiguous().transpose(1, 2).contiguous().transpose(1, 2)
        for shape in shapes
    ]
    return lambda *x: flash(*x[:3], is_causal=is_causal, attn_mask=None if is_causal else x[3]), *given, mask


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("draw", [random_product, random_convolution, random_pooling, random_attention])
def test_random_layers_are_pytorchs_under_any_choices(draw, seed):
    dice, dtype = random.Random(seed), [torch.float32, torch.float64, torch.bfloat16, torch.float32][seed % 4]
    function, *inputs = draw(dice, lambda *shape: laid_out(dice, dtype, *shape))
    wanted = function(*(each.double() for each in inputs))
    lowered = lower(function, list(map(Spec.of, inputs)), constants=[1] * (seed % 2))
    choices = {"layer prefetch": seed % 3 == 0}
    for _ in range(1 + (SEEDS > 3)):
        kernel, built = scheduled(lowered, threads=dice.choice([1, 2, 6]), choices=choices)
        limit = {torch.float32: 2e-5, torch.float64: 1e-12, torch.bfloat16: 3e-2}[dtype]
        got = [each.double() for each in kernel.bound(inputs, lowered.outputs, {})()]
        torch.testing.assert_close(got, list(wanted), rtol=limit, atol=limit, equal_nan=True)
        choices = {key: dice.choice(each.options) for key, each in built.choices.items()}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_a_pooling_has_its_vectors_along_the_innermost_axis(layout):
    def function(x):
        return (functional.adaptive_avg_pool3d(x, (2, 1, 3)),)

    x = torch.randn(1, 5, 4, 3, 6).contiguous(memory_format=layout)
    torch.testing.assert_close(outcome(function, x)[0], list(function(x)))
    assert bool(lower(function, [Spec.of(x)]).fused.layer) == (layout == torch.channels_last_3d)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_pooling_gives_the_zero_that_pytorch_does(layout):
    def function(x):
        return (functional.max_pool2d(x, 2),)

    x = torch.tensor([0.0, -0.0, -1.0])[torch.randint(3, (2, 16, 6, 6))].contiguous(memory_format=layout)
    assert torch.equal(outcome(function, x)[0][0].signbit(), function(x)[0].signbit())
    assert not outcome(lambda x: (functional.avg_pool2d(x, 2),), -x.abs() * 0)[0][0].signbit().any()


def test_bias_activation_and_residual_need_no_loop_of_their_own():
    def function(x, weight, bias, residual):
        return (functional.gelu(functional.linear(x, weight, bias)) + residual,)

    shapes = (2, 5, 8), (24, 8), (24,), (2, 5, 24)
    fused = lower(function, [Spec.of(torch.empty(shape)) for shape in shapes]).fused
    assert fused.epilogue and not loops(fused.tree.body)


def test_attention_holds_the_scores_of_a_few_queries():
    spec = Spec.of(torch.empty(1, 1, 2048, 16))
    kernel, _ = scheduled(lower(lambda *given: flash(*given)[:1], [spec] * 3))
    assert 0 < sum(kernel.scratch_at({}).values()) < 2048 * 2048 * 4 / 20


def test_one_kernel_serves_a_growing_cache_and_refuses_unequal_lengths():
    def step(query, keys, values):
        return flash(query, keys, values)[:1]

    specs = [Spec((1, 2, n, 8), (16 * n, 8 * n, 8, 1), "float32") for n in (3, N + 1, S + 1)]
    lowered = lower(step, specs, sizes={"s0": 5, "s1": 5})
    kernel, _ = scheduled(lowered, {"s0": 5, "s1": 5})
    for length in (2, 15, 100):
        sizes = {"s0": length, "s1": length}
        given = [each.at(sizes).empty().normal_() for each in specs]
        torch.testing.assert_close(kernel.bound(given, lowered.outputs, sizes)(), list(step(*given)))
    with pytest.raises(KernelError, match="sizes differ"):
        kernel.bound(given, lowered.outputs, {"s0": 100, "s1": 7})()


def test_a_branch_on_a_symbolic_size_is_not_taken_from_the_example():
    with pytest.raises(Unsupported, match="holds only where"):
        lower(
            lambda x: (x * (2 if len(x[0]) and x.shape[0] > 9 else 3),),
            [Spec((N, 4), (4, 1), "float32")],
            sizes={"s0": 5},
        )


def gathers(table, rows, columns):
    return (
        functional.embedding(rows, table[0]) * 2,
        table.index_select(1, rows[0]),
        (table + 1).gather(1, rows[None]),
        table[:, rows, columns],
        table[columns[:1] + 2, :, columns],
    )


def test_indices_give_pytorchs_elements_and_are_checked():
    table, rows, columns = (
        torch.randn(4, 6, 5),
        torch.tensor([[5, 0, 3], [1, 1, 2]]),
        torch.tensor([-5, 4, -1]),
    )
    torch.testing.assert_close(outcome(gathers, table, rows, columns)[0], list(gathers(table, rows, columns)))
    lowered = lower(gathers, [Spec.of(each) for each in (table, rows, columns)])
    kernel, _ = scheduled(lowered)
    for wrong in ((rows + 1, columns), (rows - 1, columns), (rows, columns - 1), (rows << 60, columns)):
        with pytest.raises(KernelError, match="out of range"):
            kernel.bound((table, *wrong), lowered.outputs, {})()
