"""Dynamo writes optimisers with Inductor's `fma`, which outside Inductor runs in Python and rounds twice."""

from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.inductor_prims import fma

_ORIGINALS = {torch.mul: torch.addcmul, torch.div: torch.addcdiv}


def restore_operators(module: fx.GraphModule) -> None:
    """`addcmul_` and `addcdiv_` scale first. Dynamo scales last, when the product may have overflowed."""
    for node in module.graph.find_nodes(op="call_function", target=fma):
        inner, value, term = node.args
        if isinstance(value, int | float) and (original := _ORIGINALS.get(inner.target)):
            node.target, node.args, node.kwargs = original, (term, *inner.args), {"value": value}
            if not inner.users:
                module.graph.erase_node(inner)
    module.recompile()


def _decomposed(x: Tensor, y: Any, z: Tensor) -> Tensor:
    return torch.addcmul(z, x, y) if isinstance(y, Tensor) else torch.add(z, x, alpha=y)


DECOMPOSITIONS = {fma: _decomposed}
