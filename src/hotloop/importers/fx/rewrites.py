"""Operators in terms of simpler ones, where PyTorch's own decomposition does not give eager's results."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table

from hotloop.importers.fx import norms
from hotloop.importers.fx.moments import axes_of, mean, std_mean, var_mean
from hotloop.importers.fx.sizes import Unsupported

_FEW_FACTORS = 8


def _any(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    if dim is not None and not isinstance(dim, int) and not dim:
        return x != 0
    return (x != 0).sum(axes_of(x, dim), keepdim, dtype=torch.int32) != 0


def _slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    if step != 1:
        raise Unsupported("a slice skips elements")
    first = slice(start, end).indices(x.shape[dim])[0]
    last = first + part.shape[dim]
    pieces = [(0, first), None, (last, x.shape[dim] - last)]
    return torch.cat([x.narrow(dim, *each) if each else part for each in pieces if not each or each[1]], dim)


def _select_scatter(x: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    return _slice_scatter(x, part.unsqueeze(dim), dim, index % x.shape[dim])


def _mirrored(x: Tensor) -> Tensor:
    """It reverses the order of the values. The least integer has no negative."""
    return -x if x.is_floating_point() else ~x


def _largest(x: Tensor, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """With the place of the first, where a NaN counts as the largest."""
    if dim is None or not x.dim():
        top, first = (each.view([1] * x.dim() * keepdim) for each in _largest(x.flatten(), 0))
        return top, first
    top, count = x.amax(dim, True), x.shape[dim]
    narrow = torch.int32 if isinstance(count, int) and count < 2**31 else torch.int64
    left = (count - torch.arange(count)).to(narrow).view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))
    first = count - torch.where((x == top) | (x != x), left, 0).amax(dim, keepdim).long()
    return top if keepdim else top.squeeze(dim), first


def _least(x: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    top, first = _largest(_mirrored(x), *args, **kwargs)
    return _mirrored(top), first


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, (0,)).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % x.shape[dim] if x.numel() else 0
        x = torch.cat([x.narrow(dim, cut, x.shape[dim] - cut), x.narrow(dim, 0, cut)], dim)
    return x


def _padded(x: Tensor, padding: Sequence[int], reflects: bool) -> Tensor:
    if min(padding) < 0:
        raise Unsupported("a padding cuts elements off")
    for dim, widths in enumerate(zip(padding[::2], padding[1::2], strict=True), 1):
        if reflects:
            starts = 1, x.shape[-dim] - 1 - widths[1]
            edges = [x.narrow(-dim, *each) for each in zip(starts, widths, strict=True)]
            edges = [each.flip(-dim) if n > 1 else each for each, n in zip(edges, widths, strict=True)]
        else:
            edges = [
                x.narrow(-dim, start, 1).expand(*x.shape[:-dim], n, *x.shape[x.dim() + 1 - dim :])
                for start, n in zip((0, x.shape[-dim] - 1), widths, strict=True)
            ]
        x = torch.cat([edges[0], x, edges[1]], -dim)
    return x


def _product(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    if not (x.dim() and x.is_floating_point() and 0 < x.shape[dim] <= _FEW_FACTORS):
        raise Unsupported("a product is long, or of integers")
    result = reduce(torch.mul, x.split(1, dim))
    return result if keepdim else result.squeeze(dim)


def _cross(x: Tensor, y: Tensor, dim: int = -1) -> Tensor:
    a, b = x.split(1, dim), y.split(1, dim)
    return torch.cat([(-a[n - 1] * b[n - 2]).addcmul(a[n - 2], b[n - 1]) for n in range(3)], dim)


def _eye(rows: int, columns: int | None = None, **_: Any) -> Tensor:
    return torch.arange(rows)[:, None] == torch.arange(rows if columns is None else columns)


def _range(*limits: Any, dtype: Any = None, **settings: Any) -> Tensor:
    """PyTorch's own rounds the length of a range in floats, and so loses a symbolic one."""
    start, end = (0, *limits)[-2:]
    if not all(isinstance(each, int | torch.SymInt) for each in limits) or (
        dtype and dtype.is_floating_point
    ):
        return decomposition_table[aten.arange.start_step](start, end, 1, dtype=dtype, **settings)
    return torch.ops.prims.iota(
        end - start, start=start, step=1, dtype=torch.int64, device=torch.device("cpu"), requires_grad=False
    )


def _zeros(gradient: Tensor) -> Tensor:
    """With a plain zero, g++ would load the gradient in a branch, and leave the loop scalar."""
    zeros = torch.zeros_like(gradient).copysign(gradient)
    return zeros * zeros


def _hardswish_backward(gradient: Tensor, x: Tensor) -> Tensor:
    sloped = torch.where(x >= 3, gradient, gradient * (x / 3 + 0.5))
    return torch.where(x <= -3, _zeros(gradient), sloped)


def _elu_backward(
    gradient: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Tensor:
    scaled, height = gradient * input_scale, alpha * scale
    curved = scaled * (x + height) if is_result else scaled * height * (x * input_scale).exp()
    return torch.where(x > 0, gradient * scale, curved)


def _clamp(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


aten = torch.ops.aten
_SIXTH = float(np.float32(1 / 6))
"""PyTorch has this one in float64 too."""
REWRITES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.mean.default, aten.mean.dim), mean),
    **dict.fromkeys((aten.any.default, aten.any.dim, aten.any.dims), _any),
    aten.var_mean.correction: var_mean,
    aten.std_mean.correction: std_mean,
    aten.var.correction: lambda *args, **kwargs: var_mean(*args, **kwargs)[0],
    aten.std.correction: lambda *args, **kwargs: std_mean(*args, **kwargs)[0],
    aten.native_layer_norm.default: norms.layer_norm,
    aten.native_group_norm.default: norms.group_norm,
    **dict.fromkeys(
        (aten.native_batch_norm.default, aten._native_batch_norm_legit.default), norms.batch_norm
    ),
    aten._native_batch_norm_legit.no_stats: lambda x, weight, bias, *settings: norms.batch_norm(
        x, weight, bias, None, None, *settings
    ),
    aten._native_batch_norm_legit_functional.default: norms.batch_norm_functional,
    **dict.fromkeys((aten.arange.default, aten.arange.start), _range),
    aten.max.default: lambda x: x.amax(),
    aten.min.default: lambda x: x.amin(),
    aten.amin.default: lambda x, *args, **kwargs: _mirrored(_mirrored(x).amax(*args, **kwargs)),
    aten.roll.default: _roll,
    **{
        getattr(aten, f"{kind}_pad{rank}d").default: partial(_padded, reflects=kind == "reflection")
        for kind in ("reflection", "replication")
        for rank in (1, 2, 3)
    },
    aten.prod.dim_int: _product,
    aten.linalg_cross.default: _cross,
    **dict.fromkeys((aten.eye.default, aten.eye.m), _eye),
    aten.max.dim: _largest,
    aten.min.dim: _least,
    aten.argmax.default: lambda *args, **kwargs: _largest(*args, **kwargs)[1],
    aten.argmin.default: lambda *args, **kwargs: _least(*args, **kwargs)[1],
    aten.relu.default: lambda x: torch.where(x < 0, 0, x),
    **dict.fromkeys((aten.clamp.Tensor, aten.clamp_min.Tensor), _clamp),
    aten.clamp_max.Tensor: lambda x, high: x.minimum(high),
    aten.threshold_backward.default: lambda gradient, x, threshold: torch.where(
        x <= threshold, _zeros(gradient), gradient
    ),
    aten.hardtanh_backward.default: lambda gradient, x, low, high: torch.where(
        (x > low) & (x < high), gradient, _zeros(gradient)
    ),
    aten.hardsigmoid_backward.default: lambda gradient, x: torch.where(
        (x > -3) & (x < 3), gradient * _SIXTH, _zeros(gradient)
    ),
    aten.hardswish_backward.default: _hardswish_backward,
    aten.elu_backward.default: _elu_backward,
    aten.sigmoid_backward.default: lambda gradient, y: gradient * (1 - y) * y,
    aten.tanh_backward.default: lambda gradient, y: gradient * torch.ones_like(y).addcmul(-y, y),
    aten._softmax_backward_data.default: lambda gradient, y, dim, _: (
        y * (gradient - (gradient * y).sum(dim, keepdim=True))
    ),
    aten.slice_scatter.default: _slice_scatter,
    aten.select_scatter.default: _select_scatter,
}
_DECOMPOSED = """
_log_softmax _log_softmax_backward_data _native_batch_norm_legit_no_training _prelu_kernel
_prelu_kernel_backward _safe_softmax _softmax _weight_norm_interface addcdiv alias_copy all aminmax arange
binary_cross_entropy binary_cross_entropy_with_logits block_diag celu channel_shuffle clamp clamp_max
clamp_min constant_pad_nd count_nonzero deg2rad diag_embed dist dot elu expand_copy frac gelu gelu_backward
glu glu_backward hardshrink hardsigmoid hardswish hardtanh heaviside huber_loss huber_loss_backward isinf
isnan isneginf isposinf ldexp leaky_relu leaky_relu_backward linalg_vector_norm linspace log_sigmoid_backward
log_sigmoid_forward logaddexp logaddexp2 logit logit_backward logsumexp masked_fill mish mish_backward
mse_loss mse_loss_backward mv nan_to_num nansum narrow_copy native_batch_norm_backward native_dropout_backward
native_group_norm_backward native_layer_norm_backward nll_loss2d_forward nll_loss_forward norm permute_copy
pixel_shuffle pixel_unshuffle rad2deg renorm repeat select_backward sigmoid silu silu_backward sinc
slice_backward smooth_l1_loss soft_margin_loss softplus softplus_backward special_entr special_xlog1py
split_with_sizes_copy squeeze_copy stack t_copy threshold trace transpose_copy tril triu unsqueeze_copy
view_copy xlogy
"""
DECOMPOSED = frozenset(_DECOMPOSED.split())
"""The operators whose decomposition is taken. The tests compare each with eager at special values."""
