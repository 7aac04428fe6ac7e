"""What an SDFG takes: its arguments and symbols, and whether given values fit them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dace
import numpy as np

from hotloop.programs.npzfile import check_memory
from hotloop.runtime.layout import Argument
from hotloop.runtime.sizes import exact_value
from hotloop.runtime.sizing import Sizing, at_sizes, shown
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


class Signature(Sizing):
    def __init__(self, sdfg: dace.SDFG, origin: str) -> None:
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
        constants = {name for name, value in sdfg.constants.items() if np.isscalar(value)}
        free = set(sdfg.free_symbols).union(*(map(str, data.free_symbols) for data in self.data.values()))
        symbols = {
            name: sdfg.symbols.get(name, dace.int64).as_numpy_dtype().name
            for name in sorted(free - constants - set(self.data))
        }
        super().__init__(origin, [argument_of(sdfg, *item) for item in self.data.items()], symbols)
        self.settable = [*self.symbols, *filter(self.is_scalar, self.arguments)]

    def layouts(self, symbols: Mapping[str, Any]) -> dict[str, Layout]:
        """The layout of every argument. Results count towards the memory limit too."""
        found = {}
        for name, data in self.declared.items():
            shape = tuple(exact_value(size, symbols) for size in data.shape or ())
            strides = tuple(exact_value(step, symbols) for step in data.strides)
            if any(size % 1 for size in (*shape, *strides)) or min(shape, default=1) < 1:
                raise HotloopError(
                    f"{self.origin}: `{name}` of shape {shown(data.shape or ())} would be {shown(shape)}"
                    f"{at_sizes(symbols)}. Choose sizes that give every array at least one element."
                )
            found[name] = Layout(np.dtype(data.dtype), tuple(map(int, shape)), tuple(map(int, strides)))
        check_memory(sum(layout.nbytes for layout in found.values()), f"{self.origin}{at_sizes(symbols)}")
        return {name: found[name] for name in self.arguments}

    def fit(self, name: str, value: Any, layout: Layout, symbols: Mapping[str, int]) -> np.ndarray:
        """`value` in the argument's dtype and shape."""
        if layout.shape and (shape := self._shape(name, value)) != layout.shape:
            raise self.wrong_shape(name, shape, layout.shape, symbols)
        return self._convert(name, value, layout.dtype, scalar=not layout.shape).reshape(layout.shape)


def argument_of(sdfg: dace.SDFG, name: str, descriptor: Any) -> Argument:
    dtype = descriptor.dtype.as_numpy_dtype().name
    if isinstance(descriptor, dace.data.Scalar):
        return Argument(name, dtype)

    def text(size: Any) -> str:
        known = [symbol for symbol in getattr(size, "free_symbols", ()) if symbol.name in sdfg.constants]
        return _text(size.subs({symbol: sdfg.constants[symbol.name] for symbol in known}) if known else size)

    shape, strides = tuple(map(text, descriptor.shape)), tuple(map(text, descriptor.strides))
    return Argument(name, dtype, shape, strides, text(descriptor.total_size))


_text = functools.lru_cache(maxsize=4096, typed=True)(str)
"""SymPy prints slowly, and candidates of one program repeat the same sizes."""
