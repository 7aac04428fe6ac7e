"""Corrections to an exported graph that depend on more than one operator."""

import operator
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map_only

from hotloop.bench.frontends.pytorch.flat import widened

aten = torch.ops.aten
_ARITHMETIC = (
    aten.amax, aten.amin, aten.argmax, aten.argmin, aten.max, aten.min, aten.sum, aten.prod, aten.mean,
    aten.cumsum, aten.mm, aten.bmm,
)  # fmt: skip


def insert(graph: fx.Graph, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """A call at the graph's insertion point, with the shape and type that the importer needs."""
    node = graph.call_function(target, args, kwargs)
    given, named = fx.node.map_arg((args, kwargs), lambda each: each.meta["val"])
    node.meta["val"] = target(*given, **named)
    return node


def widen_bytes(graph: fx.Graph) -> None:
    """Computes with `uint8` in `int32`, as the torch dialect takes 255 for -1 in most operators."""

    def is_bytes(node: fx.Node) -> bool:
        return getattr(node.meta.get("val"), "dtype", None) == torch.uint8

    def converted(node: fx.Node, dtype: torch.dtype) -> fx.Node:
        return insert(graph, aten._to_copy.default, node, dtype=dtype)

    for node in [node for node in graph.nodes if any(map(is_bytes, node.all_input_nodes))]:
        kind, value = getattr(node.target, "overloadpacket", None), node.meta.get("val")
        computes = kind in _ARITHMETIC or torch.Tag.pointwise in getattr(node.target, "tags", ())
        if not computes or kind is aten.clone or not isinstance(value, torch.Tensor):
            continue
        with graph.inserting_before(node):
            args, kwargs = fx.node.map_arg(
                (node.args, node.kwargs),
                lambda each: converted(each, torch.int32) if is_bytes(each) else each,
            )
            if kind not in _ARITHMETIC and not value.is_floating_point():  # PyTorch wraps numbers too.
                args = tuple(each % 256 if type(each) is int else each for each in args)
            result = insert(graph, node.target, *args, **kwargs)
            if result.meta["val"].dtype != value.dtype:
                result = converted(result, value.dtype)
        node.replace_all_uses_with(result)
        graph.erase_node(node)


def widen_bfloat16(program: Any) -> None:
    """A model with such weights computes in float32 throughout, as IREE fails on constants of that type."""
    weights = program.state_dict
    if not (narrow := [name for name in weights if getattr(weights[name], "dtype", None) == torch.bfloat16]):
        return
    weights.update({name: weights[name].detach().float() for name in narrow})
    for node in program.graph.nodes:
        node.args, node.kwargs = fx.node.map_aggregate(
            (node.args, node.kwargs), lambda each: torch.float32 if each is torch.bfloat16 else each
        )
        node.meta.pop("tensor_meta", None)
        node.meta["val"] = tree_map_only(torch.Tensor, widened, node.meta.get("val"))


def locate_pooled_nan(graph: fx.Graph) -> None:
    """The dialect's max-pool has no index for a NaN, so its gradient would be written out of bounds."""
    pools = {aten.max_pool2d_with_indices.default: 2, aten.max_pool3d_with_indices.default: 3}
    for node in [node for node in graph.nodes if node.target in pools]:
        x, *settings = node.args
        value = x.meta["val"]
        image = value.shape[-pools[node.target] :]
        exact = torch.float32 if image.numel() <= 2**24 else torch.float64
        for indices in [user for user in node.users if user.args[1] == 1 and value.is_floating_point()]:
            users = list(indices.users)
            with graph.inserting_before(indices.next), value.fake_mode:
                call = partial(insert, graph)
                places = call(
                    aten.view.default, call(aten.arange.default, image.numel(), dtype=exact), list(image)
                )
                numbers = call(aten.logical_not.default, call(aten.isnan.default, x))
                marked = call(
                    aten.masked_fill.Scalar,
                    call(aten.expand.default, places, list(value.shape)),
                    numbers,
                    -1.0,
                )
                last = call(operator.getitem, call(node.target, marked, *settings, **node.kwargs), 0)
                last = call(aten._to_copy.default, last, dtype=torch.int64)
                corrected = call(aten.where.self, call(aten.ge.Scalar, last, 0), last, indices)
            for user in users:
                user.replace_input_with(indices, corrected)
