"""Updates of a part of an input, such as a decoder's cache. PyTorch traces them as copies of the whole."""

import torch
from torch import fx

from hotloop.accelerate.graphs import COPY, IN_PLACE, added, base, example, is_addressed, readers, root

aten = torch.ops.aten
_VIEWS = {aten.slice_scatter.default: aten.slice.Tensor, aten.select_scatter.default: aten.select.int}


def update_in_place(graph: fx.Graph) -> None:
    places = {node: n for n, node in enumerate(graph.nodes)}
    for copy in graph.find_nodes(op="call_function", target=COPY):
        whole, new = copy.args[:2]
        if not (isinstance(whole, fx.Node) and isinstance(new, fx.Node) and whole.op == "placeholder"):
            continue
        if (new.target not in IN_PLACE and new.target not in _VIEWS) or base(new) is not whole or new.kwargs:
            continue
        is_read_later = any(places.get(each, -1) > places[new] for each in readers(whole) if each is not copy)
        is_exposed = any(
            each.op == "output" or (each.target is COPY and each is not copy) for each in readers(new)
        )
        is_alike = str(example(new).stride()) == str(example(whole).stride())
        others = [each for each in torch.utils._pytree.tree_leaves(new.args[1:]) if isinstance(each, fx.Node)]
        if is_read_later or is_exposed or not is_alike or whole in map(root, others) or is_addressed(new):
            continue
        if new.target in _VIEWS:
            view = added(new, _VIEWS[new.target], whole, *new.args[2:])
            update = added(view, COPY, view, new.args[1])
        else:
            update = added(new, IN_PLACE[new.target], *new.args)
        places[update] = places[new]
        for node in (copy, new):
            node.replace_all_uses_with(whole)
            graph.erase_node(node)
