"""Dynamo writes optimisers with Inductor's `fma`, which outside Inductor runs in Python and rounds twice."""

from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.inductor_prims import fma


def restore_operators(module: fx.GraphModule) -> None:
    """`addcmul_` and `addcdiv_` scale first. Dynamo scales last, when the product may have overflowed."""
    for node in module.graph.find_nodes(op="call_function", target=fma):
        inner, value, term = node.args
        if inner.target in (torch.mul, torch.div) and _is_from_dynamo(inner, node):
            node.target, node.args = _scaled_first, (term, *inner.args, value, inner.target is torch.div)
            module.graph.erase_node(inner)
    module.recompile()


def _is_from_dynamo(inner: fx.Node, node: fx.Node) -> bool:
    """`add_` with a tensor as `alpha` becomes an `fma` too, and its first factor is the user's own."""
    return (
        inner.next is node
        and len(inner.users) == 1
        and len(inner.all_input_nodes) == len(set(inner.args))
        and not inner.kwargs
    )


def _scaled_first(term: Tensor, x: Tensor, y: Tensor, value: Any, divides: bool) -> Tensor:
    operator = torch.addcdiv if divides else torch.addcmul
    if not isinstance(value, Tensor):
        return operator(term, x, y, value=value)
    # Only a number can be the operator's `value`. It scales in at least float32.
    dtype = torch.promote_types(term.dtype, torch.float32) if term.is_floating_point() else term.dtype
    return operator(term, x.to(torch.promote_types(x.dtype, dtype)) * value, y)


def _decomposed(x: Tensor, y: Any, z: Tensor) -> Tensor:
    return torch.addcmul(z, x, y) if isinstance(y, Tensor) else torch.add(z, x, alpha=y)


DECOMPOSITIONS = {fma: _decomposed}
