"""A tensor without its data."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Spec:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, tensor: Tensor) -> "Spec":
        return cls(tuple(tensor.shape), tensor.stride(), str(tensor.dtype).removeprefix("torch."))

    @property
    def torch_dtype(self) -> Any:
        return getattr(torch, self.dtype)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """From its first element in memory to its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return 1 + sum((size - 1) * stride for size, stride in steps) if self.elements else 0

    @property
    def bytes(self) -> int:
        """What one pass over it moves."""
        return min(self.elements, self.span) * self.torch_dtype.itemsize

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.torch_dtype, device="cpu")
