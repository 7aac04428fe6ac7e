"""A model as the backends see it: plain arrays in, plain arrays out."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from hotloop.bench.frontends.base import Inputs, call, leaves, with_arrays


def widened(tensor: Tensor) -> Tensor:
    """NumPy has no bfloat16, so such values travel as float32."""
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


class Flat(torch.nn.Module):
    """Inputs that are no tensors are constants. The new values of the `updated` inputs follow the results."""

    def __init__(self, model: Any, inputs: Inputs, updated: Collection[int] = ()) -> None:
        super().__init__()
        self.model, self.updated = model, updated
        self.arrange = lambda given: with_arrays(inputs, Tensor, given)
        self.dtypes = [leaf.dtype for leaf in leaves(inputs) if isinstance(leaf, Tensor)]

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        own = [x if x.dtype == dtype else x.to(dtype) for x, dtype in zip(given, self.dtypes, strict=True)]
        own = [x.clone() if n in self.updated else x for n, x in enumerate(own)]
        results = [leaf for leaf in leaves(call(self.model, self.arrange(own))) if isinstance(leaf, Tensor)]
        return tuple(map(widened, (*results, *(own[n] for n in self.updated))))
