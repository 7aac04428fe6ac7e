"""The host trace, from PyTorch's ExecutionTraceObserver: every op with its arguments, and no times."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct

from hotloop.support.errors import HotloopError
from hotloop.trace.et import groups
from hotloop.trace.pytorch.jsonfile import ABSENT, read_json

NEWEST = (1, 1, 1)
_EMPTY = Raw(b"[]")
_MARKER = "[pytorch|profiler|"
Stamp = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Fields(Struct, gc=False, omit_defaults=True):
    """Inputs or outputs, left as JSON until they are needed."""

    values: Raw = _EMPTY
    shapes: Raw = _EMPTY
    types: Raw = _EMPTY
    strides: Raw = ABSENT


class Attributes(Struct, gc=False):
    rf_id: Whole = 0
    fw_parent: Whole = 0
    seq_id: Whole = -1
    scope: Whole = 0
    tid: Whole = 0
    fw_tid: Whole = 0
    op_schema: str = ""
    pg_name: str | int = ""


class HostOp(Struct, gc=False):
    id: int
    name: str
    parent: int
    attributes: Attributes
    inputs: Fields
    outputs: Fields

    @property
    def is_marker(self) -> bool:
        """The observer adds these for the process, its threads and its groups. They never ran."""
        return self.name.startswith(_MARKER) or self.name == groups.INIT


class Header(Struct):
    schema: str = ""
    pid: Stamp = 0
    time: str = ""
    start_ts: Stamp = 0
    finish_ts: Stamp = 0


class HostFile(Header):
    nodes: list[Raw] | None = None
    traceEvents: Raw = ABSENT
    hotloop: Raw = ABSENT
    """In a linked file of ours."""


@dataclass
class Host:
    origin: str
    header: Header
    ops: list[HostOp]
    """In the order in which they began, markers included."""
    notes: list[str] = field(default_factory=list)

    @property
    def groups(self) -> list[groups.Group]:
        inits = (msgspec.json.decode(op.inputs.values) for op in self.ops if op.name == groups.INIT)
        return [group for values in inits if isinstance(values, list) for group in groups.listed(values)]


class _Named(Struct, gc=False):
    name: str
    value: Any = None


class _Node(Struct, gc=False):
    id: int
    name: str
    ctrl_deps: int
    attrs: list[_Named] = []
    inputs: Fields = msgspec.field(default_factory=Fields)
    outputs: Fields = msgspec.field(default_factory=Fields)


class _FlatNode(Attributes, kw_only=True):
    """Of schema 1.0.1."""

    id: int
    name: str
    parent: int
    inputs: Raw = _EMPTY
    input_shapes: Raw = _EMPTY
    input_types: Raw = _EMPTY
    outputs: Raw = _EMPTY
    output_shapes: Raw = _EMPTY
    output_types: Raw = _EMPTY


_decode_node, _decode_flat_node = msgspec.json.Decoder(_Node).decode, msgspec.json.Decoder(_FlatNode).decode


def read_host_file(path: Path) -> HostFile:
    file = read_json(path, HostFile, "host trace")
    if file.nodes is None and file.traceEvents:
        raise HotloopError(f"{path}: is a Kineto trace, and was given as the host trace. Swap the two files.")
    if not file.nodes:
        raise HotloopError(f"{path}: has no `nodes`. Name a file of PyTorch's ExecutionTraceObserver.")
    return file


def read_host(path: Path) -> Host:
    return host_of(read_host_file(path), path)


def host_of(file: HostFile, path: Path) -> Host:
    ops: dict[int, HostOp] = {}
    decode = _op if file.nodes and b'"ctrl_deps"' in bytes(file.nodes[0]) else _flat_op
    for number, raw in enumerate(file.nodes or (), 1):
        try:
            op = decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HotloopError(
                f"{path}: entry {number} of `nodes` fits no known schema: {error}. Record the trace again."
            ) from None
        if ops.setdefault(op.id, op) is not op:
            raise HotloopError(f"{path}: entry {number} of `nodes` repeats the id {op.id}. Record it again.")
    host = Host(str(path), Header(*msgspec.structs.astuple(file)[:5]), [ops[each] for each in sorted(ops)])
    version = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", file.schema)
    if not version or tuple(map(int, version.groups())) > NEWEST:
        host.notes.append(
            f"The host schema {file.schema!r} is newer than 1.1.1, or unknown. It was read as that."
        )
    return host


def _op(raw: Raw) -> HostOp:
    node = _decode_node(raw)
    attributes = msgspec.convert({each.name: each.value for each in node.attrs}, Attributes)
    attributes.op_schema = sys.intern(attributes.op_schema)
    return HostOp(node.id, sys.intern(node.name), node.ctrl_deps, attributes, node.inputs, node.outputs)


def _flat_op(raw: Raw) -> HostOp:
    node = _decode_flat_node(raw)
    attributes = Attributes(*(getattr(node, name) for name in Attributes.__struct_fields__))
    inputs = Fields(node.inputs, node.input_shapes, node.input_types)
    outputs = Fields(node.outputs, node.output_shapes, node.output_types)
    return HostOp(node.id, sys.intern(node.name), node.parent, attributes, inputs, outputs)
