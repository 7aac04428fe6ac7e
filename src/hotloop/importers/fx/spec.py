"""A tensor without its data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hotloop.importers.fx.sizes import Size, product, size_of, value_at


@dataclass(frozen=True)
class Spec:
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    """Both hold a `Size` for each axis."""
    dtype: str

    @classmethod
    def of(cls, tensor: Tensor, names: dict[Any, str] | None = None) -> "Spec":
        """`names` is for symbolic sizes, as in `size_of`."""
        shape, strides = tuple(tensor.shape), tensor.stride()
        if names is not None:
            shape, strides = (tuple(size_of(n, names) for n in each) for each in (shape, strides))  # type: ignore[assignment]
        return cls(shape, strides, str(tensor.dtype).removeprefix("torch."))

    def at(self, values: Mapping[str, Any]) -> "Spec":
        shape, strides = (tuple(value_at(n, values) for n in each) for each in (self.shape, self.strides))
        return Spec(shape, strides, self.dtype)

    @property
    def torch_dtype(self) -> Any:
        return getattr(torch, self.dtype)

    @property
    def elements(self) -> Any:
        return product(self.shape)

    @property
    def span(self) -> Any:
        """From its first element in memory to its last."""
        return span(self.shape, self.strides)

    @property
    def bytes(self) -> int:
        """What one pass over it moves."""
        return min(self.elements, self.span) * self.torch_dtype.itemsize

    def empty(self, device: str = "cpu") -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.torch_dtype, device=device)


def span(shape: tuple[Size, ...], strides: tuple[Size, ...]) -> Size:
    steps = zip(shape, strides, strict=True)
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in steps)
