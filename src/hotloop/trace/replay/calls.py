"""A recorded operator as a call that can be made again."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from hotloop.trace.et.graph import Arguments, Node
from hotloop.trace.et.values import element_types, is_tensor, parse

_NAME = re.compile(r"aten::(\w+)(?:\.(\w+))?\(")
_FILES = re.compile(r"file|path|^save$|^load$|print")


class Skipped(Exception):
    """Why an operator is not replayed."""


class Ref(NamedTuple):
    """A recorded tensor. Autograd gives a saved one another id, so it is known by its place in memory."""

    storage: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: str


@dataclass
class Call:
    op: Any
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[Any]
    """Like the arguments, with a Ref for each tensor."""
    differentiated: bool
    """Some operators then do more, as pooling keeps its indices."""


def allowed_operator(schema: str) -> Any:
    """Only ATen's in the dispatcher: TorchScript's own and other libraries' may do anything."""
    if not (found := _NAME.match(schema)):
        raise Skipped("it is no aten operator" if schema else "it has no schema")
    name, overload = found[1], found[2] or ""
    if not torch._C._dispatch_has_kernel(f"aten::{name}{'.' * bool(overload)}{overload}"):
        raise Skipped("this PyTorch has no such operator")
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    if any(_FILES.search(each) for each in (name, *(argument.name for argument in op._schema.arguments))):
        raise Skipped("it could touch a file")
    return op


def rebuild(node: Node) -> Call:
    schema = str(node.attrs.get("op_schema", ""))
    op = allowed_operator(schema)
    try:
        recorded = torch._C.parse_schema(schema).arguments
        values = _values(node.inputs, node.attrs.get("input_strides"))
        given = dict(zip((each.name for each in recorded), values, strict=True))
        results = _values(node.outputs, node.attrs.get("output_strides"))
    except (RuntimeError, ValueError, TypeError, IndexError, StopIteration, RecursionError):
        raise Skipped("its recorded arguments do not fit its schema") from None
    given |= {"pin_memory": False}
    # The schema may have gained or lost arguments since, so they go by name.
    known = [each for each in op._schema.arguments if each.name in given]
    count = next(
        (n for n, each in enumerate(op._schema.arguments) if each.kwarg_only or each not in known), len(known)
    )
    args, kwargs = (
        [given[each.name] for each in known[:count]],
        {e.name: given[e.name] for e in known[count:]},
    )
    first, sequence = args[0] if args else None, node.attrs.get("seq_id", -1)
    floating = isinstance(first, Ref) and "float" in first.dtype
    pure = not any(each.alias_info for each in op._schema.arguments)
    return Call(op, args, kwargs, results, floating and pure and isinstance(sequence, int) and sequence >= 0)


def _values(arguments: Arguments, strides: Any) -> list[Any]:
    values, shapes, types = map(parse, arguments)
    steps = parse(strides) if isinstance(strides, str) else [None] * len(values)
    return [
        _value(value, shape, step, str(kind), iter(element_types(kind)))
        for value, shape, step, kind in zip(values, shapes, steps, types, strict=True)
    ]


def _value(value: Any, shape: Any, strides: Any, kind: str, dtypes: Iterator[tuple[str, int]]) -> Any:
    if is_tensor(value) and "Tensor" in kind:
        if dtype := next(dtypes)[0]:
            steps = tuple(map(int, strides)) if strides and len(strides) == len(shape) else None
            return Ref(value[1], value[2], tuple(map(int, shape)), steps, dtype)
        if value[3]:
            raise Skipped("it has a tensor of an unknown type")
        return None
    if isinstance(value, list):
        steps_of: list[Any] = strides if strides and len(strides) == len(value) else [None] * len(value)
        shapes: list[Any] = shape if len(shape) == len(value) else [[]] * len(value)
        return [_value(*part, kind, dtypes) for part in zip(value, shapes, steps_of, strict=True)]
    if kind == "Device":
        return torch.device("cpu")
    if value in ("<None>", "<Generator>"):
        return None
    if isinstance(value, str) and "Double" in kind:
        return float(value)
    return float(value) if kind == "Double" else value


def refs(value: Any) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from refs(each)


def made_up(ref: Ref, positive: bool) -> torch.Tensor:
    """Integers are zero, which is an index into anything. Floats are small, so that nothing overflows."""
    dtype, elements = getattr(torch, ref.dtype), math.prod(ref.shape)
    if ref.strides and elements:
        elements = 1 + sum((size - 1) * step for size, step in zip(ref.shape, ref.strides, strict=True))
    if dtype.is_floating_point or dtype.is_complex:
        flat = (
            (torch.rand if positive else torch.randn)(elements) * 0.05 if ref.shape else torch.full((1,), 0.5)
        ).to(dtype)
    else:
        flat = (
            torch.rand(elements) < 0.5
            if dtype == torch.bool
            else torch.full((elements,), int(not ref.shape), dtype=dtype)
        )
    return flat.as_strided(ref.shape, ref.strides) if ref.strides else flat.view(ref.shape)
