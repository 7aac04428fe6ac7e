"""An ATen graph, with each group of fusable operators replaced by one call."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from hotloop.accelerate.cut import Access, cut
from hotloop.accelerate.part import is_supported
from hotloop.importers.fx.index import Unsupported
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.tracer import is_view

aten = torch.ops.aten
_COPY = aten.copy_.default
_KEEPING_STORAGE = (aten.slice_scatter.default, aten.select_scatter.default, aten.copy.default)
"""Their result has the offset of their first argument, and a kernel's starts at 0."""


def with_sites(
    module: fx.GraphModule, site: Callable[[fx.GraphModule], Callable[..., Any]]
) -> fx.GraphModule:
    """`site` gets each group as a module of its own, and returns what to call instead."""
    nodes = [node for node in module.graph.nodes if not _aliases(node)]
    groups = [[nodes[n] for n in group] for group in cut(map(_access, nodes))]
    inside, ends = {node for group in groups for node in group}, {group[-1]: group for group in groups}
    graph, made = fx.Graph(), dict[fx.Node, fx.Node]()

    def value(node: fx.Node) -> fx.Node:
        """Views are made when they are first needed, which is after the call that replaces their base."""
        if node not in made:
            made[node] = (
                value(_base(node))
                if node.target is _COPY and node in inside
                else graph.node_copy(node, value)
            )
        return made[node]

    for node in nodes:
        if node in ends:
            part, inputs, outputs = _extract(ends[node])
            call = graph.call_function(site(part), tuple(map(value, inputs)))
            made |= {each: graph.call_function(operator.getitem, (call, n)) for n, each in enumerate(outputs)}
        elif node not in inside:
            value(node)
    return fx.GraphModule(module, graph)


def readers(node: fx.Node) -> Iterator[fx.Node]:
    """The nodes that take it or a view of it, and are no views."""
    for user in node.users:
        yield from readers(user) if _aliases(user) else [user]


def _aliases(node: fx.Node) -> bool:
    return node.op == "call_function" and (is_view(node.target) or node.target is operator.getitem)


def _base(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def _root(node: fx.Node) -> fx.Node:
    """The node that made the memory."""
    while _aliases(node):
        node = _base(node)
    return node


def _memory(node: fx.Node) -> set[Hashable]:
    root = _root(node)
    return {root} | (_memory(_base(root)) if _mutates(root) and root.all_input_nodes else set())


def _mutates(node: fx.Node) -> bool:
    """Of anything but an operator, it has to be assumed."""
    known = isinstance(node.target, torch._ops.OpOverload)
    return node.op == "call_function" and (not known or node.target._schema.is_mutable)  # type: ignore[union-attr]


def _access(node: fx.Node) -> Access:
    reads = set[Hashable]().union(*map(_memory, node.all_input_nodes))
    changed = _memory(_base(node)) if node.target is _COPY else reads if _mutates(node) else set()
    return Access(_is_fusable(node), reads, {node} | changed)


def _is_fusable(node: fx.Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    if _mutates(node) and not (node.target is _COPY and _root(_base(node)).op == "placeholder"):
        return False
    if node.target in _KEEPING_STORAGE and _is_addressed(node):
        return False
    try:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda each: _example(each.meta.get("val")))
    except Unsupported:
        return False
    results = node.meta.get("val")
    tensors = all(
        each is None or isinstance(each, Tensor)
        for each in (results if isinstance(results, tuple | list) else [results])
    )
    return tensors and results is not None and is_supported(node.target, args, kwargs)


def _is_addressed(node: fx.Node) -> bool:
    """Whether an operator takes places in its storage, and not in the tensor."""
    return any(
        "as_strided" in str(user.target)
        or ((_aliases(user) or user.target in _KEEPING_STORAGE) and _is_addressed(user))
        for user in node.users
        if user.all_input_nodes[0] is node
    )


def _example(value: Any) -> Any:
    """A symbolic size gives its value in the call that was traced."""
    if isinstance(value, torch.SymInt | torch.SymFloat) and value.node.hint is not None:
        return value.node.hint
    if isinstance(value, int | float):
        return value
    if not (isinstance(value, Tensor) and value.device.type == "cpu" and value.layout == torch.strided):
        raise Unsupported("not a number or a dense tensor on the CPU")
    shape, strides = (tuple(map(_example, sizes)) for sizes in (value.shape, value.stride()))
    return Spec(shape, strides, str(value.dtype).removeprefix("torch."))


def _extract(members: Sequence[fx.Node]) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """The group as a module, with the nodes that it takes and those that it returns."""
    graph, made, inputs = fx.Graph(), dict[fx.Node, fx.Node](), list[fx.Node]()

    def value(node: fx.Node) -> fx.Node:
        if node not in made and _root(node) in members:
            made[node] = graph.node_copy(node, value)
        elif node not in made:
            with graph.inserting_after(made[inputs[-1]]) if inputs else graph.inserting_before(None):
                made[node] = graph.placeholder(f"input_{len(inputs)}")
            inputs.append(node)
        return made[node]

    for member in members:
        value(member)
    results = [
        each
        for member in members
        if member.target is not _COPY
        for each in ([member] if isinstance(member.meta["val"], Tensor) else member.users)
    ]
    outputs = [each for each in results if any(reader not in members for reader in readers(each))]
    graph.output(tuple(map(value, outputs)))
    return fx.GraphModule(torch.nn.Module(), graph), inputs, outputs
