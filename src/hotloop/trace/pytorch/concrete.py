"""An op's arguments as far as the Kineto trace has them, in the host trace's layout."""

import math
from typing import Any

import msgspec

from hotloop.trace.et.values import dtype_of, parse
from hotloop.trace.pytorch.kineto import Event


def concrete_inputs(event: Event) -> list[Any]:
    """Tensors have no id and no storage. What was not recorded, such as a list of tensors, is None."""
    shapes, types, texts = map(_list, (event.args.shapes, event.args.types, event.args.concrete))
    texts += [""] * (len(types) - len(texts))
    return [_value(*each) for each in zip(shapes, types, texts, strict=False)]


def _list(raw: msgspec.Raw) -> list[Any]:
    return value if raw and isinstance(value := msgspec.json.decode(raw), list) else []


def _value(shape: Any, type_name: Any, text: Any) -> Any:
    itemsize = dtype_of(str(type_name))[1]
    if itemsize and type(shape) is list and all(type(size) is int for size in shape):
        return [0, 0, 0, math.prod(shape), itemsize, ""]
    return next(iter(parse(f"[{text}]")), None)
