"""Starting a recorded transfer again, on gloo."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from hotloop.trace.et.graph import WORLD
from hotloop.trace.replay.plan import Item


def make_groups(groups: dict[str, list[int]]) -> dict[str, Any]:
    """Every rank has to make all of them, in one order."""
    return {name: None if name == WORLD else dist.new_group(groups[name]) for name in sorted(groups)}


def starter(item: Item, group: Any, ranks: list[int]) -> Callable[[], Any]:
    """Gives something to `wait()` for."""
    node, count = item.node, len(ranks)
    transfer, tag = node.transfer, node.attrs.get("comm_tag", 0)
    elements = max(-(-item.size // 4), 1)
    share = -(-elements // count)
    data = torch.zeros(share * count if transfer.startswith(("all_to_all", "reduce_scatter")) else elements)
    root = own if (own := node.attrs.get("comm_root")) in ranks else ranks[0]
    shared = {"group": group, "async_op": True}

    def one_each() -> list[torch.Tensor] | None:
        return (
            [torch.zeros(elements) for _ in ranks]
            if transfer == "all_gather" or dist.get_rank() == root
            else None
        )

    match transfer:
        case "send":
            return partial(dist.isend, data, node.attrs["comm_dst"], group, tag)
        case "recv":
            return partial(dist.irecv, data, node.attrs["comm_src"], group, tag)
        case "all_reduce":
            return partial(dist.all_reduce, data, **shared)
        case "reduce":
            return partial(dist.reduce, data, root, **shared)
        case "broadcast":
            return partial(dist.broadcast, data, root, **shared)
        case "all_gather":
            return partial(dist.all_gather, one_each(), data, **shared)
        case "gather":
            return partial(dist.gather, data, one_each(), root, **shared)
        case "scatter":
            return partial(dist.scatter, data, one_each(), root, **shared)
        case "all_to_all":
            return partial(dist.all_to_all_single, torch.zeros_like(data), data, **shared)
        case "barrier":
            return partial(dist.barrier, **shared)
        case _:
            return partial(dist.reduce_scatter_tensor, torch.zeros(share), data, **shared)
