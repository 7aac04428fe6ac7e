"""What `hotloop.compile` returns, as a part of someone's program."""

import copy
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import hotloop
from hotloop.bench.backends import iree_math
from hotloop.bench.frontends.choose import choose_frontend, examples, require_repeatable
from hotloop.bench.probes import example_tolerances
from hotloop.measure.compare import tolerances


def layer(x, y):
    return np.tanh(x @ y) + x, x


@pytest.fixture(scope="module")
def compiled():
    example = np.linspace(-1, 1, 48 * 48, dtype=np.float32).reshape(48, 48)
    return hotloop.compile(layer, (example, example))


def test_calls_from_several_threads_keep_their_own_results(compiled):
    inputs = np.random.default_rng(0).standard_normal((200, 2, 48, 48), np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: compiled(*pair), inputs))
    np.testing.assert_allclose(results, [layer(*pair) for pair in inputs], 1e-4, 1e-4)
    assert not np.shares_memory(results[0][1], inputs)


def test_any_layout_gives_the_right_result_and_any_other_type_an_error(compiled):
    wide = np.random.default_rng(1).standard_normal((48, 96), np.float32)
    x, y = wide[:, :48].copy(), wide[::-1, ::2]
    for pair in ((x, x), (x.T, y), (np.broadcast_to(x[0], x.shape), torch.tensor(x, requires_grad=True).T)):
        plain = [np.asarray(each.detach() if torch.is_tensor(each) else each) for each in pair]
        np.testing.assert_allclose(compiled(*pair), layer(*plain), 1e-4, 1e-4)
    for other in (
        wide,
        x.ravel(),
        np.float64(x),
        x.astype(">f4"),
        torch.tensor(x).bfloat16(),
        np.ma.masked_less(x, 0),
    ):
        with pytest.raises(hotloop.HotloopError, match="Give"):
            compiled(x, other)


def test_a_backend_that_is_wrong_away_from_the_example_is_refused(monkeypatch):
    monkeypatch.delitem(iree_math._RULES, "math.sin")
    with pytest.raises(hotloop.HotloopError, match="with large numbers among the inputs, output 0"):
        hotloop.compile(np.sin, np.float32([0.1, 0.2, 0.3]))


@pytest.mark.slow
def test_differences_that_no_program_can_rely_on_are_not_refused():
    def attend(x):
        return nn.functional.scaled_dot_product_attention(x, x / 2, x, is_causal=True).argmax(-1)

    x = torch.randn(1, 2, 80, 8, generator=torch.Generator().manual_seed(0))
    np.testing.assert_array_equal(hotloop.compile(attend, x)(x)[0], attend(x))
    counts = hotloop.compile(lambda x: (9 * x).astype(np.uint32), np.ones(32, np.float32))
    assert (counts(np.full(32, -1, np.float32))[0] == 2**32 - 9).all()


def test_inputs_at_which_pytorch_raises_are_an_error():
    table = nn.Embedding(5, 3)

    def lookup(words, places, count):
        return table(words)[places], places // count

    good = [torch.tensor(each) for each in ([4, 0], [-2, 1], [3, -1])]
    compiled = hotloop.compile(lookup, good)
    for position, value, message in ((0, 10**12, "Give 0 to 4"), (1, -3, "Give -2 to 1"), (2, 0, "by zero")):
        with pytest.raises(hotloop.HotloopError, match=message):
            compiled(*good[:position], torch.tensor([1, value]), *good[position + 1 :])
    assert compiled(*good)[1].tolist() == [-1, -1]


def test_a_negative_power_of_an_integer_is_an_error_as_in_numpy():
    with pytest.raises(hotloop.HotloopError, match="negative power"):
        hotloop.compile(np.power, (np.int8([2]), np.int8([3])))(np.int8([2]), np.int8([-1]))


class Merging(nn.Sequential):
    """Changes its weights for inference, as low-rank adapters do."""

    def train(self, mode=True):
        self[0].bias.data += 0 if mode else 1
        return super().train(mode)


@pytest.mark.parametrize("extra", [None, threading.Lock()])
def test_the_callers_module_stays_as_it_was(extra):
    model, x = Merging(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout().eval()), torch.randn(4, 3)
    twin = copy.deepcopy(model)
    model.extra, model.computed = extra, 2 * model[0].weight
    _, (expected,) = examples(choose_frontend(model, (x,))[1])
    assert [each.training for each in model.modules()] == [True, True, True, False]
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    np.testing.assert_array_equal(expected, twin.eval()(x).detach())


def test_a_refused_model_has_changed_nothing():
    norm, x, array = nn.BatchNorm1d(3), torch.ones(4, 3), np.ones(3)
    for model, given, message in (
        (lambda x: norm(x), x, "changes its buffer"),
        (lambda x: np.negative(x, out=x), array, "writes to its inputs"),
    ):
        with pytest.raises(hotloop.HotloopError, match=message):
            hotloop.compile(model, given)
    assert not norm.running_mean.any() and (x == 1).all() and (array == 1).all()


def test_only_an_output_of_rounding_errors_gets_a_wider_tolerance():
    def outputs(x):
        return x, (x - x.mean(0)).sum(0), x * np.float32(1e-9), np.floor(x)

    x = np.random.default_rng(0).standard_normal((32, 8), np.float32).round(1)
    frontend = choose_frontend(lambda x: (x * 100, *outputs(x)), (x,))[1]
    given, expected = examples(frontend)
    usual, limits = tolerances(expected), example_tolerances(frontend, given, expected)
    assert [n for n in range(5) if limits[n] != usual[n]] == [2]
    assert np.abs(expected[2]).max() < limits[2][0] < 1e-3


@pytest.mark.slow
def test_a_step_with_momentum_and_a_bias_before_a_batch_norm():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    batch, loss = (torch.randn(12, 5), torch.randn(12, 1)), nn.functional.mse_loss
    step, example = hotloop.training_step(model, loss, batch, lr=0.1, momentum=0.9)
    got = hotloop.compile(step, example)(*example)[0]
    assert got == pytest.approx(loss(model(batch[0]), batch[1]).item(), 1e-5)


@pytest.mark.slow
@pytest.mark.release
def test_a_step_through_attention():
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.0, batch_first=True)
    batch, loss = (torch.randn(2, 3, 8), torch.randn(2, 3, 8)), nn.functional.mse_loss
    step, example = hotloop.training_step(model, loss, batch, lr=0.1)
    updated, weight = hotloop.compile(step, example)(*example)[1], model.self_attn.in_proj_weight
    loss(model(batch[0]), batch[1]).backward()
    np.testing.assert_allclose(updated, (weight - 0.1 * weight.grad).detach(), atol=1e-6)


@dataclasses.dataclass
class Reply:
    scores: torch.Tensor
    more: dict


def serve(*, token, cache, at, gain):
    cache["keys"].index_copy_(0, at, token * gain)
    return Reply(cache["keys"].sum(0), {"largest": (token.float().amax(), None)})


def test_a_serving_step_takes_keywords_updates_its_cache_and_returns_what_the_model_does():
    def inputs(at):
        token, keys = torch.arange(4.0).bfloat16()[None] + at, torch.ones(3, 4, dtype=torch.bfloat16)
        return {"gain": 2, "at": torch.tensor([at]), "cache": {"keys": keys}, "token": token}

    compiled = hotloop.compile(serve, example := inputs(0), nested=True)
    ours, theirs = inputs(2), inputs(2)
    for _ in range(2):
        got, wanted = compiled(**dict(reversed(ours.items()))), serve(**theirs)
        assert type(got) is Reply
        torch.testing.assert_close((vars(got), ours), (vars(wanted), theirs))
        ours["at"][0] = theirs["at"][0] = 1
    assert (example["cache"]["keys"] == 1).all()
    for change, message in (
        ({"gain": 3}, "`gain` differs"),
        ({"token": ours["token"].float()}, "no bfloat16"),
        ({"token": ours["cache"]["keys"][:1]}, "shares memory"),
    ):
        with pytest.raises(hotloop.HotloopError, match=message):
            compiled(**ours | change)


def test_a_model_whose_update_adds_up_cannot_be_timed():
    frontend = choose_frontend(lambda x: x.add_(1) * 2, (torch.ones(3),))[1]
    with pytest.raises(hotloop.HotloopError, match="a second call then gives other results"):
        require_repeatable(frontend, *examples(frontend))


def test_a_model_with_weights_in_bfloat16_compiles():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.LayerNorm(8)).bfloat16()
    compiled = hotloop.compile(model, (torch.randn(4, 16).bfloat16(),), nested=True)
    x = torch.randn(4, 16).bfloat16()
    torch.testing.assert_close(compiled(x), model(x), atol=0.05, rtol=0.05)
    assert model[0].weight.dtype == torch.bfloat16
