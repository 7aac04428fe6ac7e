"""Norms of 16-bit tensors. PyTorch traces their statistics with other types than its CPU kernels give."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
_NARROW = (torch.bfloat16, torch.float16)
_NORMS = (
    aten.native_layer_norm.default,
    aten.native_layer_norm_backward.default,
    aten.native_group_norm.default,
    aten.native_group_norm_backward.default,
    aten._native_batch_norm_legit.no_stats,
    aten._native_batch_norm_legit_no_training.default,
    aten._native_batch_norm_legit_functional.default,
    aten.native_batch_norm_backward.default,
)


def _in_float32(op: Any, *args: Any) -> Any:
    """Those kernels compute in float32 too. The first result is like the first argument."""
    if args[0].dtype not in _NARROW or not args[0].is_cpu:
        return NotImplemented
    first, *others = op(*tree_map_only(Tensor, lambda x: x.float() if x.dtype in _NARROW else x, args))
    # The running statistics of a batch norm keep their type.
    others[2:] = (new.to(old.dtype) for new, old in zip(others[2:], args[3:], strict=False))
    return first if first is None else first.to(args[0].dtype), *others


DECOMPOSITIONS = {op: partial(_in_float32, op) for op in _NORMS}
