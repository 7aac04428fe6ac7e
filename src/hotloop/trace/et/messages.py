"""The protobuf classes of et.proto, and attributes as Python values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

# From the compiled descriptor, which suits every release of protobuf. It has a pool of its own, so
# that MLCommons' classes of the same names can be loaded beside these.
_FILES = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("et.desc").read_bytes())
_CLASSES = message_factory.GetMessages(list(_FILES.file))
NodeMessage: Any = _CLASSES["ChakraProtoMsg.Node"]
MetadataMessage: Any = _CLASSES["ChakraProtoMsg.GlobalMetadata"]

FIELDS = {
    "is_cpu_op": "bool_val",
    **dict.fromkeys(("comm_type", "comm_size", "num_ops"), "int64_val"),
    **dict.fromkeys(("comm_priority", "comm_src", "comm_dst", "comm_tag"), "int32_val"),
    **dict.fromkeys(("tensor_size", "pid", "start_ts", "finish_ts"), "uint64_val"),
    "pg_name": "string_val",
    "involved_dim": "bool_list",
}
"""Chakra's own feeder reads each of these from one field only, and gets 0 from any other."""
_SCALARS = {bool: "bool", int: "int64", float: "double", str: "string", bytes: "bytes"}


def attribute(name: str, value: Any) -> dict[str, Any]:
    """The fields of an AttributeProto."""
    if isinstance(value, list):
        return {"name": name, f"{_scalar(value[0]) if value else 'string'}_list": {"values": value}}
    return {"name": name, FIELDS.get(name) or f"{_scalar(value)}_val": value}


def _scalar(value: Any) -> str:
    return "uint64" if isinstance(value, int) and value >= 2**63 else _SCALARS[type(value)]


def values_of(attributes: Iterable[Any], misread: dict[str, str]) -> dict[str, Any]:
    """Those in another field than `FIELDS` names are also entered in `misread`."""
    values = {}
    for each in attributes:
        if (field := each.WhichOneof("value")) is not None:
            value, name = getattr(each, field), each.name
            values[name] = list(value.values) if field.endswith("_list") else value
            if FIELDS.get(name, field) != field:
                misread[name] = field
    return values
