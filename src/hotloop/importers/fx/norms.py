"""Layer, group and batch norms. PyTorch's decompositions hold the variance in float32, where it overflows."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hotloop.importers.fx.moments import spread, var_mean, widened


def _statistics(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """A norm's mean and scale in the type of `x`, and its variance.

    Where even float64 overflows the scale is NaN, since 0 would turn every value into the bias.
    """
    variance, centre = var_mean(x, axes, correction=0, keepdim=True)
    scale = torch.where(variance < math.inf, (variance + eps).rsqrt(), math.nan)
    return centre.to(x.dtype), scale.to(x.dtype), variance


def _affine(y: Tensor, weight: Any, bias: Any, shape: Sequence[int]) -> Tensor:
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    centre, scale, _ = _statistics(x, range(-len(shape), 0), eps)
    return _affine((x - centre) * scale, weight, bias, shape), centre, scale


def group_norm(
    x: Tensor, weight: Any, bias: Any, batch: int, channels: int, inner: int, groups: int, eps: float
) -> Any:
    grouped = x.reshape(batch, groups, channels // groups, inner)
    centre, scale, _ = _statistics(grouped, (2, 3), eps)
    shift, factor = (spread(each, grouped, (2, 3)) for each in (centre, scale))
    y = _affine((grouped - shift) * factor, weight, bias, (groups, -1, 1))
    return y.reshape(x.shape), centre.squeeze((2, 3)), scale.squeeze((2, 3))


def batch_norm_functional(
    x: Tensor, weight: Any, bias: Any, means: Any, variances: Any, training: bool, momentum: float, eps: float
) -> Any:
    """The last two results are the new running statistics."""
    shape = (-1, *[1] * (x.dim() - 2))
    x, weight, bias, *known = widened((x, weight, bias, means, variances))
    if not training:
        y = (x - known[0].reshape(shape)) * (known[1] + eps).rsqrt().reshape(shape)
        return _affine(y, weight, bias, shape), x.new_zeros(0), x.new_zeros(0), means, variances
    centre, scale, variance = _statistics(x, (0, *range(2, x.dim())), eps)
    y, count = _affine((x - centre) * scale, weight, bias, shape), x.numel() // x.shape[1]
    running = (
        None if old is None else momentum * new.flatten() + (1 - momentum) * old
        for old, new in zip(known, (centre, variance * count / (count - 1)), strict=True)
    )
    return y, centre.flatten(), scale.flatten(), *running


def batch_norm(x: Tensor, weight: Any, bias: Any, means: Any, variances: Any, *settings: Any) -> Any:
    results = batch_norm_functional(x, weight, bias, means, variances, *settings)
    for old, new in zip((means, variances), results[3:], strict=True):
        if new is not old:
            old.copy_(new)
    return results[:3]
