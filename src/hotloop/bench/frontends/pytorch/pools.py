"""The gradients of average pools, which the torch dialect has and cannot lower. They go an axis at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _spread(shares: Tensor, axis: int, ends: Tensor, last: Tensor, overlap: int) -> Tensor:
    """Gives each element the shares of its windows: at most `overlap`, up to the `last` that starts by it."""
    places, parts = torch.arange(len(last)), []
    for back in range(overlap):
        window = (last - back).clamp(0, len(ends) - 1)
        inside = (window == last - back) & (places < ends.index_select(0, window))
        parts.append(torch.where(_along(inside, axis), shares.index_select(axis, window), 0))
    return sum(parts[1:], parts[0])


def _along(values: Tensor, axis: int) -> Tensor:
    return values.view([-1] + [1] * (-axis - 1))


def _average_backward(
    grad: Tensor, x: Tensor, kernel: Any, stride: Any, padding: Any, _ceil: bool, with_pad: bool, divisor: Any
) -> Tensor:
    for axis in (-2, -1):
        width, step, pad = (each[axis % len(each)] for each in (kernel, stride or kernel, padding))
        size, starts = x.shape[axis], torch.arange(grad.shape[axis]) * step - pad
        ends = (starts + width).clamp(max=size + pad)
        counts = ends - starts if with_pad else ends.clamp(max=size) - starts.clamp(min=0)
        shares = grad if divisor else grad / _along(counts, axis)
        grad = _spread(shares, axis, ends, (torch.arange(size) + pad) // step, -(-width // step))
    return grad / divisor if divisor else grad


def _adaptive_backward(grad: Tensor, x: Tensor) -> Tensor:
    for axis in (-2, -1):
        size, count = x.shape[axis], grad.shape[axis]
        windows = torch.arange(count)
        starts, ends = windows * size // count, ((windows + 1) * size + count - 1) // count
        last = ((torch.arange(size) + 1) * count - 1) // size
        grad = _spread(grad / _along(ends - starts, axis), axis, ends, last, -(-count // size) + 1)
    return grad


POOL_GRADIENTS: dict[Any, Callable[..., Any]] = {
    aten.avg_pool2d_backward.default: _average_backward,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_backward,
}
