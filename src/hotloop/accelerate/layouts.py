"""One layout from layer to layer: images have their channels last, from a convolution on."""

import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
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
        if not is_plain(image) or image.dim() != 4 or statically_known_true(image.stride(1) == 1):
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
    """Random numbers are drawn in the order of memory."""
    if aliases(node):
        return is_plain_view(node) or (node.target is operator.getitem and not aliases(base(node)))
    name = str(node.target)
    is_known = is_operator(node) and name.startswith(("aten.", "prims.")) and "as_strided" not in name
    is_tensors = all(each is None or is_plain(each) for each in tree_leaves(example(node)))
    is_dynamic = torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ()) and "index" not in name
    return is_known and is_tensors and not (is_random(node) or keeps_storage(node) or is_dynamic)


def _strides(value: Any) -> list[str]:
    return [str(each.stride()) for each in tree_leaves(value) if isinstance(each, Tensor)]
