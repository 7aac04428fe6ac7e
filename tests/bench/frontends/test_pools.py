"""The gradients of average pools."""

import itertools

import pytest
import torch
from torch import nn

import hotloop
from hotloop.bench.frontends.pytorch.pools import POOL_GRADIENTS

aten = torch.ops.aten
X = torch.ones(2, 7, 10)


def compare(operator, pooled, *settings):
    grad = torch.arange(float(pooled.numel())).sin().view(pooled.shape)
    torch.testing.assert_close(POOL_GRADIENTS[operator](grad, X, *settings), operator(grad, X, *settings))


def test_all_settings():
    flags = (False, True)
    for settings in itertools.product(([2], [3, 5]), ([], [1], [4, 2]), ([0], [1]), flags, flags, (None, 3)):
        compare(aten.avg_pool2d_backward.default, aten.avg_pool2d(X, *settings), *settings)
    for size in itertools.product(range(1, 24, 2), (2, 4, 10, 25)):
        compare(aten._adaptive_avg_pool2d_backward.default, aten._adaptive_avg_pool2d(X, size))


@pytest.mark.slow
def test_a_training_step():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2))
    batch, loss = (torch.randn(2, 1, 11, 11), torch.randn(2, 2, 2, 2)), nn.functional.mse_loss
    step, example = hotloop.training_step(model, loss, batch, lr=0.1)
    updated, weight = hotloop.compile(step, example)(*example)[1], model[0].weight
    loss(model(batch[0]), batch[1]).backward()
    torch.testing.assert_close(torch.from_numpy(updated), weight - 0.1 * weight.grad)
