"""Writing one function in StableHLO, an op at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def type(self) -> str:
        prefix = {"f": "f", "i": "i", "u": "ui", "b": "i"}.get(self.dtype.kind)
        if prefix is None:
            raise HotloopError(f"unsupported type {self.dtype}. Use booleans, integers or floats.")
        bits = 1 if self.dtype.kind == "b" else 8 * self.dtype.itemsize
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{prefix}{bits}>"


def integers(values: Iterable[int]) -> str:
    listed = ", ".join(map(str, values))
    return f"array<i64: {listed}>" if listed else "array<i64>"


class Function:
    def __init__(self, examples: Sequence[np.ndarray]) -> None:
        self.arguments = [Value(f"%arg{n}", each.shape, each.dtype) for n, each in enumerate(examples)]
        self.lines: list[str] = []
        self.guards: dict[Value, str] = {}
        """Booleans that are true where NumPy raises an error, with a message for each."""

    def _result(self, shape: Sequence[int], dtype: Any) -> Value:
        return Value(f"%{len(self.lines)}", tuple(shape), np.dtype(dtype))

    def op(
        self, name: str, given: Sequence[Value], shape: Sequence[int], dtype: Any, **attributes: str
    ) -> Value:
        result = self._result(shape, dtype)
        settings = ", ".join(f"{key} = {text}" for key, text in attributes.items())
        self.lines.append(
            f'{result.name} = "stablehlo.{name}"({", ".join(each.name for each in given)}) {{{settings}}} : '
            f"({', '.join(each.type for each in given)}) -> {result.type}"
        )
        return result

    def constant(self, array: np.ndarray) -> Value:
        if array.dtype.kind == "b":  # MLIR's versions differ in how they pack booleans.
            return self.convert(self.constant(array.astype(np.int8)), array.dtype)
        data = array.astype(array.dtype.newbyteorder("<")).tobytes().hex()
        kind = self._result(array.shape, array.dtype).type
        return self.op("constant", (), array.shape, array.dtype, value=f'dense<"0x{data}"> : {kind}')

    def convert(self, value: Value, dtype: Any) -> Value:
        return value if value.dtype == dtype else self.op("convert", [value], value.shape, dtype)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if value.shape == tuple(shape) else self.op("reshape", [value], shape, value.dtype)

    def broadcast(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        axes = integers(range(len(shape) - len(value.shape), len(shape)))
        return self.op("broadcast_in_dim", [value], shape, value.dtype, broadcast_dimensions=axes)

    def reduce(self, name: str, value: Value, start: Any, axes: Sequence[int]) -> Value:
        first = self.constant(np.array(start, value.dtype))
        result = self._result(
            [size for axis, size in enumerate(value.shape) if axis not in axes], value.dtype
        )
        self.lines.append(
            f"{result.name} = stablehlo.reduce({value.name} init: {first.name}) applies stablehlo.{name} "
            f"across dimensions = {list(axes)} : ({value.type}, {first.type}) -> {result.type}"
        )
        return result

    def text(self, results: Sequence[Value]) -> str:
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        types = ", ".join(each.type for each in results)
        end = f"return {', '.join(each.name for each in results)} : {types}"
        return "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *self.lines, end, "}"])
