"""The symbolic sizes of a graph, as Python's arithmetic on those of its inputs."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.printers import PythonPrinter

from hotloop.accelerate.graphs import example

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
SIZE = "hotloop_size"
"""Marks the nodes that follow from the sizes of the inputs alone."""


def expression(value: Any) -> Any:
    return value.node.expr if isinstance(value, SYMBOLIC) else sympy.Integer(value)


def symbols_in(value: Any) -> set[Any]:
    if isinstance(value, list | tuple):
        return set().union(*map(symbols_in, value))
    if isinstance(value, Tensor):
        return symbols_in((*value.shape, *value.stride()))
    return expression(value).free_symbols if isinstance(value, SYMBOLIC) else set()


def source(expr: Any) -> str:
    return f"({PythonPrinter().doprint(expr)})"


def function(symbols: Sequence[Any], lines: Iterable[str]) -> Callable[..., Any]:
    """Of the symbols' values. The lines come from `source`, and hold no text of the user's."""
    names: dict[str, Any] = {"__name__": __name__, "math": math, "torch": torch}
    exec("\n    ".join([f"def sizes({', '.join(map(str, symbols))}):", *lines]), names)
    return names["sizes"]


def hoist_sizes(graph: fx.Graph) -> dict[Any, fx.Node]:
    """Computes all sizes at the start, so that none needs its tensor. Gives each symbol's node."""
    inputs = graph.find_nodes(op="placeholder")
    others = [node for node in graph.nodes if node.op != "placeholder"]
    nodes = {expression(example(each)): each for each in inputs if isinstance(example(each), torch.SymInt)}

    def add(target: Any, args: tuple, value: Any) -> None:
        with graph.inserting_before(others[0]):
            nodes[expression(value)] = node = graph.call_function(target, args)
        node.meta |= {"val": value, SIZE: True}

    for node in (each for each in inputs if isinstance(example(each), Tensor)):
        tensor = example(node)
        for method in (Tensor.size, Tensor.stride)[: 1 + (tensor.layout == torch.strided)]:
            for axis, size in enumerate(method(tensor)):
                if (
                    isinstance(size, torch.SymInt)
                    and (own := expression(size)).is_Symbol
                    and own not in nodes
                ):
                    add(_size if method is Tensor.size else _stride, (node, axis), size)
    symbols = {
        expr: node for expr, node in nodes.items() if expr.is_Symbol and not free_unbacked_symbols(expr)
    }
    known = [
        node
        for node in others
        if isinstance(example(node), SYMBOLIC) and symbols_in(example(node)) <= symbols.keys()
    ]
    for node in known:
        if (expr := expression(example(node))) not in nodes:
            own = sorted(expr.free_symbols, key=str)
            add(function(own, [f"return {source(expr)}"]), tuple(map(symbols.get, own)), example(node))
        node.replace_all_uses_with(nodes[expr])
    for node in known:
        graph.erase_node(node)
    return symbols


def _size(tensor: Tensor, axis: int) -> int:
    return tensor.size(axis)


def _stride(tensor: Tensor, axis: int) -> int:
    return tensor.stride(axis)
