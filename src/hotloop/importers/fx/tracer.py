"""Runs operators on tensors without data, and notes a formula for each piece of memory that they fill."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hotloop.importers.fx.body import TYPES, Body, Buffer, Scalar
from hotloop.importers.fx.elements import COMPARISONS, COSTS, OPERANDS, RULES
from hotloop.importers.fx.index import Position, Unsupported
from hotloop.importers.fx.moments import axes_of
from hotloop.importers.fx.rewrites import DECOMPOSED, REWRITES
from hotloop.importers.fx.values import Value, View, is_dense

aten = torch.ops.aten
_COPIES = ("clone", "_to_copy", "convert_element_type", "lift_fresh_copy")
_FILLED = {"zeros": 0, "ones": 1, "new_zeros": 0, "new_ones": 1, "zeros_like": 0, "ones_like": 1, "zero": 0}
_FILLS = ("full", "full_like", "new_full", "fill", "scalar_tensor")
_BY_STORAGE = ("as_strided_copy", "as_strided_scatter")
"""They address the storage around a tensor, of which a kernel knows nothing."""


def is_view(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and (op.is_view or op is aten._unsafe_view.default)


def _is_composite(op: Any) -> bool:
    """Such an operator only calls others. Some, like `reshape`, are views only at times."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return (
        op.namespace == "aten"
        and torch._C._dispatch_has_kernel(op.name())
        and op.has_kernel_for_dispatch_key(key)
        and not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU)
    )


def kind_of(dtype: torch.dtype) -> str:
    if (name := str(dtype).removeprefix("torch.")) not in TYPES:
        raise Unsupported(f"a tensor holds {name}")
    return TYPES[name]


@contextmanager
def tracing() -> Iterator["Tracer"]:
    """Whatever goes wrong inside becomes `Unsupported`: decompositions raise every kind of exception."""
    try:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            FakeTensorMode(),
        ):
            yield Tracer()
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"{type(error).__name__}: {error}".partition("\n")[0]) from error


class Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.values: list[Value] = []
        """In the order in which they were made."""
        self._held: dict[int, tuple[Value, Tensor]] = {}
        """By storage. The tensor keeps the number from being used again."""
        self._rewriting: list[str] = []

    def argument(self, tensor: Tensor, name: str) -> Value:
        if not tensor.numel():
            raise Unsupported("a tensor is empty")
        size, kind = tensor.untyped_storage().nbytes() // tensor.itemsize, kind_of(tensor.dtype)
        return self._hold(
            tensor, Value(tuple(tensor.shape), tensor.stride(), kind, buffer=Buffer(name, (size,), kind))
        )

    def view(self, tensor: Tensor) -> View:
        value, base = self._held.get(tensor.untyped_storage()._cdata) or (None, tensor)
        if value is None or base.dtype != tensor.dtype or tensor.is_neg():
            raise Unsupported("a tensor is a constant, or reads the bits of another type")
        return View(value, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if (
            op.namespace not in ("aten", "prim", "prims")
            or "out" in kwargs
            or name in _BY_STORAGE
            or torch.Tag.inplace_view in op.tags
        ):
            raise Unsupported(f"{op} is not lowered")
        if _is_composite(op):
            with self:
                return op.decompose(*args, **kwargs)
        if is_view(op) or op.namespace == "prim":
            return op(*args, **kwargs)
        if name == "copy_":
            return self._overwrite(*args[:2])
        if name.endswith("_") and op._schema.is_mutable:
            with self:
                return args[0].copy_(getattr(aten, name[:-1])(*args, **kwargs))
        if op not in REWRITES and (define := self._rule(name)):
            result = op(*args, **kwargs)
            define(result, *args, **kwargs) if result.numel() else self._fill(result, 0)
            return result
        if not (rewrite := self._rewrite(op, name)):
            raise Unsupported(f"{op} is not lowered")
        self._rewriting.append(name)
        with self:
            parts = rewrite(*args, **kwargs)
        self._rewriting.pop()
        # The operator's own results may be laid out differently, and later views rely on that.
        results = op(*args, **kwargs)
        for result, part in zip(tree_leaves(results), tree_leaves(parts), strict=True):
            if result is not None and part is not None:
                self._copy(result, part) if result.numel() and part.numel() else self._fill(result, 0)
        return results

    def _rewrite(self, op: Any, name: str) -> Callable[..., Any] | None:
        taken = name in DECOMPOSED or self._rewriting
        return REWRITES.get(op) or (decomposition_table.get(op) if taken else None)

    def _rule(self, name: str) -> Callable[..., Any] | None:
        if name in RULES:
            return lambda result, *args, **kwargs: self._elementwise(name, result, args, kwargs)
        if name in _COPIES or name == "copy":
            return lambda result, *args, **_: self._copy(result, args[name == "copy"])
        if name in _FILLED or name in _FILLS:
            return lambda result, *args, **_: self._fill(
                result, _FILLED[name] if name in _FILLED else args[-1]
            )
        if name in ("sum", "amax"):
            return lambda result, x, dim=None, *_, **__: self._reduce(name.removeprefix("a"), result, x, dim)
        return {"cat": self._join, "iota": self._count, "empty": self._nothing}.get(name)  # type: ignore[return-value]

    def _hold(self, tensor: Tensor, value: Value) -> Value:
        self._held[tensor.untyped_storage()._cdata] = value, tensor
        self.values.append(value)
        return value

    def _define(self, result: Tensor, operands: Sequence[View], formula: Any, cost: int = 0) -> None:
        shape, strides = tuple(result.shape), result.stride()
        whole = result.numel() * result.itemsize == result.untyped_storage().nbytes()
        if not (result.is_cpu and whole and is_dense(shape, strides)) and result.numel():
            raise Unsupported("a result is not on the CPU, or fills only a part of its memory")
        kind = kind_of(result.dtype) if result.numel() else "f32"
        self._hold(result, Value(shape, strides, kind, tuple(operands), formula, cost))

    def _overwrite(self, target: Tensor, source: Tensor) -> Tensor:
        self.view(target)
        self._copy(target, source)
        return target

    def _copy(self, result: Tensor, source: Tensor) -> None:
        view = self.view(source).broadcast(tuple(result.shape))
        self._define(result, [view], view.at)

    def _fill(self, result: Tensor, number: Any) -> None:
        if isinstance(number, Tensor):
            return self._copy(result, number)
        self._define(result, [], lambda body, _: body.convert(number, kind_of(result.dtype)))

    def _nothing(self, *_: Any, **__: Any) -> None:
        raise Unsupported("a tensor is not initialised")

    def _count(self, result: Tensor, _: int, *, start: int, step: int, **__: Any) -> None:
        self._define(result, [], lambda body, position: body.count(position[0]) * step + start, 1)

    def _elementwise(self, name: str, result: Tensor, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        kinds = [kind_of(torch.result_type(*args) if name in COMPARISONS else result.dtype)] * len(args)
        kinds[0] = "i1" if name == "where" else kinds[0]
        operands = [self.view(x).broadcast(tuple(result.shape)) if isinstance(x, Tensor) else x for x in args]
        converted = OPERANDS.get(name, 2)

        def formula(body: Body, position: Position) -> Scalar:
            given = [x.at(body, position) if isinstance(x, View) else x for x in operands]
            typed = [body.convert(x, kind) for x, kind in zip(given[:converted], kinds, strict=False)]
            return RULES[name](*typed, *given[converted:], **kwargs)

        self._define(result, [x for x in operands if isinstance(x, View)], formula, COSTS.get(name, 1))

    def _join(self, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> None:
        views, axis = [self.view(each) for each in tensors if each.numel()], dim % result.dim()
        ends = list(accumulate(view.shape[axis] for view in views))

        def formula(body: Body, position: Position) -> Scalar:
            view, end = next(
                each for each in zip(views, ends, strict=True) if position[axis].is_below(each[1])
            )
            return view.at(
                body, (*position[:axis], position[axis] + (view.shape[axis] - end), *position[axis + 1 :])
            )

        self._define(result, views, formula)

    def _reduce(self, operator: str, result: Tensor, x: Tensor, dim: Any) -> None:
        axes, view = axes_of(x, dim), self.view(x)
        if not x.numel() or (operator == "max" and not x.is_floating_point()):
            raise Unsupported("a reduction is empty, or a maximum of integers")
        if operator == "max" and self._rewriting[-1:] in (["_softmax"], ["_log_softmax"]):
            operator = "shift"  # A NaN reaches the whole row through the sum anyway.
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(view.shape))
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        total = Value(shape, strides, kind_of(result.dtype), (view,), reduction=(operator, axes))
        self.values.append(total)
        kept = tuple(
            stride for axis, stride in enumerate(strides) if result.dim() == x.dim() or axis not in axes
        )
        read = View(total, tuple(result.shape), kept, 0)
        self._define(result, [read], read.at)
