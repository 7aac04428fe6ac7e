"""An operator's recorded arguments, and the tensors among them."""

import ast
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from hotloop.trace.et.graph import Arguments

DTYPES = {
    "float": ("float32", 4), "double": ("float64", 8), "half": ("float16", 2), "bfloat16": ("bfloat16", 2),
    "long int": ("int64", 8), "long": ("int64", 8), "int": ("int32", 4), "short int": ("int16", 2),
    "short": ("int16", 2), "signed char": ("int8", 1), "char": ("int8", 1), "unsigned char": ("uint8", 1),
    "byte": ("uint8", 1), "bool": ("bool", 1), "complex<float>": ("complex64", 8),
    "complex<double>": ("complex128", 16), "float8_e4m3fn": ("float8_e4m3fn", 1),
    "float8_e5m2": ("float8_e5m2", 1), "float8_e4m3fnuz": ("float8_e4m3fnuz", 1),
    "float8_e5m2fnuz": ("float8_e5m2fnuz", 1), "float8_e8m0fnu": ("float8_e8m0fnu", 1),
    "short unsigned int": ("uint16", 2), "uint16": ("uint16", 2), "unsigned int": ("uint32", 4),
    "uint32": ("uint32", 4), "long unsigned int": ("uint64", 8), "uint64": ("uint64", 8),
}  # fmt: skip
"""By the profiler's name for it: torch's name, and the bytes of an element."""
_TENSOR_TYPE = re.compile(r"Tensor\(((?:[^()]|\([^()]*\))*)\)")


class Shaped(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    """Empty for an absent tensor, or an unknown type."""
    itemsize: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape) if self.dtype else 0


def dtype_of(name: str) -> tuple[str, int]:
    return DTYPES.get(name.lower().removeprefix("c10::"), ("", 0))


def parse(text: str) -> list[Any]:
    """The list that a part of `Arguments` spells. Anything else is an empty one."""
    try:
        try:
            value = msgspec.json.decode(text if '"' in text or "\\" in text else text.replace("'", '"'))
        except msgspec.DecodeError:
            value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return []
    return value if isinstance(value, list) else []


def is_tensor(value: Any) -> bool:
    """A tensor is [its id, the storage's id, offset, elements, bytes per element, device]."""
    return (
        type(value) is list
        and len(value) == 6
        and type(value[5]) is str
        and type(value[1]) is type(value[2]) is type(value[3]) is type(value[4]) is int
    )


def tensors(value: Any) -> list[list[Any]]:
    """Those in a recorded value, at any depth."""
    found, waiting = [], [value]
    while waiting:
        if type(each := waiting.pop()) is list:
            if len(each) == 6 and is_tensor(each):
                found.append(each)
            else:
                waiting += each
    return found[::-1]


def storages(value: Any) -> set[int]:
    return {tensor[1] for tensor in tensors(value) if tensor[1]}


def element_types(type_name: Any) -> list[tuple[str, int]]:
    """Of each tensor in an argument of this type."""
    return [dtype_of(name) for name in _TENSOR_TYPE.findall(str(type_name))]


def shaped(arguments: Arguments) -> tuple[tuple[Shaped, ...], ...]:
    """The tensors of each argument. This needs no values, which a Kineto trace lacks."""
    return _shaped(arguments.shapes, arguments.types)


@lru_cache(maxsize=4096)
def _shaped(shapes: str, types: str) -> tuple[tuple[Shaped, ...], ...]:
    return tuple(
        tuple(Shaped(each, *kind) for each, kind in zip(_shapes(shape), element_types(name), strict=False))
        for shape, name in zip(parse(shapes), parse(types), strict=False)
    )


def _shapes(value: Any) -> Iterator[tuple[int, ...]]:
    waiting = [value]
    while waiting:
        if type(each := waiting.pop()) is list:
            if all(type(size) is int for size in each):
                yield tuple(each)
            else:
                waiting += reversed(each)


def describe_shapes(arguments: Arguments) -> str:
    """As in `32x64, 64x8`."""
    return _described(arguments.shapes, arguments.types)


@lru_cache(maxsize=4096)
def _described(shapes: str, types: str) -> str:
    found = [
        "x".join(map(str, each.shape)) or "scalar"
        for own in _shaped(shapes, types)
        for each in own
        if each.dtype
    ]
    return ", ".join(found if len(found) <= 6 else [*found[:5], f"and {len(found) - 5} more"])
