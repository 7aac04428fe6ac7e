"""TVM Relax modules. TVM has no exporter to MLIR, so their operators are traced as NumPy's."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs, leaves
from hotloop.bench.frontends.numpy.tracer import trace
from hotloop.support.errors import HotloopError


def _softmax(x: Any, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _axes(listed: Any) -> tuple[int, ...] | None:
    return None if listed is None else tuple(map(int, listed))


def _plain(function: Any) -> Callable[..., Any]:
    return lambda _, *given: function(*given)


def _reduction(function: Any) -> Callable[..., Any]:
    return lambda settings, x: function(x, _axes(settings.axis), keepdims=bool(settings.keepdims))


def _extreme(function: Any, x: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
    """TVM keeps `a > b ? a : b`, starting from the lowest finite number, so a NaN hides all before it."""
    if x.dtype.kind != "f":
        return function(x, axes, keepdims=keepdims)
    reduced = range(x.ndim) if axes is None else [axis % x.ndim for axis in axes]
    shape = [size if axis in reduced else 1 for axis, size in enumerate(x.shape)]
    places = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    last = np.where(x != x, places, np.int32(-1)).max(axes, keepdims=True)
    sign, limit = -1 if function is np.max else 1, np.finfo(x.dtype).max
    counted = np.where((places > last) | (last == places.size - 1), x, sign * x.dtype.type(np.inf))
    start = np.where(last < 0, sign * limit, sign * x.dtype.type(np.inf))
    return function(np.where(counted == sign * np.inf, start, counted), axes, keepdims=keepdims)


_SAME_NAME = ("matmul", "add", "subtract", "multiply", "divide", "negative", "exp", "log", "sqrt", "tanh")
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(np, name)) for name in (*_SAME_NAME, "reshape")},
    "maximum": lambda _, x, y: np.where(x > y, x, y),
    "minimum": lambda _, x, y: np.where(x < y, x, y),
    "sum": _reduction(lambda x, axes, keepdims: x.sum(axes, keepdims=keepdims).astype(x.dtype)),
    "mean": _reduction(np.mean),
    "max": _reduction(partial(_extreme, np.max)),
    "min": _reduction(partial(_extreme, np.min)),
    "sigmoid": lambda _, x: 1 / (1 + np.exp(-x)),
    "permute_dims": lambda settings, x: np.transpose(x, _axes(settings.axes)),
    "astype": lambda settings, x: x.astype(str(settings.dtype)),
    "nn.relu": lambda _, x: np.where(x > 0, x, 0),
    "nn.softmax": lambda settings, x: _softmax(x, int(settings.axis)),
}


class Relax(Frontend):
    reference = "TVM's virtual machine"

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        return "tvm" in sys.modules and isinstance(model, sys.modules["tvm"].IRModule)

    def arrays(self) -> list[np.ndarray]:
        return [each if isinstance(each, np.ndarray) else each.numpy() for each in leaves(self.inputs)]

    @cached_property
    def _machine(self) -> Any:
        import tvm
        from tvm import relax

        return relax.VirtualMachine(tvm.compile(self.model, "llvm"), tvm.cpu())

    def expected(self) -> list[np.ndarray]:
        return self.evaluate(self.arrays())

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        import tvm

        def unpack(result: Any) -> Any:
            return result.numpy() if hasattr(result, "numpy") else [unpack(part) for part in result]

        return leaves(unpack(self._machine["main"](*map(tvm.runtime.tensor, arrays))))

    def export(self) -> str:
        function, results = trace(self._interpret, self.arrays())
        return function.text(results)

    def _interpret(self, *given: Any) -> Any:
        from tvm import ir, relax

        function = self.model["main"]
        known = dict(zip(function.params, given, strict=True))

        def value(node: Any) -> Any:
            match node:
                case relax.Var():
                    return known[node]
                case ir.GenericConst():
                    return node.value.numpy()
                case relax.ShapeExpr():
                    return _axes(node.values)
                case relax.Tuple():
                    return tuple(map(value, node.fields))
                case relax.TupleGetItem():
                    return value(node.tuple_value)[node.index]
            name = getattr(getattr(node, "op", None), "name", type(node).__name__)
            if not (rule := _OPERATORS.get(name.removeprefix("relax."))):
                raise HotloopError(f"unsupported op {name}. Use Relax's {', '.join(_OPERATORS)}.")
            return rule(node.attrs, *map(value, node.args))

        for block in function.body.blocks:
            for binding in block.bindings:
                known[binding.var] = value(binding.value)
        return value(function.body.body)
