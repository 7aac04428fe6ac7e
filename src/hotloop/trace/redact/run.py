"""A rank's linked traces without the values of its data."""

import math
import re
from contextlib import suppress
from typing import Any

import msgspec

from hotloop.support.errors import HotloopError
from hotloop.trace.et.values import is_tensor, tensors
from hotloop.trace.pytorch.host import Fields, HostOp
from hotloop.trace.pytorch.link import Linked
from hotloop.trace.redact import standins
from hotloop.trace.redact.labels import masked
from hotloop.trace.redact.views import Views

_TRANSFERS = ("c10d::", "_c10d_functional::", "record_param_comms")
"""Their numbers and strings are peers, tags, sizes and groups."""
_PLACED = ("aten::select", "aten::slice", "aten::narrow")
_FITTED = re.compile(r"aten::(select|slice|narrow|a?range|\w*(upsample|ctc_loss))")
_ENUMERATIONS = 64
"""No axis or enumeration of PyTorch's is larger."""
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


def redact(linked: Linked) -> None:
    """In place. Doing it twice changes nothing more."""
    if linked.host is None:
        return
    events = linked.kineto.ops if linked.kineto else []
    views, inner, read = Views(), set[int](), list[float]()
    try:
        for op in (op for op in linked.host.ops if not op.is_marker):
            read += _redact_op(op, views, op.parent not in inner)
            if op.name.startswith("aten::"):
                inner.add(op.id)
    except (RecursionError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HotloopError(
            f"{linked.origin}: an op's arguments cannot be read ({error}). Record it again."
        ) from None
    labels = [op for op in linked.host.ops if not op.attributes.op_schema]
    if names := masked((op.name for op in labels), read):
        for op in labels:
            op.name = names.get(op.name, op.name)
        for event in events:
            event.name = names.get(event.name, event.name)


def _list(raw: msgspec.Raw) -> list[Any]:
    return value if raw and isinstance(value := _decode(raw), list) else []


def _redact_op(op: HostOp, views: Views, outermost: bool) -> list[float]:
    """Returns the numbers that it gave to the program."""
    inputs, outputs = _list(op.inputs.values), _list(op.outputs.values)
    parameters = standins.parameters(op.attributes.op_schema) if op.name.startswith("aten::") else ()
    shift, placed = None, dict[str, Any]()
    if op.name.startswith(_TRANSFERS):
        given = inputs
    elif len(parameters) != len(inputs):
        rule = standins.blank_numbers if op.name.startswith("aten::") else standins.blank
        given = [standins.mapped(each, rule) for each in inputs]
    else:
        given = [
            standins.mapped(value, rule)
            if rule
            else _bounded(value, op, inputs, outputs)
            if is_size
            else value
            for value, (_, rule, is_size) in zip(inputs, parameters, strict=True)
        ]
        if _FITTED.match(op.name):
            named = {each.name: value for each, value in zip(parameters, inputs, strict=True)}
            # If these fail the op did too, and the plain stand-ins do.
            with suppress(LookupError, TypeError, ValueError, ZeroDivisionError, OverflowError):
                placed, shift = _fitted(op, named, views, outermost)
    returned = [standins.mapped(each, standins.blank) for each in outputs]
    moved = views.move(op.name, given, returned, shift, outermost)
    has_place = placed or "storage_offset" in op.attributes.op_schema
    for n, parameter in enumerate(parameters if has_place and len(parameters) == len(given) else ()):
        if parameter.name in placed:
            given[n] = placed[parameter.name]
        elif parameter.name == "storage_offset" and type(given[n]) is int:
            given[n] = next((tensor[2] for tensor in tensors(returned)), 0)
    _store(op.inputs, given, moved or given != inputs)
    _store(op.outputs, returned, moved or returned != outputs)
    return [each for each in outputs if type(each) in (int, float)]


def _store(fields: Fields, values: list[Any], changed: bool) -> None:
    if changed:
        fields.values = msgspec.Raw(_encode(values))


def _bounded(value: Any, op: HostOp, inputs: list[Any], outputs: list[Any]) -> Any:
    """A size beyond all of the op's tensors, as in `split(n)`, is not one that their shapes give away."""
    largest = 0
    for each in value if type(value) is list else (value,):
        if type(each) is int and abs(each) > largest:
            largest = abs(each)
    if largest <= _ENUMERATIONS:
        return value
    limit = max([_ENUMERATIONS, *(tensor[3] for tensor in tensors([outputs, inputs]))])
    if largest <= limit:
        return value
    found: list[Any] = []
    for raw in (op.inputs.shapes, op.outputs.shapes, op.outputs.strides):
        standins.mapped(_list(raw), found.append)
    limit = max([limit, *(each for each in found if type(each) is int)])
    return standins.mapped(value, lambda each: max(min(each, limit), -limit) if type(each) is int else each)


def _fitted(
    op: HostOp, given: dict[str, Any], views: Views, outermost: bool
) -> tuple[dict[str, Any], tuple[int, int] | None]:
    """The stand-ins that have to fit the recorded shapes, and for a view its real place and its new one."""
    if op.name.startswith(_PLACED):
        storage = next((tensor[1] for tensor in tensors(list(given.values()))), 0)
        placed, real = views.place(given, _list(op.inputs.shapes)[0], storage, outermost)
        return placed, (real, next(iter(placed.values())))
    if op.name in ("aten::arange", "aten::range"):
        count = math.prod(_list(op.outputs.shapes)[0]) - (op.name == "aten::range")
        ends = {"start": 0, "end": count, "step": 1}
        return {name: type(given[name])(each) for name, each in ends.items() if name in given}, None
    if type(given.get("scale_factors")) is list:
        old, new = (_list(fields.shapes)[0][2:] for fields in (op.inputs, op.outputs))
        # Half an element keeps rounding down from losing one.
        return {"scale_factors": [(b + 0.5 * bool(b % a)) / a for a, b in zip(old, new, strict=True)]}, None
    if "ctc_loss" in op.name and not is_tensor(given["target_lengths"]):
        shapes = dict(zip(given, _list(op.inputs.shapes), strict=True))
        count, total = len(given["target_lengths"]), math.prod(shapes["targets"])
        return {
            "input_lengths": [shapes["log_probs"][0]] * count,
            "target_lengths": [(total + n) // count for n in range(count)],
        }, None
    return {}, None
