"""A call of one of PyTorch's operators, as words for the runner."""

import ctypes
import struct
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import torch
from torch import fx

from hotloop.accelerate.graphs import UPDATES, example, is_operator, is_plain, keeps_storage, mutates, results
from hotloop.accelerate.libraries import OPAQUE
from hotloop.accelerate.runner import Word, code_of
from hotloop.accelerate.symbols import expression, source, symbols_in
from hotloop.importers.fx.sizes import Unsupported
from hotloop.importers.fx.tracer import is_view

Words = list[int | str]
"""A string is a size, as Python's source."""
_ENUMERATIONS = {
    "ScalarTypeType": torch.dtype,
    "LayoutType": torch.layout,
    "MemoryFormatType": torch.memory_format,
}
_CPU = 2**32 - 1
"""Device type 0, with the index -1."""


@cache
def _text(value: str) -> Any:
    return ctypes.create_string_buffer(value.encode())


def text(value: str) -> int:
    return ctypes.addressof(_text(value))


def size(value: Any) -> int | str:
    """Of an integer, of PyTorch's symbolic one or of SymPy's."""
    if isinstance(value, int):
        return value
    expr = expression(value) if isinstance(value, torch.SymInt) else value
    return int(expr) if expr.is_Integer else source(expr)


def layout(tensor: torch.Tensor) -> Words:
    if (code := code_of(tensor.dtype)) is None:
        raise Unsupported(f"a tensor holds {tensor.dtype}")
    return [code, tensor.dim(), *map(size, tensor.shape), *map(size, tensor.stride())]


def is_callable(node: fx.Node, symbols: Collection[Any]) -> bool:
    """The interface has no form for a `Scalar`. A foreign operator could keep a tensor of the arena."""
    if not is_operator(node) or is_view(node.target) or keeps_storage(node):
        return False
    schema = node.target._schema  # type: ignore[union-attr]
    if schema.name.partition("::")[0] not in ("aten", "mkldnn") or "as_strided" in schema.name:
        return False
    values = [example(each) for each in (*results(node), *node.all_input_nodes) if OPAQUE not in each.meta]
    is_known = all(
        isinstance(x, torch.SymInt) or (is_plain(x) and code_of(x.dtype) is not None) for x in values
    )
    returns_tensors = {each.real_type.kind() for each in schema.returns} == {"TensorType"}
    if not (is_known and returns_tensors and symbols_in(values) <= set(symbols)):
        return False
    try:
        call(node, lambda _: [])
    except Unsupported:
        return False
    return node.target in UPDATES or not mutates(node)


def call(node: fx.Node, tensor: Callable[[fx.Node], Words]) -> Words:
    """They leave the results on the stack. `tensor` gives the words that put one there."""
    schema, words = node.target._schema, Words()  # type: ignore[union-attr]
    for n, each in enumerate(schema.arguments):
        value = node.args[n] if n < len(node.args) else node.kwargs.get(each.name, each.default_value)
        if each.N and isinstance(value, int):
            value = [value] * each.N
        words += _pushed(value, each.real_type, tensor)
    return [*words, Word.CALL, text(schema.name), text(schema.overload_name), len(schema.returns)]


def _pushed(value: Any, kind: Any, tensor: Callable[[fx.Node], Words]) -> Iterator[int | str]:
    name, given = kind.kind(), example(value)
    if name == "OptionalType":
        yield from (
            (Word.VALUE, 0)
            if value is None
            else (*_pushed(value, kind.getElementType(), tensor), Word.OPTIONAL)
        )
    elif name == "ListType" and isinstance(value, list | tuple):
        for each in value:
            yield from _pushed(each, kind.getElementType(), tensor)
        yield from (Word.LIST, len(value))
    elif name == "TensorType" and isinstance(value, fx.Node) and not isinstance(given, torch.SymInt):
        yield from tensor(value)
    elif name in ("IntType", "SymIntType", "BoolType") and isinstance(given, int | torch.SymInt):
        yield from (Word.VALUE, size(given))
    elif name == "FloatType" and isinstance(value, int | float):
        yield from (Word.VALUE, *struct.unpack("q", struct.pack("d", value)))
    elif name == "StringType" and isinstance(value, str):
        yield from (Word.STRING, text(value))
    elif name == "DeviceObjType" and value == torch.device("cpu"):
        yield from (Word.VALUE, _CPU)
    elif isinstance(value, _ENUMERATIONS.get(name, ())) and (code := code_of(value)) is not None:
        yield from (Word.VALUE, code)
    else:
        raise Unsupported(f"an argument is a {kind}")
