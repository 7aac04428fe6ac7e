"""Whole models under `torch.compile(backend="hotloop")`: layers, weights, sizes and types."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional

from hotloop.accelerate import contest, program
from hotloop.accelerate.backend import Compiler
from hotloop.accelerate.libraries import ONEDNN, PYTORCH
from hotloop.bench.networks.bundled import Block
from tests.accelerate.kernels import operators_of

pytestmark = pytest.mark.usefixtures("one_thread", "tasks")


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch, request, caplog):
    torch.manual_seed(0)
    if "falls_back" not in request.node.name:
        monkeypatch.setattr(program.Program, "_eagerly", lambda *_: pytest.fail("PyTorch runs the graph"))
    yield
    assert not [each.getMessage() for each in caplog.get_records("call") if each.name.startswith("hotloop")]


@pytest.fixture
def programs(monkeypatch):
    """Each call of the runner."""
    calls, run = [], program.Program.run
    monkeypatch.setattr(program.Program, "run", lambda *args: calls.append(args[0]) or run(*args))
    return calls


def compiled(model, freeze=False, **settings):
    return torch.compile(model, backend=Compiler(0, freeze=freeze), **settings)


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Conv2d(3, 5, 3, padding=1), nn.BatchNorm2d(5)
        for each in (self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var):
            each.data.uniform_(0.5, 2)

    def forward(self, x):
        y = self.norm(self.layer(x)).relu()
        return y, functional.max_pool2d(y, 2).view(len(x), -1)


CHANGES = [
    lambda model: model.layer.weight.data.add_(1),
    lambda model: model.norm.running_var.numpy().fill(3),
    lambda model: setattr(model.layer.weight, "data", torch.randn(5, 3, 3, 3)),
    lambda model: model.load_state_dict(Stage().state_dict()),
    lambda model: setattr(model.layer, "weight", nn.Parameter(torch.randn(5, 3, 3, 3))),
]


@torch.no_grad()
def test_every_change_of_a_weight_is_seen_and_results_keep_their_strides():
    model, x = Stage().eval(), torch.randn(2, 3, 6, 6)
    ours = compiled(model)
    for change in (lambda _: None, *CHANGES):
        change(model)
        torch.testing.assert_close(ours(x), model(x), check_stride=True, atol=1e-4, rtol=1e-4)
    assert not {"convolution", "max_pool2d_with_indices"} & operators_of(lambda: ours(x))


@torch.no_grad()
def test_frozen_weights_are_folded_and_packed_once_for_each_module(tasks):
    backend, x = Compiler(0, freeze=True), torch.randn(2, 3, 6, 6)
    models = [Stage().eval() for _ in range(2)]
    calls = [torch.compile(model, backend=backend) for model in models]
    for n in (0, 1, 0):
        torch.testing.assert_close(calls[n](x), models[n](x), atol=1e-4, rtol=1e-4)
    assert any(entry.record.packing for _, entry in backend.entries.values())
    assert not any("batch_norm" in part.name for part, _ in backend.entries.values())
    assert not {"rsqrt", "constant_pad_nd", "convolution"} & operators_of(lambda: calls[1](x))
    models[0].load_state_dict(models[1].state_dict())
    torch.testing.assert_close(calls[0](x), models[1](x), atol=1e-4, rtol=1e-4)
    weight = weakref.ref(models.pop().layer.weight)
    del calls[1]
    gc.collect()
    assert weight() is None


@pytest.mark.slow
def test_training_follows_eager_through_convolutions_and_dropout():
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()
    )

    def step(model, call):
        torch.manual_seed(1)
        (y := call(x := torch.randn(4, 3, 8, 8, requires_grad=True))).square().sum().backward()
        return y, x.grad, [each.grad for each in model.parameters()], list(model.buffers())

    twin = copy.deepcopy(model)
    torch.testing.assert_close(
        step(model, compiled(model)), step(twin, twin), check_stride=True, atol=1e-3, rtol=1e-4
    )


@torch.no_grad()
def test_one_call_runs_kernels_and_pytorchs_operators(programs):
    def function(x, weight):
        values, order = (x @ weight).tanh().sort(descending=True, stable=True)
        return (values.cumsum(0) * order + 1).softmax(1), order[1:], torch.rand_like(x, dtype=torch.float64)

    def outcome(function):
        torch.manual_seed(2)
        return function(torch.randn(6, 9), torch.randn(9, 7))

    torch.testing.assert_close(outcome(compiled(function)), outcome(function))
    assert len(programs) == 1


@pytest.mark.parametrize("library", [PYTORCH, ONEDNN])
@torch.no_grad()
def test_a_library_that_is_faster_runs_the_layer(monkeypatch, programs, library):
    libraries, bound = contest.Contest._libraries, contest.Contest._bound
    monkeypatch.setattr(contest.Contest, "_libraries", lambda *args: {library: libraries(*args)[library]})

    def slow(self, *args):
        call = bound(self, *args)
        return (lambda: (call(), sum(range(99_999)))) if self.part.layer else call

    monkeypatch.setattr(contest.Contest, "_bound", slow)
    width = 6 + len(library)
    model, x = (
        nn.Sequential(nn.Conv2d(3, width, 3), nn.Flatten(), nn.Linear(4 * width, 4)),
        torch.randn(2, 3, 4, 4),
    )
    torch.testing.assert_close((ours := compiled(model, freeze=True))(x), model(x))
    wanted = (
        {"_convolution_pointwise", "_linear_pointwise"} if library == ONEDNN else {"convolution", "linear"}
    )
    assert wanted <= operators_of(lambda: ours(x)) and len(programs) == 2


@pytest.mark.slow
@torch.no_grad()
def test_other_batches_and_lengths_keep_the_kernels(tasks):
    model = Block(16, 2).eval()
    ours = compiled(model, dynamic=True)
    ours(torch.randn(3, 5, 16))
    tasks.clear()
    for shape in ((2, 2), (7, 3), (3, 70)):
        torch.testing.assert_close(ours(x := torch.randn(*shape, 16)), model(x), atol=1e-4, rtol=1e-4)
    assert not tasks and not {"addmm", "linear", "gelu", "native_layer_norm"} & operators_of(lambda: ours(x))


@pytest.mark.slow
@torch.no_grad()
def test_a_decoder_keeps_its_kernels_while_its_cache_grows(tasks):
    def step(x, cache, weight):
        cache = torch.cat([cache, (x @ weight + cache.shape[2]).sin()], 2)
        return functional.scaled_dot_product_attention(x, cache, cache), cache

    ours, weight, cache = compiled(step), torch.randn(8, 8), torch.randn(1, 2, 3, 8)
    for n in range(20):
        if n == 2:
            tasks.clear()
        wanted = step(x := torch.randn(1, 2, 1, 8), cache, weight)
        torch.testing.assert_close(got := ours(x, cache, weight), wanted)
        cache = got[1]
    assert not tasks and not {"cat", "mm", "sin"} & operators_of(lambda: ours(x, cache, weight))


@pytest.mark.slow
@torch.no_grad()
def test_a_cache_is_updated_in_place_without_a_copy_of_the_whole():
    def step(x, at, keys, values, older):
        keys.index_copy_(1, at, x)
        values[:, 2:4] = x.cos() * 2
        before = older * 1
        older[:, at] = x
        return keys.sum(1) + values.sum(1), older.sum(1) + before.mean(1)

    def outcome(function):
        torch.manual_seed(3)
        caches = list(torch.randn(3, 2, 9, 4).unbind())
        caches = [each.clone() for each in caches]
        return function(torch.randn(2, 2, 4), torch.tensor([5, 1]), *caches), caches

    torch.testing.assert_close(outcome(ours := compiled(step)), outcome(step))
    assert not {"index_copy", "index_put", "slice_scatter"} & (seen := operators_of(lambda: outcome(ours)))
    assert "index_copy_" in seen


@torch.no_grad()
def test_autocast_gives_bfloat16_near_eagers():
    model, x = nn.Sequential(nn.Linear(12, 20), nn.GELU(), nn.LayerNorm(20)), torch.randn(5, 12)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close((ours := compiled(model))(x), model(x), atol=0.04, rtol=0.02)
        assert not {"gelu", "native_layer_norm"} & operators_of(lambda: ours(x))


@pytest.mark.slow
def test_a_learning_rate_that_changes_builds_nothing_more(tasks):
    weights = [nn.Parameter(torch.linspace(-1, 1, 40)) for _ in range(2)]
    first, second = (torch.optim.AdamW([each]) for each in weights)
    update = compiled(lambda: first.step())
    for n in range(12):
        if n == 2:
            tasks.clear()
        weights[0].grad = weights[1].grad = torch.randn(40)
        first.param_groups[0]["lr"] = second.param_groups[0]["lr"] = 0.1 / (n + 1)
        update(), second.step()
    torch.testing.assert_close(*weights)
    assert not tasks and "sqrt" not in operators_of(update)


@torch.no_grad()
def test_an_index_out_of_range_falls_back_to_pytorchs_error():
    ours = compiled(model := nn.Sequential(nn.Embedding(5, 8), nn.LayerNorm(8), nn.ReLU()))
    torch.testing.assert_close(ours(words := torch.tensor([4, 0, 2])), model(words))
    assert "embedding" not in operators_of(lambda: ours(words))
    with pytest.raises(IndexError, match="out of range"):
        ours(words + 1)


def test_an_integer_below_two_falls_back():
    def shifted(x, n):
        return ((x + n) * 2).relu()

    ours, x = compiled(shifted, dynamic=True), torch.randn(30)
    for n in (7, 1, -4, 3):
        torch.testing.assert_close(ours(x, n), shifted(x, n))


@pytest.mark.slow
def test_operators_that_rely_on_their_strides_keep_them():
    def function(x, weight):
        image = functional.conv2d(x, weight)
        attended = functional.scaled_dot_product_attention(image, image, image)
        return attended.sum() + functional.group_norm(image, 2).sin().sum()

    def gradient(function):
        torch.manual_seed(4)
        weight = torch.randn(4, 3, 1, 1, requires_grad=True)
        return (y := function(torch.randn(2, 3, 5, 8), weight)), torch.autograd.grad(y, weight)

    torch.testing.assert_close(gradient(compiled(function)), gradient(function), atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_operators_that_refuse_other_strides_keep_theirs():
    def function(x, weight):
        image = functional.conv2d(x, weight)
        return functional.group_norm(image.flatten(2), 2), functional.max_pool3d(image, 2)

    inputs = torch.randn(2, 4, 6, 6), torch.randn(8, 4, 1, 1)
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs), check_stride=True)


@pytest.mark.parametrize("trains", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rank", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_signals_and_volumes_keep_their_channels_last(rank, trains):
    layer, pool, pad = (getattr(nn, f"{each}{rank}d") for each in ("Conv", "MaxPool", "ReflectionPad"))
    stages = layer(3, 6, 2), nn.GroupNorm(2, 6), pad(1), layer(6, 6, 3, groups=6), pool(2), layer(6, 2, 1)
    model, x = nn.Sequential(*stages), torch.randn(2, 3, *[7] * rank)

    def outcome(call):
        with torch.set_grad_enabled(trains):
            y = call(x)
        return y, trains and torch.autograd.grad(y.square().sum(), list(model.parameters()))

    ours = torch.compile(model, backend=(compiler := Compiler(0)))
    torch.testing.assert_close(got := outcome(ours), wanted := outcome(model), atol=1e-4, rtol=1e-4)
    assert got[0].stride() == wanted[0].stride()
    made = [part.outputs[0] for part, _ in compiler.entries.values() if part.layer and part.outputs]
    assert any(each.shape[1] == 6 and each.strides[1] == 1 for each in made)


@torch.no_grad()
def test_a_part_without_a_kernel_is_cut_in_two():
    def function(x):
        for axis in (0, 1):
            x = torch.cat(x.neg().chunk(7, axis)[::-1], axis)
        return x.relu()

    ours, x = torch.compile(function, backend=(compiler := Compiler(0))), torch.randn(300, 80)
    torch.testing.assert_close(ours(x), function(x))
    (_, whole), *_ = compiler.entries.values()
    assert "pieces" in whole.record.reason and "relu" not in operators_of(lambda: ours(x))


@pytest.mark.slow
@pytest.mark.parametrize("norm", [nn.LayerNorm(5), nn.BatchNorm2d(4), nn.GroupNorm(2, 4)], ids=str)
def test_training_under_autocast_goes_through_a_norm(norm):
    model = nn.Sequential(nn.Conv2d(3, 4, 1, bias=False), norm)

    def step(model, call):
        torch.manual_seed(5)
        with torch.autocast("cpu"):
            y = call(torch.randn(2, 3, 5, 5))
        return y, torch.autograd.grad(y, list(model.parameters()), torch.randn_like(y)), list(model.buffers())

    twin = copy.deepcopy(model)
    torch.testing.assert_close(step(model, compiled(model)), step(twin, twin), atol=0.1, rtol=0.03)


@pytest.mark.slow
def test_sizes_that_the_data_decides_keep_gradients_and_strides():
    def function(x, weight):
        return functional.conv2d(x[x.sum((1, 2, 3)) > 0], weight).relu(), (x[x > 0].sin() * 2).sum()

    def outcome(function):
        torch.manual_seed(6)
        image, total = function(x := torch.randn(6, 2, 3, 3, requires_grad=True), torch.randn(4, 2, 1, 1))
        return image, torch.autograd.grad(total, x)

    torch.testing.assert_close(
        outcome(compiled(function, fullgraph=True)), outcome(function), check_stride=True
    )


def test_a_first_call_falls_back_to_an_operators_own_error():
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(lambda x, y: functional.cross_entropy(x, y))(torch.randn(3, 4), torch.tensor([0, 1, 9]))


@pytest.mark.parametrize(
    ("shape", "reduction"),
    [
        ((60, 7), "none"),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [((3, 7, 4, 5), "mean"), ((7,), "sum")]),
    ],
)
def test_a_cross_entropy_has_eagers_gradient_from_a_kernel(shape, reduction):
    x, weight = torch.randn(shape, requires_grad=True), torch.rand(7)
    target = torch.randint(7, shape[:1] + shape[2:] if shape[1:] else ())

    def loss(x):
        return functional.cross_entropy(x, target, weight, ignore_index=2, reduction=reduction)

    def gradient(function):
        return torch.autograd.grad(function(x).square().sum(), x)

    ours = compiled(loss)
    torch.testing.assert_close(gradient(ours), gradient(loss), check_stride=True)
    assert not {"nll_loss_backward", "nll_loss2d_backward"} & operators_of(lambda: gradient(ours))


@torch.no_grad()
def test_a_convolution_that_sees_only_its_padding_keeps_its_layout():
    model = nn.Conv3d(3, 15, (5, 3, 1), stride=(1, 1, 2), padding=(0, 0, 1), dilation=(1, 1, 2), groups=3)
    torch.testing.assert_close(compiled(model, freeze=True)(x := torch.randn(5, 3, 9, 8, 1)), model(x))
