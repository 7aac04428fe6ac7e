"""One layout from layer to layer: images have their channels last, from a convolution on."""

import operator
import re
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.utils._pytree import tree_leaves

from hotloop.accelerate.graphs import (
    added,
    aliases,
    base,
    example,
    is_operator,
    is_plain,
    is_plain_view,
    is_random,
    keeps_storage,
    traced,
)

aten = torch.ops.aten
_GENERAL = re.compile(
    r"clone|_to_copy|copy_|cat|flip|constant_pad_nd|(_unsafe_)?index|sum|mean|amax|amin|(var|std)(_mean)?"
    r"|(add)?mm|bmm|_(log_)?softmax|native_layer_norm|_?native_batch_norm\w*|_prelu_kernel"
    r"|(convolution|max_pool2d_with_indices|(_adaptive_)?avg_pool2d|upsample_(nearest|bilinear)2d)(_backward)?"
    r"|(leaky_relu|hard(tanh|swish|sigmoid)|threshold|[gs]?[ei]lu|mish|softplus)(_backward)?"
)
"""The operators, beside those that PyTorch tags as pointwise, that are right for any strides."""


def put_channels_last(graph: fx.Graph) -> None:
    """The graph's results keep their strides."""
    if graph.find_nodes(op="call_function", target=aten.convolution.default):
        layouts = _Layouts()
        for node in list(graph.nodes):
            layouts.visit(node)


class _Layouts:
    def __init__(self) -> None:
        self.before: dict[fx.Node, Any] = {}
        """The former example of each node whose strides have changed."""
        self.restored: dict[fx.Node, fx.Node] = {}
        self.converted: dict[fx.Node, fx.Node] = {}

    def visit(self, node: fx.Node) -> None:
        is_converted = node.target is aten.convolution.default and self._convert_image(node)
        if not (is_converted or any(each in self.before for each in node.all_input_nodes)):
            return
        try:
            value = traced(node.target, node.args, node.kwargs) if _takes_any_layout(node) else None
        except (RuntimeError, ValueError):  # A view that needs the other strides.
            value = None
        if value is None:
            node.args, node.kwargs = fx.node.map_arg((node.args, node.kwargs), self._as_before)
        elif is_plain_view(node) or _strides(value) != _strides(example(node)):
            self.before[node], node.meta["val"] = example(node), value

    def _convert_image(self, layer: fx.Node) -> bool:
        image = example(x := base(layer))
        if not _takes_any_layout(layer) or image.dim() != 4 or statically_known_true(image.stride(1) == 1):
            return False
        if x not in self.converted:
            self.converted[x] = added(x, aten.clone.default, x, memory_format=torch.channels_last)
        layer.update_arg(0, self.converted[x])
        return True

    def _as_before(self, node: fx.Node) -> fx.Node:
        if node in self.before and node not in self.restored:
            if is_plain_view(node):
                args = fx.node.map_arg(node.args, self._as_before)
                self.restored[node] = added(node, node.target, *args, **node.kwargs)
            else:
                strides = [int(getattr(getattr(n, "node", n), "hint", n)) for n in self.before[node].stride()]
                order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
                new = added(node, aten.permute.default, node, order)
                new = added(new, aten.clone.default, new, memory_format=torch.contiguous_format)
                back = [order.index(axis) for axis in range(len(order))]
                self.restored[node] = (
                    new if order == back == sorted(order) else added(new, aten.permute.default, new, back)
                )
        return self.restored.get(node, node)


def _takes_any_layout(node: fx.Node) -> bool:
    """Some of PyTorch's kernels rely on the strides that they were traced with, and do not check them."""
    if aliases(node):
        return is_plain_view(node) or (node.target is operator.getitem and not aliases(base(node)))
    if not is_operator(node) or is_random(node) or keeps_storage(node):
        return False
    op: Any = node.target
    if op is aten.native_group_norm.default:
        image = example(base(node))
        return image.dim() == 4 and image.is_contiguous(memory_format=torch.channels_last)
    is_general = torch.Tag.pointwise in op.tags or _GENERAL.fullmatch(op.overloadpacket.__name__)
    is_tensors = all(
        is_plain(x) and not free_unbacked_symbols(x) for x in tree_leaves(example(node)) if x is not None
    )
    return op.namespace in ("aten", "prims") and bool(is_general) and is_tensors


def _strides(value: Any) -> list[str]:
    return [str(each.stride()) for each in tree_leaves(value) if isinstance(each, Tensor)]
