"""An array that writes down what NumPy is asked to do with it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from hotloop.bench.frontends.base import leaves
from hotloop.bench.frontends.numpy import operations
from hotloop.bench.frontends.numpy.stablehlo import Function, Value
from hotloop.support.errors import HotloopError

_REMEDY = "docs/compile.md lists the subset of NumPy."
_METHODS = (
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "max",
    "min",
    "any",
    "all",
    "clip",
    "dot",
    "ravel",
    "squeeze",
)


def _refuse(what: str) -> NoReturn:
    raise HotloopError(f"unsupported op {what}. {_REMEDY}")


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, function: Function, value: Value, shared: bool = False) -> None:
        self.function, self.value = function, value
        self.shared = shared
        """Whether another array may see this one's memory, and so would see an update."""

    shape = property(lambda self: self.value.shape)
    dtype = property(lambda self: self.value.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(lambda self: self.transpose())

    def _apply(self, rule: Callable[..., Value], name: str, args: Any, kwargs: Any) -> "Traced":
        def plain(part: Any) -> Any:
            if isinstance(part, list | tuple):
                return type(part)(map(plain, part))
            return part.value if isinstance(part, Traced) else part

        try:
            value = rule(self.function, *plain(args), **{key: plain(part) for key, part in kwargs.items()})
        except (TypeError, OverflowError, NotImplementedError) as error:
            _refuse(f"{name} ({str(error).rpartition('() ')[2]})")
        if view := rule in operations.VIEWS:
            self.shared = True
        return Traced(self.function, value, view)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        name = f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        if method != "__call__" or ufunc not in operations.UFUNCS:
            _refuse(name)
        result = self._apply(operations.UFUNCS[ufunc], name, args, kwargs)
        if out is None:
            return result
        (target,) = out
        value = self.function.convert(result.value, target.dtype)
        if isinstance(target, Traced) and not target.shape:  # NumPy has a scalar here, which is immutable.
            return result
        if not isinstance(target, Traced) or target.shared:
            _refuse(f"{name} in place on an input, a constant or a view (write `x = x + y` for `x += y`)")
        target.value = self.function.broadcast(value, target.shape)
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Traced":
        name = f"{function.__module__}.{function.__name__}"
        return self._apply(operations.FUNCTIONS.get(function) or _refuse(name), name, args, kwargs)

    def __getitem__(self, index: Any) -> "Traced":
        return self._apply(operations.subscript, "indexing", (self, index), {})

    def __getattr__(self, name: str) -> Any:
        if name in (*_METHODS, "swapaxes"):
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        _refuse(f"ndarray.{name}")

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)

    def astype(self, dtype: Any) -> "Traced":
        return Traced(self.function, self.function.convert(self.value, np.dtype(dtype)))

    def copy(self) -> "Traced":
        return self.astype(self.dtype)

    def flatten(self) -> "Traced":
        return self.copy().ravel().copy()

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[position] for position in range(len(self)))

    def __setitem__(self, *_: Any) -> NoReturn:
        _refuse("assignment to elements (use numpy.where or numpy.concatenate)")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("that needs an array's values while tracing, such as `if`, float() or numpy.asarray")

    __bool__ = __float__ = __int__ = __index__ = __array__


def trace(run: Callable[..., Any], examples: Sequence[np.ndarray]) -> tuple[Function, list[Value]]:
    function = Function(examples)
    results = leaves(run(*(Traced(function, value, shared=True) for value in function.arguments)))
    return function, [
        each.value if isinstance(each, Traced) else function.constant(np.asarray(each))
        for each in results
        if each is not None
    ]
