"""Which value each tensor of a trace shows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from hotloop.importers.fx.body import TYPES, Body, Buffer
from hotloop.importers.fx.index import Position
from hotloop.importers.fx.sizes import Polynomial, Size, Unsupported, size_of, value_at
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.values import Value, View, dense_strides, is_dense


class Check(NamedTuple):
    """Of indices. `fill` sets the body's failure."""

    view: View
    fill: Callable[[Body, Position], None]


def kind_of(dtype: torch.dtype) -> str:
    if (name := str(dtype).removeprefix("torch.")) not in TYPES:
        raise Unsupported(f"a tensor holds {name}")
    return name


class Memory:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        """With an example of each symbol."""
        self.values: list[Value] = []
        """In the order in which they were made."""
        self.checks: list[Check] = []
        self.equal: list[tuple[Size, Size]] = []
        """Sizes that have different names, and must not differ."""
        self._held: dict[int, tuple[Value, Tensor]] = {}
        """By storage. The tensor keeps the number from being used again."""
        self.shapes = ShapeEnv() if sizes else None
        self._symbols: dict[str, Any] = {}
        for name, size in sizes.items():
            assert self.shapes
            own = self.shapes.create_symbol(size, ConstantSource(name), DimDynamic.DYNAMIC)
            self._symbols[name] = self.shapes.create_symintnode(own, hint=size)
        self.names = {each.node.expr: name for name, each in self._symbols.items()}

    def example(self, value: Any) -> Any:
        """For a spec, a size or a number."""
        if isinstance(value, Spec):
            return value.at(self._symbols).empty()
        return value_at(value, self._symbols) if isinstance(value, Polynomial) else value

    def any_sizes(self) -> AbstractContextManager:
        """For finding the layout of results, where PyTorch looks at sizes to choose one of its kernels."""
        return self.shapes.suppress_guards() if self.shapes else nullcontext()

    def number(self, value: Any) -> Any:
        return size_of(value, self.names) if isinstance(value, torch.SymInt) else value

    def spec(self, tensor: Tensor) -> Spec:
        return Spec.of(tensor, self.names)

    def is_empty(self, tensor: Tensor) -> bool:
        return 0 in map(self.number, tensor.shape)

    def argument(self, tensor: Tensor, name: str) -> Value:
        spec, kind = self.spec(tensor), kind_of(tensor.dtype)
        buffer = Buffer(name, spec.shape, spec.strides, kind) if spec.elements else None
        return self.hold(tensor, Value(spec.shape, spec.strides, kind, buffer=buffer))

    def view(self, tensor: Tensor, like: Tensor | None = None) -> View:
        """Broadcast to the shape of `like`."""
        value, base = self._held.get(tensor.untyped_storage()._cdata) or (None, tensor)
        if value is None or base.dtype != tensor.dtype or tensor.is_neg():
            raise Unsupported("a tensor is a constant, or reads the bits of another type")
        spec = self.spec(tensor)
        view = View(value, spec.shape, spec.strides, self.number(tensor.storage_offset()))
        if like is None:
            return view
        shape = self.spec(like).shape
        self.equal += (pair for pair in zip(spec.shape[::-1], shape[::-1], strict=False) if pair[0] != 1)
        return view.broadcast(shape)

    def hold(self, tensor: Tensor, value: Value) -> Value:
        self._held[tensor.untyped_storage()._cdata] = value, tensor
        self.values.append(value)
        return value

    def define(self, result: Tensor, operands: Sequence[View], formula: Any = None, **more: Any) -> Value:
        """`more` are further fields of the value."""
        spec, is_empty = self.spec(result), self.is_empty(result)
        stored = self.number(result.untyped_storage().nbytes())
        is_whole = spec.elements * result.itemsize == stored and is_dense(spec.shape, spec.strides)
        if not (is_empty or (result.is_cpu and is_whole)):
            raise Unsupported("a result is not on the CPU, or fills only a part of its memory")
        kind = "float32" if is_empty else kind_of(result.dtype)
        return self.hold(result, Value(spec.shape, spec.strides, kind, tuple(operands), formula, **more))

    def reduce(self, result: Tensor, operator: str, terms: Sequence[View], axes: tuple[int, ...]) -> None:
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(terms[0].shape))
        strides = dense_strides(shape, list(range(len(shape))))
        total = Value(shape, strides, kind_of(result.dtype), tuple(terms), reduction=(operator, axes))
        self.values.append(total)
        kept = tuple(
            step for axis, step in enumerate(strides) if result.dim() == len(shape) or axis not in axes
        )
        read = View(total, self.spec(result).shape, kept, 0)
        self.define(result, [read], read.at, is_elementwise=True)
