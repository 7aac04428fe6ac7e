"""The shapes of an operator's results, from its inputs. A Kineto trace records only those."""

import re
from itertools import zip_longest
from typing import Any

from hotloop.trace.et.values import Shaped

Tensors = tuple[tuple[Shaped, ...], ...]

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_BROADCASTING = re.compile(
    "add|r?sub|mul|div|pow|clamp(_min|_max)?|maximum|minimum|where|masked_fill|addcmul|addcdiv|lerp|"
    "(threshold|tanh|sigmoid|gelu|silu)_backward"
)
_LIKE_FIRST = re.compile(
    "abs|neg|r?sqrt|reciprocal|exp|log|log1p|sin|cos|(hard)?tanh|sigmoid|erf|(leaky_)?relu|cumsum|silu|gelu|"
    "native_dropout.*|.*_softmax.*|.*_(layer|batch|group|rms)_norm.*"
)
_LEFT_AT = {"mm": 0, "bmm": 0, "mv": 0, "addmm": 1, "_addmm_activation": 1, "baddbmm": 1, "addmv": 1}


def inferred(stem: str, inputs: Tensors, values: list[Any]) -> Tensors:
    """The large results, or none where the inputs do not decide them. `stem` is a name as in `costs`."""
    given = [each for own in inputs for each in own if each.dtype]
    if stem in ("convolution", "_convolution"):
        return ((given[0]._replace(shape=_convolved(given[0].shape, given[1].shape, values)),),)
    if stem == "convolution_backward":
        return tuple((each,) for each, wanted in zip(given[1:3], values[10], strict=False) if wanted)
    if stem in _LEFT_AT:
        left, right = given[_LEFT_AT[stem] :][:2]
        return ((left._replace(shape=left.shape[:-1] + right.shape[1:][-1:]),),)
    if stem.startswith("_scaled_dot_product"):
        if stem.endswith("_backward"):
            return (tuple(given[1:4]),)
        return ((given[0]._replace(shape=given[0].shape[:-1] + given[2].shape[-1:]),),)
    if stem == "index_select" and type(values[1]) is int:
        sizes = list(given[0].shape)
        sizes[values[1]] = given[1].elements
        return ((given[0]._replace(shape=tuple(sizes)),),)
    if stem == "gather":
        return ((given[0]._replace(shape=given[1].shape),),)
    if stem == "embedding":
        return ((given[0]._replace(shape=given[1].shape + given[0].shape[1:]),),)
    if _LIKE_FIRST.fullmatch(stem):
        return ((given[0],),)
    if _BROADCASTING.fullmatch(stem) or stem in _COMPARISONS:
        axes = zip_longest(*(each.shape[::-1] for each in given), fillvalue=1)
        shape = tuple(max(sizes) if min(sizes) else 0 for sizes in axes)[::-1]
        # A Python number is recorded as a tensor of 8 bytes, and does not widen the result.
        widest = max(given, key=lambda each: (bool(each.shape), each.itemsize))
        return ((Shaped(shape, "bool", 1) if stem in _COMPARISONS else widest._replace(shape=shape),),)
    return ()


def _convolved(image: tuple[int, ...], weight: tuple[int, ...], values: list[Any]) -> tuple[int, ...]:
    strides, paddings, dilations, transposed, extras, groups = values[3:9]
    sizes = []
    for axis, (size, kernel) in enumerate(zip(image[2:], weight[2:], strict=True)):
        stride, padding, dilation = (each[axis % len(each)] for each in (strides, paddings, dilations))
        reach = dilation * (kernel - 1) + 1 - 2 * padding
        sizes.append(
            (size - 1) * stride + reach + extras[axis % len(extras)]
            if transposed
            else (size - reach) // stride + 1
        )
    return (image[0], weight[1] * groups if transposed else weight[0], *sizes)
