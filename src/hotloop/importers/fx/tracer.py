"""Runs operators on tensors without data, and notes a formula for each piece of memory that they fill."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hotloop.importers.fx.body import Body, Scalar, working
from hotloop.importers.fx.elements import COMPARISONS, OPERANDS, RULES, cost
from hotloop.importers.fx.gathers import GATHERS
from hotloop.importers.fx.index import Position
from hotloop.importers.fx.layers import LAYERS
from hotloop.importers.fx.memory import Memory, kind_of
from hotloop.importers.fx.moments import axes_of, widened
from hotloop.importers.fx.reductions import FEW_TERMS, written_out
from hotloop.importers.fx.rewrites import DECOMPOSED, REWRITES
from hotloop.importers.fx.sizes import Unsupported, is_sure, product
from hotloop.importers.fx.values import View

aten = torch.ops.aten
_COPIES = ("clone", "_to_copy", "convert_element_type", "lift_fresh_copy")
_FILLED = {"zeros": 0, "ones": 1, "new_zeros": 0, "new_ones": 1, "zeros_like": 0, "ones_like": 1, "zero": 0}
_FILLS = ("full", "full_like", "new_full", "fill", "scalar_tensor")
_ROUNDING = (*COMPARISONS, "fmod", "remainder")
"""Only these round a number to bfloat16."""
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


@contextmanager
def tracing(sizes: Mapping[str, int]) -> Iterator["Tracer"]:
    """Whatever goes wrong inside becomes `Unsupported`: decompositions raise every kind of exception."""
    try:
        memory = Memory(sizes)
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            FakeTensorMode(shape_env=memory.shapes),
        ):
            yield Tracer(memory)
        for guard in memory.shapes.guards if memory.shapes else ():
            if not is_sure(guard.expr, memory.names):
                raise Unsupported(f"it holds only where {guard.expr}")
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"{type(error).__name__}: {error}".partition("\n")[0]) from error


class Tracer(TorchDispatchMode):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = memory
        self._rewriting: list[str] = []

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
            self.memory.view(args[0])
            self._copy(*args[:2])
            return args[0]
        if name.endswith("_") and op._schema.is_mutable:
            with self:
                return args[0].copy_(getattr(aten, name[:-1])(*args, **kwargs))
        if op not in REWRITES and (define := self._rule(op, name)):
            result = op(*args, **kwargs)
            self._fill(result, 0) if self.memory.is_empty(result) else define(result, *args, **kwargs)
            return result
        parts = self._rewritten(op, name, args, kwargs)
        # The operator's own results may be laid out differently, and later views rely on that.
        with self.memory.any_sizes():
            results = op(*args, **kwargs)
        for result, part in zip(tree_leaves(results), tree_leaves(parts), strict=True):
            if result is not None and part is not None:
                is_empty = self.memory.is_empty(result) or self.memory.is_empty(part)
                self._fill(result, 0) if is_empty else self._copy(result, part)
        return results

    def _rewritten(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        taken = name in DECOMPOSED or self._rewriting
        rewrite = REWRITES.get(op) or (decomposition_table.get(op) if taken else None)
        if not (rewrite or op in LAYERS):
            raise Unsupported(f"{op} is not lowered")
        self._rewriting.append(name)
        with self:
            if op in LAYERS:
                parts = LAYERS[op](self.memory, *args, **kwargs)
            else:
                assert rewrite
                parts = rewrite(
                    *(args if "batch_norm" in name and op in REWRITES else widened(args)), **kwargs
                )
        self._rewriting.pop()
        return parts

    def _rule(self, op: Any, name: str) -> Callable[..., Any] | None:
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
        if op in GATHERS:
            return lambda *args, **_: GATHERS[op](self.memory, *args)
        return {"cat": self._join, "iota": self._count, "empty": self._nothing}.get(name)  # type: ignore[return-value]

    def _copy(self, result: Tensor, source: Tensor) -> None:
        view = self.memory.view(source, result)
        self.memory.define(result, [view], view.at, cost=view.repeats, is_elementwise=True)

    def _fill(self, result: Tensor, number: Any) -> None:
        if isinstance(number, Tensor):
            return self._copy(result, number)
        value = self.memory.number(number)
        self.memory.define(result, [], lambda body, _: body.convert(value, kind_of(result.dtype)))

    def _nothing(self, *_: Any, **__: Any) -> None:
        raise Unsupported("a tensor is not initialised")

    def _count(self, result: Tensor, _: int, *, start: Any, step: Any, **__: Any) -> None:
        start, step = map(self.memory.number, (start, step))
        self.memory.define(result, [], lambda body, position: body.count(position[0]) * step + start, cost=1)

    def _elementwise(self, name: str, result: Tensor, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        memory, converted = self.memory, OPERANDS.get(name, 2)
        typed = [0 if isinstance(x, torch.SymInt) else x for x in args]
        kinds = [kind_of(torch.result_type(*typed) if name in COMPARISONS else result.dtype)] * len(args)
        kinds[0] = "bool" if name == "where" else kinds[0]
        operands = [memory.view(x, result) if isinstance(x, Tensor) else memory.number(x) for x in args]

        def operand(body: Body, x: Any, kind: str) -> Scalar:
            is_rounded = name in _ROUNDING or getattr(x, "kind", "") not in ("", "float32", "float64")
            return body.convert(body.convert(x, kind) if is_rounded else x, working(kind))

        def formula(body: Body, position: Position) -> Scalar:
            given = [x.at(body, position) if isinstance(x, View) else x for x in operands]
            scalars = [operand(body, x, kind) for x, kind in zip(given[:converted], kinds, strict=False)]
            return RULES[name](*scalars, *given[converted:], **kwargs)

        views = [x for x in operands if isinstance(x, View)]
        memory.define(result, views, formula, cost=cost(name, args), is_elementwise=True)

    def _join(self, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> None:
        views = [self.memory.view(each) for each in tensors if not self.memory.is_empty(each)]
        axis = dim % result.dim()
        ends = list(accumulate(view.shape[axis] for view in views))

        def formula(body: Body, position: Position) -> Scalar:
            view, end = next(
                each for each in zip(views, ends, strict=True) if position[axis].is_below(each[1])
            )
            return view.at(
                body, (*position[:axis], position[axis] + (view.shape[axis] - end), *position[axis + 1 :])
            )

        self.memory.define(result, views, formula)

    def _reduce(self, operator: str, result: Tensor, x: Tensor, dim: Any) -> None:
        if self.memory.is_empty(x):
            raise Unsupported("a reduction is empty")
        if operator == "max" and self._rewriting[-1:] in (["_softmax"], ["_log_softmax"]):
            operator = "shift"  # A NaN reaches the whole row through the sum anyway.
        view, axes = self.memory.view(x), axes_of(x, dim)
        count = product(view.shape[axis] for axis in axes)
        if isinstance(count, int) and count <= FEW_TERMS:
            formula = partial(written_out, operator, view, axes, kind_of(result.dtype))
            self.memory.define(result, [view], formula, cost=count)
        else:
            self.memory.reduce(result, operator, [view], axes)
