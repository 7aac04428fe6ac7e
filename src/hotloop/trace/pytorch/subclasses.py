"""Ops on tensor subclasses such as DTensor, whose recorded shapes are not those that the rank computes on."""

import re
from typing import TYPE_CHECKING

from hotloop.trace.et.values import tensors

if TYPE_CHECKING:
    from hotloop.trace.pytorch.timeline import Op

_SUBCLASS, _MODE = "PythonSubclass", "PythonDispatchMode"
_PRODUCT = re.compile(r"aten::((add|b|baddb)?mm|convolution(_backward)?|_scaled_dot_product_\w+)")


def wrappers_and_fakes(ops: "list[Op]") -> "set[Op]":
    """The ops of one thread that compute nothing: those around the subclass's own code, and those that it
    runs on fake tensors to learn the global shapes."""
    found = {outer for op in ops if _unwraps(op) for outer in op.ancestors()}
    if not found:
        return found
    # The last op with the wrapper's name is the real one, even if a user's dispatch mode sees it.
    real = {op.parent: op for op in ops if _in_subclass(op) and op.name == _wrapper_name(op)}
    fakes = set()
    for op in ops:
        if op.name == _MODE or any(tensor[5] == "meta" for tensor in tensors(op.values())):
            top = next((each for each in (op, *op.ancestors()) if _in_subclass(each)), None)
            if top and (op.name != _MODE or real.get(top.parent) is not top):
                fakes.add(top)
    for op in ops:
        if op.parent in fakes:
            fakes.add(op)
    return found | fakes


def _unwraps(op: "Op") -> bool:
    """Older releases have no marker, and show a product inside itself with other shapes."""
    if op.name == _SUBCLASS:
        return True
    outer = op.parent
    if not (outer and outer.name == op.name and _PRODUCT.fullmatch(op.name)):
        return False
    return _shapes(outer) != _shapes(op)


def _shapes(op: "Op") -> bytes:
    return bytes(op.host.inputs.shapes if op.host else op.event.args.shapes if op.event else b"")


def _in_subclass(op: "Op") -> bool:
    return op.parent is not None and op.parent.name == _SUBCLASS


def _wrapper_name(op: "Op") -> str:
    return op.parent.parent.name if op.parent and op.parent.parent else ""
