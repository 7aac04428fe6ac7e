"""Arguments in memory: the shapes and strides that the generated code assumes, at given sizes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotloop.runtime.sizes import evaluate, symbols_in
from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Argument:
    """One parameter of the generated function. Sizes are DaCe expressions, counted in elements."""

    name: str
    dtype: str
    shape: tuple[str, ...] | None = None
    """None for a scalar or a symbol, which is passed by value."""
    strides: tuple[str, ...] = ()
    total_size: str = "1"

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*map(symbols_in, (*(self.shape or ()), *self.strides, self.total_size)))


@dataclass(frozen=True)
class Layout:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    elements: int
    """Of the whole buffer, with any gaps between rows."""

    @property
    def nbytes(self) -> int:
        return self.elements * np.dtype(self.dtype).itemsize

    def fits(self, other: "Layout") -> bool:
        """Whether both put every element in the same place. The stride of a single row does not matter."""
        steps = zip(self.shape, self.strides, other.strides, strict=False)
        same = all(size == 1 or ours == theirs for size, ours, theirs in steps)
        return same and (self.dtype, self.shape) == (other.dtype, other.shape)

    def view(self, buffer: np.ndarray) -> np.ndarray:
        size = np.dtype(self.dtype).itemsize
        return np.ndarray(self.shape, self.dtype, buffer, strides=[step * size for step in self.strides])

    def allocate(self, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
        """Aligned as DaCe assumes."""
        buffer = make(self.nbytes + 64, np.uint8)
        return self.view(buffer[-buffer.ctypes.data % 64 :])


def is_result(name: str) -> bool:
    return name.startswith("__return")


def result_names(names: Iterable[str]) -> list[str]:
    """In the order in which they are returned."""
    return sorted(filter(is_result, names), key=lambda name: (len(name), name))


def scalars_of(inputs: Mapping[str, Any], symbols: Mapping[str, int]) -> dict[str, Any]:
    """Everything that could be passed by value."""
    return {name: value for name, value in inputs.items() if np.ndim(value) == 0} | dict(symbols)


def layouts_of(arguments: Sequence[Argument], scalars: Mapping[str, Any]) -> dict[str, Layout]:
    """The layout of every array argument. Raises HotloopError for a symbol or scalar without a value."""
    sizes = {name: int(value) for name, value in scalars.items() if np.asarray(value).dtype.kind in "iu"}
    layouts = {}
    for item in arguments:
        if item.shape is None:
            if item.name not in scalars:
                raise HotloopError(f"{item.name} has no value. Give one with --symbols or --inputs.")
            continue
        shape = tuple(evaluate(size, sizes) for size in item.shape)
        strides = tuple(evaluate(step, sizes) for step in item.strides)
        if min(shape + strides, default=0) < 0:
            raise HotloopError(f"{item.name} has shape {shape} and strides {strides}. Use larger sizes.")
        span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        layouts[item.name] = Layout(
            item.dtype, shape, strides, max(span, evaluate(item.total_size, sizes), 1)
        )
    return layouts


def fill(name: str, view: np.ndarray, inputs: Mapping[str, Any]) -> None:
    """Copies an input into place, whatever its own strides are."""
    if name not in inputs:
        raise HotloopError(f"The inputs have no array {name}. Add it to them.")
    value = np.asarray(inputs[name])
    if value.shape != view.shape and not value.size == view.size == 1:
        raise HotloopError(
            f"The input {name} has shape {value.shape}, and the program takes {view.shape}. "
            "Correct the array or the symbols."
        )
    if not np.can_cast(value.dtype, view.dtype, "same_kind") and not {value.dtype.kind, view.dtype.kind} <= {
        *"iu"
    }:
        raise HotloopError(
            f"The input {name} is {value.dtype}, and the program takes {view.dtype}. Convert it."
        )
    view[...] = value.reshape(view.shape)
