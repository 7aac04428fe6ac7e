"""One layout from layer to layer: images have their channels last, from a convolution on."""

import operator
import re
from typing import Any, cast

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
    results,
    traced,
)
from hotloop.accelerate.libraries import may_crash

aten = torch.ops.aten
_GENERAL = re.compile(
    r"clone|_to_copy|copy_|cat|flip|constant_pad_nd|(_unsafe_)?index|sum|mean|a?max|a?min|(var|std)(_mean)?"
    r"|(add)?mm|bmm|_(log_)?softmax|native_layer_norm|_?native_batch_norm\w*|_prelu_kernel"
    r"|(convolution|max_pool[23]d_with_indices|(_adaptive_)?avg_pool[23]d|upsample_(nearest|bilinear)2d"
    r"|re(flec|plica)tion_pad[123]d)(_backward)?"
    r"|(leaky_relu|hard(tanh|swish|sigmoid)|threshold|[gs]?[ei]lu|mish|softplus)(_backward)?"
)
"""The operators, beside those that PyTorch tags as pointwise, that are right for any strides."""
_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}
_SIGNALS = {
    aten.convolution.default: ((0, 1), {3: 1, 4: 0, 5: 1, 7: 0}),
    aten.convolution_backward.default: ((0, 1, 2), {4: 1, 5: 0, 6: 1, 8: 0}),
    **dict.fromkeys((aten.native_group_norm.default, aten.constant_pad_nd.default), ((0,), {})),
}
"""Which arguments have axes of space, and what those that are lists get for one more axis."""


def put_channels_last(graph: fx.Graph) -> None:
    """The graph's results keep their strides."""
    if graph.find_nodes(op="call_function", target=aten.convolution.default):
        layouts = _Layouts({node for node in list(graph.nodes) if _signal_as_image(node)})
        for node in list(graph.nodes):
            layouts.visit(node)


def _signal_as_image(node: fx.Node) -> bool:
    """PyTorch keeps the channels last only with two axes of space or more. So one gets a height of 1."""
    if node.target not in _SIGNALS or example(base(node)).dim() != 3 or not _is_plain_result(node):
        return False
    if node.target is aten.constant_pad_nd.default and len(cast(list, node.args[1])) > 2:
        return False
    tensors, settings = _SIGNALS[node.target]
    for n in tensors:
        node.update_arg(n, added(node.prev, aten.unsqueeze.default, node.args[n], 2))
    for n, first in settings.items():
        node.update_arg(n, [first, *cast(list, node.args[n])])
    for result in [each for each in results(node) if is_plain(example(each)) and example(each).dim() == 3]:
        users, result.meta["val"] = list(result.users), traced(aten.unsqueeze.default, (result, 2), {})
        signal = added(result, aten.squeeze.dim, result, 2)
        for user in users:
            user.replace_input_with(result, signal)
    return True


class _Layouts:
    def __init__(self, changed: set[fx.Node]) -> None:
        """The examples of `changed` nodes are out of date."""
        self.changed = changed
        self.before: dict[fx.Node, Any] = {}
        """The former example of each node whose strides have changed."""
        self.restored: dict[fx.Node, fx.Node] = {}
        self.converted: dict[fx.Node, fx.Node] = {}

    def visit(self, node: fx.Node) -> None:
        is_converted = node.target is aten.convolution.default and self._convert_image(node)
        if not (
            is_converted or node in self.changed or any(each in self.before for each in node.all_input_nodes)
        ):
            return
        try:
            value = traced(node.target, node.args, node.kwargs) if _takes_any_layout(node) else None
        except (RuntimeError, ValueError):  # A view that needs the other strides.
            value = None
        if value is None:
            node.args, node.kwargs = fx.node.map_arg((node.args, node.kwargs), self._as_before)
            if node in self.changed:
                value = traced(node.target, node.args, node.kwargs)
        if value is None:
            return
        if is_plain_view(node) or _strides(value) != _strides(example(node)):
            self.before[node], node.meta["val"] = example(node), value

    def _convert_image(self, layer: fx.Node) -> bool:
        image = example(x := base(layer))
        if not (image.dim() in _FORMATS and _takes_any_layout(layer)) or statically_known_true(
            image.stride(1) == 1
        ):
            return False
        if x not in self.converted:
            self.converted[x] = added(x, aten.clone.default, x, memory_format=_FORMATS[image.dim()])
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
        return image.dim() in _FORMATS and image.is_contiguous(memory_format=_FORMATS[image.dim()])
    name = op.overloadpacket.__name__
    if name in ("convolution", "convolution_backward"):
        image, _, _, *settings = node.args[name != "convolution" :]
        if may_crash(image, *settings[:3]):
            return False
    if (rank := re.search(r"(?:pool|pad)(\d)d", name)) and example(base(node)).dim() != int(rank[1]) + 2:
        return False  # Without a batch, PyTorch takes another axis for the channels.
    is_general = torch.Tag.pointwise in op.tags or _GENERAL.fullmatch(name)
    return op.namespace in ("aten", "prims") and bool(is_general) and _is_plain_result(node)


def _is_plain_result(node: fx.Node) -> bool:
    values = (x for x in tree_leaves(example(node)) if x is not None)
    return all(is_plain(x) and not free_unbacked_symbols(x) for x in values)


def _strides(value: Any) -> list[str]:
    return [str(each.stride()) for each in tree_leaves(value) if isinstance(each, Tensor)]
