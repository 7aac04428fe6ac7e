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


class EncodedAttributes(dict[tuple[str, Any, type], bytes]):
    """Messages merge when their bytes are joined, so an attribute that repeats is encoded once."""

    def __init__(self) -> None:
        self._numbers: dict[str, tuple[Any, Any, str]] = {}

    def joined(self, attrs: dict[str, Any]) -> bytes:
        values = attrs.values()
        try:
            return b"".join(map(self.__getitem__, zip(attrs, values, map(type, values), strict=True)))
        except TypeError:  # A list is no key.
            return NodeMessage(attr=[attribute(*item) for item in attrs.items()]).SerializeToString()

    def __missing__(self, key: tuple[str, Any, type]) -> bytes:
        name, value, kind = key
        if len(self) > 2**14:
            self.clear()
        if kind is int and value < 2**63:
            # Ids never repeat, and changing a message is far quicker than making one.
            if name not in self._numbers:
                message = NodeMessage(attr=[attribute(name, value)])
                self._numbers[name] = message, message.attr[0], message.attr[0].WhichOneof("value")
            message, own, field = self._numbers[name]
            setattr(own, field, value)
        else:
            message = NodeMessage(attr=[attribute(name, value)])
        self[key] = encoded = message.SerializeToString()
        return encoded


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
