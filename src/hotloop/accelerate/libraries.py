"""PyTorch's and oneDNN's versions of a layer, which its kernel has to beat."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from hotloop.accelerate.freezing import CONSTANT, is_constant
from hotloop.accelerate.graphs import added, example, is_plain

aten, onednn = torch.ops.aten, torch.ops.mkldnn
PYTORCH, ONEDNN = "PyTorch", "oneDNN"
OPAQUE = "hotloop_opaque"
"""Marks a weight in oneDNN's own layout."""
_UNFUSED: tuple[Any, ...] = ("none", [], "")


class Version(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    """The second is the weight."""
    transposes: bool = False
    reorder: tuple[Any, ...] = ()
    """An operator for a constant weight, and its other arguments."""


def versions(op: Any, args: Sequence[Any], kwargs: Any, constant: Sequence[bool]) -> dict[str, Version]:
    """For nodes or tensors, and whether each is constant. C cannot call `addmm`, but `linear`."""
    found = {}
    reorder: tuple[Any, ...]
    if op in (aten.mm.default, aten.addmm.default) and not kwargs:
        bias, x, weight = (None, *args)[-3:]
        if bias is None or example(bias).shape == example(weight).shape[1:]:
            reorder = (onednn._reorder_linear_weight.default,) * constant[-1]
            found[PYTORCH] = Version(aten.linear.default, (x, weight, bias), True)
            found[ONEDNN] = Version(
                onednn._linear_pointwise.default, (x, weight, bias, *_UNFUSED), True, reorder
            )
    is_image = op is aten.convolution.default and example(args[0]).dim() > 3
    if is_image and constant[1] and not args[6] and not may_crash(args[0], *args[3:6]):
        x, weight, bias, stride, padding, dilation, _, _, groups = args
        settings = padding, stride, dilation, groups
        # Its best layout depends on the image.
        sizes = [n if isinstance(n, int) else n.node.hint for n in example(x).shape]
        reorder = onednn._reorder_convolution_weight.default, *settings, sizes
        found[ONEDNN] = Version(
            onednn._convolution_pointwise.default, (x, weight, bias, *settings, *_UNFUSED), False, reorder
        )
    return {
        name: each
        for name, each in found.items()
        if name != ONEDNN or (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)
    }


def may_crash(image: Any, *settings: Any) -> bool:
    """With its channels last, oneDNN can crash on a convolution whose windows all lie in the padding.

    The settings are the strides, paddings and dilations.
    """
    axes = zip(example(image).shape[2:], *map(cycle, settings), strict=False)
    return any(step > 1 and gap > 1 and statically_known_true(side <= pad) for side, step, pad, gap in axes)


def arguments(version: Version) -> tuple[Any, ...]:
    """For a version on tensors."""
    x, weight, *others = version.args
    weight = weight.t() if version.transposes else weight
    return x, _reordered(weight, *version.reorder) if version.reorder else weight, *others


def use_library(node: fx.Node, name: str) -> None:
    if not (
        version := versions(node.target, node.args, node.kwargs, [*map(is_constant, node.args)]).get(name)
    ):
        return
    x, weight, *others = version.args
    marks = {CONSTANT: True} if is_constant(weight) else {}
    if version.transposes and is_plain(example(weight)):
        weight = added(node.prev, aten.t.default, weight)
        weight.meta |= marks
    if version.reorder:
        with node.graph.inserting_before(node):
            weight = node.graph.call_function(_reordered, (weight, *version.reorder))
        weight.meta |= marks | {OPAQUE: True}
    node.target, node.args = version.op, (x, weight, *others)


def _reordered(weight: torch.Tensor, op: Any, *settings: Any) -> torch.Tensor:
    return op(weight.contiguous(), *settings)
