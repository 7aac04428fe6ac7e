"""An ET file: length-prefixed protobuf records, of which the first is the metadata."""

import gzip
import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic, read_bytes, writing
from hotloop.support.formats import Format
from hotloop.trace.et import groups
from hotloop.trace.et.graph import NO_ARGUMENTS, Arguments, Node, Trace, Type
from hotloop.trace.et.messages import (
    FIELDS,
    EncodedAttributes,
    MetadataMessage,
    NodeMessage,
    attribute,
    values_of,
)
from hotloop.trace.et.values import parse

FORMAT = Format("an ET", "Convert the trace again.")
"""Of the attributes that hotloop adds to Chakra's."""
MAX_BYTES = 2**31
_REMEDY = "Convert the trace again."
_NUMBERS = {name for name, field in FIELDS.items() if "int" in field} | {
    "step", "span_micros", "comm_root", "queued_nanos", "launch_nanos", "copy_size", "seq_id",
}  # fmt: skip


class IsJson(HotloopError):
    pass


class _Ours(msgspec.Struct):
    hotloop_version: int = FORMAT.version
    node_count: int | None = None
    rank: groups.Rank | None = None
    world_size: groups.Count = 0
    groups: str = "{}"
    notes: list[str] = []


def write_trace(trace: Trace, path: Path) -> None:
    """Gzipped if the name ends in .gz."""
    ours = _Ours(
        FORMAT.version, len(trace.nodes), trace.rank, trace.world_size, json.dumps(trace.groups), trace.notes
    )
    metadata = trace.metadata | msgspec.structs.asdict(ours)
    with (
        writing(path),
        atomic(path) as scratch,
        scratch.open("wb", buffering=2**20) as plain,
        gzip.GzipFile("", "wb", 6, plain, mtime=0) if path.suffix == ".gz" else plain as file,
    ):
        header = MetadataMessage(attr=[attribute(*item) for item in metadata.items()])
        file.write(_record(header.SerializeToString()))
        encoded = EncodedAttributes()
        file.writelines(_record(_fields(node) + encoded.joined(node.attrs)) for node in trace.nodes)


def _record(body: bytes) -> bytes:
    return _varint(len(body)) + body


@lru_cache(maxsize=4096)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _fields(node: Node) -> bytes:
    """All but the attributes. Assigning them takes half the time of passing them to the constructor."""
    message = NodeMessage()
    message.id, message.name, message.type = node.id, node.name, node.type
    message.start_time_micros, message.duration_micros = round(node.start), round(node.duration)
    message.ctrl_deps.extend(node.ctrl_deps)
    message.data_deps.extend(node.data_deps)
    if node.inputs is not NO_ARGUMENTS or node.outputs is not NO_ARGUMENTS:
        inputs, outputs = message.inputs, message.outputs
        inputs.values, inputs.shapes, inputs.types = node.inputs
        outputs.values, outputs.shapes, outputs.types = node.outputs
    return message.SerializeToString()


def read_trace(path: Path, rank: int | None = None) -> Trace:
    """`rank` is what the file's name says, which counts for more than its metadata."""
    data = read_bytes(path, MAX_BYTES)
    if data[:64].lstrip(b"\xef\xbb\xbf \r\n\t")[:8].translate(None, b" \r\n\t")[:2] in (b'{"', b"{"):
        raise IsJson(f"{path}: is JSON, and no ET. Make one of it with `hotloop trace convert`.")
    trace, place = Trace([], origin=str(path)), "its metadata"
    try:
        records = _records(data, path)
        trace.metadata = values_of(MetadataMessage.FromString(next(records)[1]).attr, {})
        ours = _take_ours(trace, path)
        for offset, body in records:
            place = f"node record {len(trace.nodes) + 1} (byte {offset})"
            trace.nodes.append(_decoded(NodeMessage.FromString(body), trace.misread))
    except StopIteration:
        raise HotloopError(f"{path}: the file is empty. {_REMEDY}") from None
    except (DecodeError, msgspec.DecodeError) as error:
        raise HotloopError(f"{path}: {place} is damaged, or this is no ET ({error}). {_REMEDY}") from None
    if ours.node_count not in (None, len(trace.nodes)):
        raise HotloopError(f"{path}: cut off, with {len(trace.nodes)} of {ours.node_count} nodes. {_REMEDY}")
    if not trace.nodes:
        raise HotloopError(f"{path}: holds no node. {_REMEDY}")
    trace.rank = next((each for each in (rank, ours.rank) if each is not None), 0)
    for node in trace.nodes:
        if node.type == Type.METADATA and (found := groups.listed(parse(node.inputs.values))):
            trace.groups = groups.by_name(found) | trace.groups
            trace.world_size = trace.world_size or groups.size_of_world(found)
    return trace


def _take_ours(trace: Trace, path: Path) -> _Ours:
    if version := trace.metadata.get("hotloop_version"):
        trace.metadata = FORMAT.upgrade(trace.metadata, version, path)
    names = _Ours.__struct_fields__ if version else ()
    ours = msgspec.convert(
        {name: trace.metadata.pop(name) for name in names if name in trace.metadata}, _Ours
    )
    trace.groups = msgspec.json.decode(ours.groups, type=dict[str, list[groups.Rank]])
    trace.world_size, trace.notes = ours.world_size, ours.notes
    return ours


def _records(data: bytes, path: Path) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(data):
        offset, size = position, 0
        for shift, byte in enumerate(data[position : position + 5]):
            position, size = position + 1, size | (byte & 127) << 7 * shift
            if byte < 128:
                break
        if byte > 127 or position + size > len(data):
            raise HotloopError(
                f"{path}: cut off, or no ET: the record at byte {offset} runs past the "
                f"end of the file. {_REMEDY}"
            )
        if offset and not size:
            raise HotloopError(
                f"{path}: the record at byte {offset} is empty, so the file is damaged. {_REMEDY}"
            )
        yield offset, data[position : position + size]
        position += size


def _decoded(message: Any, misread: dict[str, str]) -> Node:
    attrs = values_of(message.attr, misread)
    for name in _NUMBERS.intersection(attrs):
        if not isinstance(attrs[name], int):
            raise DecodeError(f"{name} is no whole number")
    inputs, outputs = (
        Arguments(each.values, each.shapes, each.types) if each.ByteSize() else NO_ARGUMENTS
        for each in (message.inputs, message.outputs)
    )
    deps = list(message.data_deps), list(message.ctrl_deps)
    times = message.start_time_micros, message.duration_micros
    return Node(message.id, message.name, message.type, *deps, *times, attrs, inputs, outputs)
