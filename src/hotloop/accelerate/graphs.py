"""What the nodes of an ATen graph are to each other, and how to copy and add some."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor

from hotloop.importers.fx.tracer import is_view

aten = torch.ops.aten
COPY = aten.copy_.default
IN_PLACE = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
}
UPDATES = (COPY, *IN_PLACE.values())
"""They change their first argument, and return it."""
_KEEPING_STORAGE = (aten.slice_scatter.default, aten.select_scatter.default, aten.copy.default)
"""Their result has the offset of their first argument, and a kernel's starts at 0."""


def example(value: Any) -> Any:
    """What PyTorch traced a node with. Anything else is its own."""
    return value.meta.get("val") if isinstance(value, fx.Node) else value


def is_operator(node: fx.Node) -> bool:
    return node.op == "call_function" and isinstance(node.target, torch._ops.OpOverload)


def is_plain(value: Any) -> bool:
    """Whether it is a tensor that sizes, strides and an address describe."""
    return (
        isinstance(value, Tensor)
        and (value.device.type, value.layout) == ("cpu", torch.strided)
        and not (value.is_neg() or value.is_conj() or value.is_quantized or value.is_nested)
    )


def aliases(node: fx.Node) -> bool:
    return node.op == "call_function" and (is_view(node.target) or node.target is operator.getitem)


def base(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def root(node: fx.Node) -> fx.Node:
    """The node that made the memory."""
    while aliases(node):
        node = base(node)
    return node


def is_plain_view(node: fx.Node) -> bool:
    """Whether its example says where it lies in its base."""
    if node.op == "call_function" and node.target is operator.getitem:
        return is_plain_view(base(node))
    if (
        not is_view(node.target)
        or "as_strided" in str(node.target)
        or not is_plain(given := example(base(node)))
    ):
        return False
    results = example(node) if isinstance(example(node), list | tuple) else [example(node)]
    return all(is_plain(each) and each.dtype == given.dtype for each in results)


def origin(node: fx.Node) -> fx.Node:
    """The tensor that it is a plain view of, or has updated."""
    while is_plain_view(node) or node.target in UPDATES:
        node = base(node)
    return node


def readers(node: fx.Node) -> Iterator[fx.Node]:
    """The nodes that take it or a view of it, and are no views."""
    for user in node.users:
        yield from readers(user) if aliases(user) else [user]


def users(node: fx.Node) -> Iterator[fx.Node]:
    """As `readers`, but with the views that are not plain."""
    for user in node.users:
        yield from users(user) if is_plain_view(user) else [user]


def used_outside(made: Iterable[fx.Node], members: set[fx.Node]) -> list[fx.Node]:
    return [each for each in made if not members.issuperset(users(each))]


def results(node: fx.Node) -> list[fx.Node]:
    """The nodes for the new tensors of an operator."""
    return [] if node.target in UPDATES else [node] if isinstance(example(node), Tensor) else list(node.users)


def mutates(node: fx.Node) -> bool:
    """Of anything but an operator, it has to be assumed."""
    return node.target._schema.is_mutable if is_operator(node) else node.op == "call_function"  # type: ignore[union-attr]


def is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def is_addressed(node: fx.Node) -> bool:
    """Whether an operator takes places in its storage, and not in the tensor."""
    return any(
        "as_strided" in str(user.target)
        or ((aliases(user) or user.target in _KEEPING_STORAGE) and is_addressed(user))
        for user in node.users
        if base(user) is node
    )


def keeps_storage(node: fx.Node) -> bool:
    """Whether it must have the very storage that PyTorch gives it."""
    return node.target in _KEEPING_STORAGE and is_addressed(node)


def extract(
    members: Sequence[fx.Node], outputs: Sequence[fx.Node], is_inside: Callable[[fx.Node], bool]
) -> tuple[fx.Graph, list[fx.Node]]:
    """A graph of the members and of what they need that `is_inside`, and the nodes that it takes."""
    graph, made, inputs = fx.Graph(), dict[fx.Node, fx.Node](), list[fx.Node]()

    def value(node: fx.Node) -> fx.Node:
        if node not in made and is_inside(node):
            made[node] = graph.node_copy(node, value)
            made[node].meta = {}
        elif node not in made:
            with graph.inserting_after(made[inputs[-1]]) if inputs else graph.inserting_before(None):
                made[node] = graph.placeholder(f"input_{len(inputs)}")
            inputs.append(node)
        return made[node]

    for member in members:
        value(member)
    graph.output(tuple(map(value, outputs)))
    return graph, inputs


def traced(target: Any, args: Any, kwargs: Any) -> Any:
    """The example of a call on nodes."""
    args, kwargs = fx.node.map_arg((args, kwargs), example)
    if target is operator.getitem:
        return target(*args)
    tensors = (each for each in torch.utils._pytree.tree_leaves(args) if isinstance(each, FakeTensor))
    with next(tensors).fake_mode, enable_python_dispatcher(), torch.no_grad():
        return target(*args, **kwargs)


def added(after: fx.Node, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """A new node, with its example."""
    with after.graph.inserting_after(after):
        node = after.graph.call_function(target, args, kwargs)
    node.meta["val"] = traced(target, args, kwargs)
    return node
