"""Finds a program's sizes from its arguments, and tells whether values fit their types."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hotloop.runtime.layout import Argument, is_result
from hotloop.runtime.sizes import root, symbols_in
from hotloop.support.errors import HotloopError


class Sizing:
    def __init__(self, origin: str, arguments: Sequence[Argument], symbols: Mapping[str, str]) -> None:
        self.origin, self.declared = origin, {each.name: each for each in arguments}
        self.arguments = [name for name in self.declared if not is_result(name)]
        self.symbols = {name: np.dtype(dtype) for name, dtype in symbols.items()}
        in_shapes = (symbols_in(size) for each in arguments for size in each.shape or ())
        self.stride_symbols = set(symbols).difference(*in_shapes)

    def is_scalar(self, name: str) -> bool:
        return self.declared[name].shape is None

    def solve(self, values: Mapping[str, Any], remedy: str = "Add --symbols {}") -> dict[str, int]:
        """A value for every symbol, from `values` where it is named there, else from the arrays' shapes."""
        known = {name: self.number(name, values[name]).item() for name in self.symbols if name in values}
        equations = [
            (size, actual)
            for name in self.arguments
            if name in values and not self.is_scalar(name)
            for size, actual in zip(
                self.declared[name].shape or (), self._shape(name, values[name]), strict=True
            )
        ]
        # Plain `N` goes first, so that a shape such as `N // 2` is only checked, never guessed from.
        equations.sort(key=lambda equation: not equation[0].isidentifier())
        while solved := next(filter(None, (root(*equation, known) for equation in equations)), None):
            known |= solved
        if missing := [name for name in self.symbols if name not in known]:
            example = " ".join(f"{name}=512" for name in missing)
            raise HotloopError(f"{self.origin}: no value for {', '.join(missing)}. {remedy.format(example)}.")
        return {name: known[name] for name in self.symbols}

    def _shape(self, name: str, value: Any) -> tuple[int, ...]:
        shape, wanted = self.numeric(name, value).shape, self.declared[name].shape or ()
        if not shape and all(size == "1" for size in wanted):
            return (1,) * len(wanted)
        if len(shape) != len(wanted):
            raise HotloopError(
                f"{self.origin}: `{name}` has shape {shape}, but the program takes {shown(wanted)}. "
                "Give an array of that shape."
            )
        return shape

    def wrong_shape(self, name: str, shape: tuple, wanted: tuple, symbols: Mapping[str, int]) -> HotloopError:
        declared = shown(self.declared[name].shape or ())
        takes = f"{declared}, which is {wanted}{at_sizes(symbols)}" if declared != shown(wanted) else wanted
        return HotloopError(
            f"{self.origin}: `{name}` has shape {shape}, but the program takes {takes}. "
            "Give an array of that shape."
        )

    def number(self, name: str, value: Any) -> np.ndarray:
        """A scalar argument or a symbol in its own type."""
        dtype = self.symbols[name] if name in self.symbols else np.dtype(self.declared[name].dtype)
        return self._convert(name, value, dtype, scalar=True).reshape(())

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


def at_sizes(symbols: Mapping[str, Any]) -> str:
    return " at " + ", ".join(f"{name}={value}" for name, value in symbols.items()) if symbols else ""


def shown(shape: Iterable[object]) -> str:
    parts = list(map(str, shape))
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
