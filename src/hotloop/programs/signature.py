"""What an SDFG takes: its arguments and symbols, and whether given values fit them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dace
import numpy as np
import psutil
import sympy

from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Layout:
    """An argument at known sizes. The shape of a scalar is `()`."""

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""

    @property
    def nbytes(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize

    def hold(self, values: Any) -> Any:
        """A copy of `values` laid out as compiled code expects it."""
        if not self.shape:
            return self.dtype.type(values)
        memory = np.zeros(self.nbytes // self.dtype.itemsize, self.dtype)
        strides = tuple(stride * self.dtype.itemsize for stride in self.strides)
        array = np.ndarray(self.shape, self.dtype, memory, strides=strides)
        # DaCe refuses views as arguments, so the two dense orders own their memory.
        if array.flags.c_contiguous or array.flags.f_contiguous:
            array = np.empty_like(array)
        array[...] = values
        return array


class Signature:
    def __init__(self, sdfg: dace.SDFG, origin: str) -> None:
        self.origin = origin
        if callbacks := [name for name, kind in sdfg.symbols.items() if isinstance(kind, dace.callback)]:
            raise HotloopError(
                f"{origin}: the program calls back into Python ({', '.join(callbacks)}), which "
                "cannot be tuned. Remove those calls, or make the functions @dace.program too."
            )
        self.data = {name: data for name, data in sorted(sdfg.arrays.items()) if not data.transient}
        for name, data in self.data.items():
            plain = (
                isinstance(data, dace.data.Array | dace.data.Scalar) and type(data.dtype) is dace.typeclass
            )
            if not plain or data.dtype.as_numpy_dtype().kind not in "biufc":
                raise HotloopError(f"{origin}: `{name}` is a {data}. Pass numeric arrays and scalars only.")
        self.arguments = [name for name in self.data if not name.startswith("__return")]
        self._constants = {name: value for name, value in sdfg.constants.items() if np.isscalar(value)}
        free = set(sdfg.free_symbols).union(*(map(str, data.free_symbols) for data in self.data.values()))
        self.symbols = {
            name: sdfg.symbols.get(name, dace.int64).as_numpy_dtype()
            for name in sorted(free - set(self._constants) - set(self.data))
        }
        self.settable = [*self.symbols, *filter(self.is_scalar, self.arguments)]
        in_shapes = {
            str(s)
            for data in self.data.values()
            for size in data.shape
            for s in sympy.sympify(size).free_symbols
        }
        self.stride_symbols = set(self.symbols) - in_shapes

    def keep_symbols(self, used: set[str]) -> None:
        """Forgets those that neither the code nor a shape uses."""
        used = used.union(*(map(str, data.free_symbols) for data in self.data.values()))
        self.symbols = {name: dtype for name, dtype in self.symbols.items() if name in used}

    def is_scalar(self, name: str) -> bool:
        return isinstance(self.data[name], dace.data.Scalar)

    def solve(self, values: Mapping[str, Any], remedy: str = "Add --symbols {}") -> dict[str, int]:
        """A value for every symbol, from `values` where it is named there, else from the arrays' shapes."""
        known = {
            name: self._convert(name, values[name], dtype, scalar=True).item()
            for name, dtype in self.symbols.items()
            if name in values
        }
        equations = [
            (size, actual)
            for name in self.arguments
            if name in values and not self.is_scalar(name)
            for size, actual in zip(self.data[name].shape, self._shape(name, values[name]), strict=True)
        ]
        # Plain `N` goes first, so that a shape such as `N // 2` is only checked, never guessed from.
        equations.sort(key=lambda equation: not isinstance(equation[0], sympy.Symbol))
        while solved := next(filter(None, (self._root(*equation, known) for equation in equations)), None):
            known |= solved
        if missing := [name for name in self.symbols if name not in known]:
            example = " ".join(f"{name}=512" for name in missing)
            raise HotloopError(f"{self.origin}: no value for {', '.join(missing)}. {remedy.format(example)}.")
        return {name: known[name] for name in self.symbols}

    def _shape(self, name: str, value: Any) -> tuple[int, ...]:
        shape, wanted = self.numeric(name, value).shape, self.data[name].shape
        if not shape and all(size == 1 for size in wanted):
            return (1,) * len(wanted)
        if len(shape) != len(wanted):
            raise HotloopError(
                f"{self.origin}: `{name}` has shape {shape}, but the program takes {wanted}. "
                "Give an array of that shape."
            )
        return shape

    def _substitute(self, size: Any, known: Mapping[str, Any]) -> sympy.Expr:
        size, known = sympy.sympify(size), self._constants | dict(known)
        size = size.replace(dace.symbolic.ipow, sympy.Pow)
        return size.subs({symbol: known[str(symbol)] for symbol in size.free_symbols if str(symbol) in known})

    def _root(self, size: Any, actual: int, known: Mapping[str, int]) -> dict[str, int] | None:
        size = self._substitute(size, known)
        if len(size.free_symbols) != 1 or not size.is_polynomial():
            return None
        (symbol,) = size.free_symbols
        roots = [root for root in sympy.Poly(size - actual, symbol).ground_roots() if root.is_integer]
        roots = [root for root in roots if root >= 0] or roots
        return {str(symbol): int(roots[0])} if len(roots) == 1 else None

    def layouts(self, symbols: Mapping[str, Any]) -> dict[str, Layout]:
        """The layout of every argument. Results count towards the memory limit too."""
        found = {}
        for name, data in self.data.items():
            shape, strides = ((), ()) if self.is_scalar(name) else (data.shape, data.strides)
            sizes = [self._substitute(size, symbols) for size in (*shape, *strides)]
            if not all(size.is_Integer for size in sizes) or any(size < 1 for size in sizes[: len(shape)]):
                raise HotloopError(
                    f"{self.origin}: `{name}` of shape {data.shape} would be {tuple(sizes[: len(shape)])}"
                    f"{_at(symbols)}. Choose sizes that give every array at least one element."
                )
            numbers = tuple(map(int, sizes))
            found[name] = Layout(data.dtype.as_numpy_dtype(), numbers[: len(shape)], numbers[len(shape) :])
        check_memory(sum(layout.nbytes for layout in found.values()), f"{self.origin}{_at(symbols)}")
        return {name: found[name] for name in self.arguments}

    def fit(self, name: str, value: Any, layout: Layout, symbols: Mapping[str, int]) -> np.ndarray:
        """`value` in the argument's dtype and shape."""
        if layout.shape and (shape := self._shape(name, value)) != layout.shape:
            raise self.wrong_shape(name, shape, layout.shape, symbols)
        return self._convert(name, value, layout.dtype, scalar=not layout.shape).reshape(layout.shape)

    def wrong_shape(self, name: str, shape: tuple, wanted: tuple, symbols: Mapping[str, int]) -> HotloopError:
        declared = self.data[name].shape
        takes = f"{declared}, which is {wanted}{_at(symbols)}" if declared != wanted else wanted
        return HotloopError(
            f"{self.origin}: `{name}` has shape {shape}, but the program takes {takes}. "
            "Give an array of that shape."
        )

    def number(self, name: str, value: Any) -> np.ndarray:
        """A scalar argument or a symbol in its own type."""
        dtype = self.symbols[name] if name in self.symbols else self.data[name].dtype.as_numpy_dtype()
        return self._convert(name, value, dtype, scalar=True).reshape(())

    def size(self, expression: str, symbols: Mapping[str, int]) -> int:
        return int(self._substitute(dace.symbolic.pystr_to_symbolic(expression), symbols))

    def numeric(self, name: str, value: Any) -> np.ndarray:
        try:
            array = np.asarray(value)
        except ValueError:  # Rows of unequal length.
            array = np.asarray(None)
        if array.dtype.kind not in "biufc":
            raise HotloopError(f"{self.origin}: `{name}` is not numeric, or too large. Give it as numbers.")
        return array

    def _convert(self, name: str, value: Any, dtype: np.dtype, scalar: bool) -> np.ndarray:
        array = self.numeric(name, value)
        if scalar and array.size != 1:
            raise HotloopError(f"{self.origin}: `{name}` has shape {array.shape}. Give a single number.")
        if array.dtype == dtype:
            return array
        with np.errstate(all="ignore"):
            converted = (array if dtype.kind == "c" else array.real).astype(dtype)
        # Python has no float32 literal, so a scalar such as 0.1 may be rounded.
        rounded = scalar and dtype.kind in "fc" and np.allclose(converted, array, rtol=1e-3, atol=0)
        if not rounded and not np.array_equal(converted, array, equal_nan=True):
            what, remedy = (
                (f"= {array.item()}", "Give another value")
                if scalar
                else (
                    f"is {array.dtype.name} and",
                    f"Convert it with `.astype(np.{dtype.name})`",
                )
            )
            raise HotloopError(f"{self.origin}: `{name}` {what} does not fit in {dtype.name}. {remedy}.")
        return converted


def _at(symbols: Mapping[str, Any]) -> str:
    return " at " + ", ".join(f"{name}={value}" for name, value in symbols.items()) if symbols else ""


def check_memory(size: int, origin: str) -> None:
    """Verification holds the inputs, the reference's outputs and a candidate's at once."""
    limit = psutil.virtual_memory().total // 4
    if size > limit:
        raise HotloopError(
            f"{origin}: the arrays take {math.ceil(size / 2**20):,} MiB, above the limit of a quarter of "
            f"this machine's memory ({limit // 2**20:,} MiB). Use smaller sizes."
        )
