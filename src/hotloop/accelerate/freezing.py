"""`freeze`: what follows from the weights alone is computed once."""

import operator
import weakref
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, fx

from hotloop.accelerate.graphs import added, aliases, example, is_operator, is_random, mutates, readers

aten = torch.ops.aten
CONSTANT = "hotloop_constant"
"""Marks the weights and the nodes that follow from them."""


def is_constant(value: Any) -> bool:
    return isinstance(value, fx.Node) and CONSTANT in value.meta


def freeze(graph: fx.Graph, weights: Collection[int]) -> None:
    """`weights` are positions among the inputs."""
    for position, node in enumerate(graph.find_nodes(op="placeholder")):
        if position in weights and isinstance(example(node), Tensor):
            node.meta[CONSTANT] = True
    _mark(graph)
    for node in graph.find_nodes(
        op="call_function", target=aten._native_batch_norm_legit_no_training.default
    ):
        _fold(node)
    _mark(graph)


def _mark(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if (
            node.op == "call_function"
            and node.all_input_nodes
            and all(map(is_constant, node.all_input_nodes))
        ):
            is_pure = is_operator(node) and node.target.namespace in ("aten", "prims") and not mutates(node)
            # A caller may write to a result.
            is_returned = any(each.op == "output" for each in readers(node))
            if aliases(node) or (is_pure and not is_random(node) and not is_returned):
                node.meta[CONSTANT] = True


def _fold(norm: fx.Node) -> None:
    """A batch norm goes into the weights of the convolution before it."""
    layer, gain, shift, mean, variance, _, eps = norm.args
    if not (
        isinstance(layer, fx.Node) and layer.target is aten.convolution.default and len(layer.users) == 1
    ):
        return
    weight, bias, is_transposed = layer.args[1], layer.args[2], layer.args[6]
    given = [each for each in (weight, bias, gain, shift, mean, variance) if each is not None]
    is_wide = {example(each).dtype for each in given} in ({torch.float32}, {torch.float64})
    is_simple = all(user.target is operator.getitem and user.args[1] == 0 for user in norm.users)
    if is_transposed or not (is_wide and is_simple and all(map(is_constant, given))):
        return
    # All that the new weights need is there before the norm.
    norm.prepend(layer)

    def call(op: Any, *args: Any) -> fx.Node:
        return added(layer.prev, op, *args)

    scale = call(aten.rsqrt.default, call(aten.add.Tensor, variance, eps))
    scale = scale if gain is None else call(aten.mul.Tensor, scale, gain)
    centred = call(aten.neg.default, mean) if bias is None else call(aten.sub.Tensor, bias, mean)
    bias = call(aten.mul.Tensor, centred, scale)
    column = call(aten.view.default, scale, [-1] + [1] * (example(weight).dim() - 1))
    layer.update_arg(1, call(aten.mul.Tensor, weight, column))
    layer.update_arg(2, bias if shift is None else call(aten.add.Tensor, bias, shift))
    for user in list(norm.users):
        user.replace_all_uses_with(layer)
        norm.graph.erase_node(user)
    norm.graph.erase_node(norm)


class Constants:
    """One graph serves all modules of a class, so each set of weights has its own."""

    def __init__(self, compute: Callable[..., Any]) -> None:
        self._compute = compute
        self._known: dict[tuple[int, ...], tuple[list[int], Any, list[Any]]] = {}

    def get(self, *weights: Tensor) -> Any:
        key, known = tuple(map(id, weights)), self._known
        versions = [0 if each.is_inference() else each._version for each in weights]
        if (found := known.get(key)) is None or found[0] != versions:
            alive = [weakref.ref(each, lambda _: known.pop(key, None)) for each in weights]
            with torch.no_grad():
                found = known[key] = versions, self._compute(*(each.detach() for each in weights)), alive
        return found[1]
