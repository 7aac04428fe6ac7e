"""TVM Relax modules. TVM has no exporter to MLIR, so their operators are traced as NumPy's."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hotloop.errors import HotloopError
from hotloop.frontends.base import Frontend, Inputs, leaves
from hotloop.frontends.numpy.tracer import trace


def _softmax(x: Any, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _axes(listed: Any) -> tuple[int, ...] | None:
    return None if listed is None else tuple(map(int, listed))


def _plain(function: Any) -> Callable[..., Any]:
    return lambda _, *given: function(*given)


def _reduction(function: Any) -> Callable[..., Any]:
    return lambda settings, x: function(x, _axes(settings.axis), keepdims=bool(settings.keepdims))


_SAME_NAME = (
    "matmul",
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "negative",
    "exp",
    "log",
)
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(np, name)) for name in (*_SAME_NAME, "sqrt", "tanh", "reshape")},
    **{name: _reduction(getattr(np, name)) for name in ("sum", "mean", "max", "min")},
    "sigmoid": lambda _, x: 1 / (1 + np.exp(-x)),
    "permute_dims": lambda settings, x: np.transpose(x, _axes(settings.axes)),
    "astype": lambda settings, x: x.astype(str(settings.dtype)),
    "nn.relu": lambda _, x: np.maximum(x, 0),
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
        import tvm

        def unpack(result: Any) -> Any:
            return result.numpy() if hasattr(result, "numpy") else [unpack(part) for part in result]

        return leaves(unpack(self._machine["main"](*map(tvm.runtime.tensor, self.arrays()))))

    def export(self) -> str:
        return trace(self._interpret, self.arrays())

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
