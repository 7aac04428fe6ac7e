"""Products, convolutions, poolings and attention, as layers of the tree.

Each function runs under the tracer. It brings the operands into the form that the layer reads.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from hotloop.importers.fx.memory import Memory
from hotloop.importers.fx.moments import widened
from hotloop.importers.fx.sizes import Unsupported, expression, quotient, rough
from hotloop.importers.fx.values import Description, Value
from hotloop.tree.affine import mul
from hotloop.tree.expr import ZERO, Expr
from hotloop.tree.layers import Attention, Layer, Product, Strided, Window

aten = torch.ops.aten
_FEW_TAPS = 16


def _shape(memory: Memory, sizes: Sequence[Any]) -> tuple[Expr, ...]:
    return tuple(expression(memory.number(size)) for size in sizes)


def _fixed(memory: Memory, sizes: Sequence[Any], count: int = 0) -> tuple[int, ...]:
    """With a `count`, one size stands for all axes."""
    found = tuple(map(memory.number, sizes))
    if not all(isinstance(each, int) for each in found):
        raise Unsupported("the size of an image or of a window is symbolic")
    return found * count if len(found) == 1 and count else found


def _layer(
    memory: Memory, result: Tensor, operands: Sequence[Tensor], make: Callable[..., Layer], *also: Value
) -> Tensor:
    """The innermost axis of `result` holds the columns."""
    if not result.is_floating_point() or any(map(memory.is_empty, (result, *operands))):
        raise Unsupported("a layer is empty, or of integers")
    views = [memory.view(each) for each in operands]
    memory.define(result, views, layer=Description(make, memory.number(result.shape[-1]), also))
    return result


def _batched(memory: Memory, a: Tensor, b: Tensor) -> Tensor:
    a = widened(a)
    result = a.new_zeros(*a.shape[:2], b.shape[2])
    batch, rows, columns = memory.spec(result).shape
    if a.is_floating_point() and 1 in (rows, columns) and not any(map(memory.is_empty, (a, b))):
        pair = torch.broadcast_tensors(a[:, :, :, None], b[:, None])
        memory.reduce(result, "dot", [memory.view(each) for each in pair[:: 1 if rows == 1 else -1]], (2,))
        return result
    memory.equal.append((memory.number(a.shape[2]), memory.number(b.shape[1])))
    batch, rows, steps, columns = _shape(memory, (*a.shape, b.shape[2]))
    make = partial(Product, batch=batch, rows=(rows,), steps=(steps,), columns=columns, grouped=False)
    return _layer(memory, result, (a, b), make)


def _product(memory: Memory, a: Tensor, b: Tensor) -> Tensor:
    return _batched(memory, a, b) if a.dim() == 3 else _batched(memory, a[None], b[None])[0]


def _added(memory: Memory, term: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    if not alpha:
        raise Unsupported("a product is not computed")
    result = _product(memory, a, b) if alpha == 1 else _product(memory, a, b) * alpha
    return result.add(widened(term), alpha=beta) if beta else result


def _pixels(x: Tensor) -> Tensor:
    return widened(x).movedim(1, -1)


def _windows(sizes: Sequence[int], *settings: Sequence[int]) -> tuple[int, ...]:
    """How many fit along each axis, by size, stride, padding and dilation."""
    axes = zip(sizes, *settings, strict=True)
    return tuple((n + 2 * pad - gap * (size - 1) - 1) // step + 1 for n, size, step, pad, gap in axes)


def _window(
    memory: Memory, x: Tensor, weights: Tensor | None, rank: int, *settings: Any, is_maximum: bool = False
) -> Tensor:
    if x.dim() != rank + 2:
        raise Unsupported("an image has no batch")
    settings = tuple(_fixed(memory, each, rank) for each in settings)
    channels, *sides = _fixed(memory, x.shape[1:])
    pixels = _windows(sides, *settings)
    is_planar = channels == 1 or memory.spec(x).strides[1] != 1
    if weights is None and is_planar and max(settings[0]) <= _FEW_TAPS:
        return _pooled(memory, widened(x), zip(pixels, *settings, strict=True), is_maximum)
    if channels == 1:
        raise Unsupported("an image has one channel")
    image = _pixels(x).contiguous()
    shape = _shape(memory, image.shape)

    def make(image: Strided, weights: Strided | None = None) -> Window:
        return Window(image, weights, shape, pixels, *settings, is_maximum)  # type: ignore[call-arg]

    operands = [image] if weights is None else [image, widened(weights)[:, 0].movedim(0, -1).contiguous()]
    return _layer(memory, image.new_zeros(x.shape[0], *pixels, channels), operands, make).movedim(-1, 1)


def _pooled(memory: Memory, x: Tensor, axes: Iterable[tuple[int, ...]], is_maximum: bool) -> Tensor:
    """One axis after the other, as elementwise operators. Their vectors lie along the image's rows."""
    # Of two zeros, PyTorch's maximum is the first in memory.
    for axis, (count, size, step, pad, gap) in list(enumerate(axes, 2))[:: -1 if is_maximum else 1]:
        if pad:
            border = x.new_full((*x.shape[:axis], pad, *x.shape[axis + 1 :]), -math.inf if is_maximum else 0)
            x = torch.cat([border, x, border], axis)
        view, x = memory.view(x), torch.zeros_like(x)
        memory.define(x, [view], view.at, table=view.value)  # As a table, it is computed only once.
        taps = (aten.slice(x, axis, n * gap, n * gap + (count - 1) * step + 1, step) for n in range(size))
        x = reduce(lambda old, new: new.maximum(old), taps) if is_maximum else reduce(torch.add, taps) + 0
    return x


def _largest(
    rank: int,
    memory: Memory,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    gap: Any = (1,),
    ceil: bool = False,
) -> tuple[Tensor, None]:
    """Without the indices."""
    if ceil:
        raise Unsupported("a window reaches beyond its padding")
    return _window(memory, x, None, rank, size, stride or size, padding, gap, is_maximum=True), None


def _average(
    rank: int,
    memory: Memory,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    if ceil or (any(padding) and not counts_padding and not divisor):
        raise Unsupported("the windows of an average differ in size")
    taps = math.prod(_fixed(memory, size, rank))
    return _window(memory, x, None, rank, size, stride or size, padding, (1,)) / (divisor or taps)


def _adaptive(memory: Memory, x: Tensor, pixels: Sequence[int]) -> Tensor:
    sides = _fixed(memory, x.shape[-len(pixels) :])
    sizes, rests = zip(*map(divmod, sides, _fixed(memory, pixels)), strict=True)
    if any(rests):
        raise Unsupported("the windows of an average differ in size")
    return _average(len(pixels), memory, x, sizes)


def _convolution(
    memory: Memory, x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, gap: Any, *rest: Any
) -> Tensor:
    (transposed, _, groups), (made, each, *size) = rest, _fixed(memory, weight.shape)
    if transposed:
        raise Unsupported("a convolution is transposed")
    settings = [size, *(_fixed(memory, own, len(size)) for own in (stride, padding, gap))]
    if (each, made) == (1, groups) and groups > 1:
        result = _window(memory, x, weight, len(size), *settings)
    else:
        result = _dense(memory, x, weight, groups, settings)
    return result if bias is None else result + widened(bias).view(-1, *[1] * len(size))


def _dense(memory: Memory, x: Tensor, weight: Tensor, groups: int, settings: list[Any]) -> Tensor:
    (size, stride, padding, gap), (made, each) = settings, weight.shape[:2]
    image, pixels = _pixels(x), _windows(_fixed(memory, x.shape[2:]), *settings)
    for axis, pad in reversed(list(enumerate(padding, 1))):
        if pad:
            border = image.new_zeros(*image.shape[:axis], pad, *image.shape[axis + 1 :])
            image = torch.cat([border, image, border], axis)
    rows, steps = _shape(memory, (x.shape[0], *pixels)), _shape(memory, (*size, each))
    batch, columns = _shape(memory, (groups, made // groups))

    def make(image: Strided, right: Strided) -> Product:
        first, *across, channel = image.strides
        scaled = [mul(distance, n) for own in (stride, gap) for distance, n in zip(across, own, strict=True)]
        left = image._replace(strides=(mul(channel, each) if groups > 1 else ZERO, first, *scaled, channel))
        return Product(left, right, batch, rows, steps, columns, grouped=True)

    right = weight.unflatten(0, (groups, -1)).movedim((2, 1), (-2, -1))
    result = image.new_zeros(x.shape[0], *pixels, made)
    return _layer(memory, result, (image.contiguous(), right), make).movedim(-1, 1)


def _attention(
    memory: Memory,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    (features,), sharing = (
        _fixed(memory, query.shape[3:]),
        quotient(*_fixed(memory, (query.shape[1], key.shape[1]))),
    )
    if dropout or not sharing or not isinstance(scale, float | int | None):
        raise Unsupported("attention has dropout or a symbolic scale")
    shapes = [memory.spec(each).shape for each in (query, key, value)]
    memory.equal += [
        *zip(*shapes[1:], strict=True),
        (shapes[0][0], shapes[1][0]),
        (shapes[0][3], shapes[1][3]),
    ]
    masks = []
    if attn_mask is not None:
        scores = memory.spec(attn_mask).shape[::-1], (*shapes[0][:3], shapes[1][2])[::-1]
        memory.equal += (pair for pair in zip(*scores, strict=False) if pair[0] != 1)
        masks = [attn_mask[(None,) * (4 - attn_mask.dim())]]
    query = widened(query)
    # As PyTorch's result does, it has the order of the query's axes.
    order = [*(axis for axis in memory.view(query).order if axis != 3), 3]
    result = query.new_zeros([query.shape[axis] for axis in order])
    back = [order.index(axis) for axis in range(4)]
    rows = tuple(
        expression(quotient(n, features) or 0) for n in memory.spec(result.permute(back)).strides[:3]
    )
    totals = query.new_zeros(query.shape[0], query.shape[2], query.shape[1])
    shape, keys = _shape(memory, query.shape), expression(shapes[1][2])

    def make(query: Strided, key: Strided, value: Strided, *rest: Strided) -> Attention:
        mask, own = rest[0] if masks else None, rest[-1]
        logs = own._replace(strides=(own.strides[0], own.strides[2], own.strides[1]))
        factor = features**-0.5 if scale is None else scale
        return Attention(query, key, value, mask, logs, shape, keys, rough(sharing), rows, factor, is_causal)

    _layer(memory, result, (query, key, value, *masks), make, memory.define(totals, ()))
    return result.permute(back), totals.transpose(1, 2)


LAYERS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.mm.default, aten.bmm.default), _product),
    **dict.fromkeys((aten.addmm.default, aten.baddbmm.default), _added),
    aten.convolution.default: _convolution,
    **{getattr(aten, f"max_pool{n}d_with_indices").default: partial(_largest, n) for n in (2, 3)},
    **{getattr(aten, f"avg_pool{n}d").default: partial(_average, n) for n in (2, 3)},
    **dict.fromkeys((aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default), _adaptive),
    aten._scaled_dot_product_flash_attention_for_cpu.default: _attention,
}
