"""`interpolate`, which the torch dialect lowers only in its `nearest` mode and not at every scale."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _axes(x: Tensor, sizes: Any, factors: Any) -> Iterator[tuple[int, int, int, float]]:
    """Each axis that changes, its old and new size, and how far apart its new elements lie."""
    for n, old in enumerate(x.shape[2:]):
        new = sizes[n] if sizes else int(old * factors[n])
        if new != old:
            yield n + 2, old, new, old / new if sizes else 1 / factors[n]


def _linear(x: Tensor, sizes: Any, align_corners: bool, factors: Any) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    result = x.to(torch.promote_types(x.dtype, torch.float32), copy=True)
    for axis, old, new, step in reversed(list(_axes(x, sizes, factors))):
        at = torch.arange(new).to(result.dtype)
        at = at * ((old - 1) / max(new - 1, 1)) if align_corners else ((at + 0.5) * step - 0.5).clamp(min=0)
        below = at.long().clamp(max=old - 1)
        low, high = (result.index_select(axis, each) for each in (below, (below + 1).clamp(max=old - 1)))
        share = (at - below).clamp(max=1).view([new] + [1] * (x.dim() - axis - 1))
        result = low * (1 - share) + high * share
    return result.to(x.dtype)


def _nearest(x: Tensor, sizes: Any, factors: Any) -> Any:
    if sizes or all(factor == int(factor) for factor in factors):
        return NotImplemented
    for axis, old, new, step in _axes(x, sizes, factors):
        at = torch.arange(new).float() * (0.5 if new == 2 * old else step)
        x = x.index_select(axis, at.long().clamp(max=old - 1))
    return x.clone()


RESIZES: dict[Any, Callable[..., Any]] = {
    aten.upsample_nearest2d.vec: _nearest,
    aten.upsample_linear1d.vec: _linear,
    aten.upsample_bilinear2d.vec: _linear,
    aten.upsample_trilinear3d.vec: _linear,
}
