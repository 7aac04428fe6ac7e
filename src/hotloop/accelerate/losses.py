"""The gradient of `nll_loss`, in operators that a kernel can hold.

PyTorch's own decomposition scatters, and its operator writes out of bounds at a check's made-up targets.
"""

from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_MEAN = 1
"""Among the reductions of a loss."""


def _nll_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    axis, counts = min(x.dim() - 1, 1), target != ignored
    weight = x.new_ones(x.shape[axis]) if weight is None else weight
    own = torch.embedding(weight[:, None], torch.where(counts, target, 0))[..., 0]
    terms = own * -(gradient / total if reduction == _MEAN else gradient)
    classes = torch.arange(x.shape[axis]).view(-1, *[1] * (x.dim() - 1 - axis))
    terms, target = (each.unsqueeze(axis) if axis else each for each in (terms, target.where(counts, -1)))
    return torch.where(classes == target, terms, 0).contiguous()


DECOMPOSITIONS = dict.fromkeys(
    (aten.nll_loss_backward.default, aten.nll_loss2d_backward.default), _nll_loss_backward
)
