"""What a node says about its op: the attributes, and the arguments as text."""

from functools import lru_cache
from typing import Any

import msgspec

from hotloop.trace.et.graph import NO_ARGUMENTS, STEP, Arguments
from hotloop.trace.et.values import dtype_of
from hotloop.trace.pytorch.host import Fields
from hotloop.trace.pytorch.timeline import Op

_NONE = Arguments("[]", "[]", "[]")


@lru_cache(maxsize=16384)
def _text(raw: bytes) -> str:
    """MLCommons' converter spells these lists as Python does, and its users' scripts expect that."""
    return repr(msgspec.json.decode(raw))


def arguments(fields: Fields, values: list[Any]) -> Arguments:
    return (
        Arguments(repr(values), _text(bytes(fields.shapes)), _text(bytes(fields.types))) if values else _NONE
    )


def kineto_inputs(op: Op) -> Arguments:
    """The shapes that the profiler records by itself, with types in the host trace's spelling."""
    if not (op.event and op.event.args.shapes and op.event.args.types):
        return NO_ARGUMENTS
    return _shapes_and_types(bytes(op.event.args.shapes), bytes(op.event.args.types))


@lru_cache(maxsize=16384)
def _shapes_and_types(shapes: bytes, types: bytes) -> Arguments:
    names = value if isinstance(value := msgspec.json.decode(types), list) else []
    return Arguments(
        "", _text(shapes), repr([f"Tensor({name})" if dtype_of(str(name))[0] else name for name in names])
    )


def attributes(op: Op, timed: bool) -> dict[str, Any]:
    role = "scope" if op.operator is None else "operator" if op.operator is op else "inner"
    attrs: dict[str, Any] = {"role": role, "stream": 0}
    if timed:
        attrs["span_micros"] = round(op.end - op.start)
    if role == "scope" and op.name.startswith(STEP) and (number := op.name[len(STEP) :][:18]).isdecimal():
        attrs["step"] = int(number)
    if host := op.host:
        own = host.attributes
        attrs.update(
            rf_id=own.rf_id,
            fw_parent=own.fw_parent,
            seq_id=own.seq_id,
            scope=own.scope,
            fw_tid=own.fw_tid,
            op_schema=own.op_schema,
        )
        if role == "operator" and host.inputs.strides and host.outputs.strides:
            attrs["input_strides"] = _text(bytes(host.inputs.strides))
            attrs["output_strides"] = _text(bytes(host.outputs.strides))
    elif op.event and 0 <= op.event.args.sequence < 2**63:
        attrs["seq_id"] = op.event.args.sequence
    return attrs
