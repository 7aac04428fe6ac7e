"""The linked JSON file: MLCommons' layout, with what our converter needs besides under the key `hotloop`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic, writing
from hotloop.support.formats import Format
from hotloop.trace.et.graph import STEP
from hotloop.trace.pytorch.host import Attributes, Host, HostOp, host_of, read_host_file
from hotloop.trace.pytorch.jsonfile import ABSENT
from hotloop.trace.pytorch.kineto import Args, Event, KinetoFile, Micros, kineto_of
from hotloop.trace.pytorch.link import Linked, link
from hotloop.trace.pytorch.timeline import Timeline
from hotloop.trace.redact.run import redact

FORMAT = Format("a linked trace", "Link the two files again.")
_OLDEST_NESTED = "1.0.2-chakra.0.0.4"
_TYPES = ["string" if isinstance(each, str) else "int64" for each in msgspec.structs.astuple(Attributes())]


class _Version(Struct):
    version: int


class _Extra(_Version):
    host_nodes: int
    """Device work follows them."""
    summary: str
    notes: list[str]
    kineto: KinetoFile
    partners: list[int | None]
    """For each of its events, the id of the host op."""


class _Attribute(Struct, gc=False):
    name: str
    type: str
    value: int | str


class _Timing(Struct, gc=False):
    """What MLCommons' linker adds to a node. Only device work has a `cat`."""

    id: int
    ts: Micros | None = None
    inclusive_dur: Micros = 0.0
    cat: str = ""
    stream: int = 0
    pg_name: str | int = ""


def write_linked(linked: Linked, path: Path) -> None:
    host, kineto = linked.host, linked.kineto
    assert host and kineto
    redact(linked)
    for event in kineto.file.traceEvents or ():
        event.args.concrete = ABSENT
    partners = [op.id if (op := linked.pairs.get(event)) else None for event in kineto.file.traceEvents or ()]
    header = msgspec.structs.asdict(host.header)
    if host.header.schema == "1.0.1":
        header["schema"] = _OLDEST_NESTED
    encode = msgspec.json.Encoder().encode
    with writing(path), atomic(path) as scratch, scratch.open("wb", buffering=2**20) as file:
        file.write(encode(header)[:-1] + b',"nodes":[')
        for number, node in enumerate(_nodes(linked, host)):
            file.write((b",\n" if number else b"\n") + encode(node))
        file.write(b'],\n"hotloop":')
        file.write(
            encode(_Extra(FORMAT.version, len(host.ops), linked.summary, linked.notes, kineto.file, partners))
        )
        file.write(b"}\n")


def _nodes(linked: Linked, host: Host) -> Iterator[dict[str, Any]]:
    timeline = Timeline(linked)
    timed = {op.host.id: op for op in timeline.ops if op.host and op.event}
    inner = dict.fromkeys(timed, 0.0)
    for op in timed.values():
        if op.parent and op.parent.host and op.parent.host.id in inner:
            inner[op.parent.host.id] += op.end - op.start
    for each in host.ops:
        own = timed.get(each.id)
        yield _node(each) | (_times(own.event, inner[each.id]) if own and own.event else {})
    launched = [(op.host, event) for op, event in timeline.launchers() if op.host]
    for number, (launcher, event) in enumerate(launched, host.ops[-1].id + 1):
        device = {"id": number, "name": event.name, "ctrl_deps": launcher.id, "cat": event.cat, "ph": "X"}
        yield _node(launcher) | device | _times(event, 0.0) | {"stream": event.args.stream}


def _node(op: HostOp) -> dict[str, Any]:
    attrs = list(
        map(_Attribute, Attributes.__struct_fields__, _TYPES, msgspec.structs.astuple(op.attributes))
    )
    attrs = attrs if op.attributes.pg_name else attrs[:-1]
    return {
        "id": op.id,
        "name": op.name,
        "ctrl_deps": op.parent,
        "inputs": op.inputs,
        "outputs": op.outputs,
        "attrs": attrs,
    }


def _times(event: Event, inner: float) -> dict[str, float]:
    return {
        "ts": event.ts,
        "inclusive_dur": event.dur,
        "exclusive_dur": round(max(event.dur - inner, 0.0), 3),
    }


def read_linked(path: Path) -> Linked:
    """Ours or MLCommons'. A host trace that was never linked passes too."""
    file = read_host_file(path)
    try:
        if not file.hotloop:
            timings = {each.id: each for each in map(msgspec.json.Decoder(_Timing).decode, file.nodes or ())}
            return _from_upstream(host_of(file, path), timings, path)
        version = msgspec.json.decode(file.hotloop, type=_Version).version
        extra = msgspec.json.decode(FORMAT.upgrade(file.hotloop, version, path), type=_Extra)
    except msgspec.DecodeError as error:
        raise HotloopError(f"{path}: is no linked trace: {error}. Link the two files again.") from None
    file.nodes = (file.nodes or [])[: extra.host_nodes]
    host = host_of(file, path)
    by_id = {op.id: op for op in host.ops}
    events = zip(extra.kineto.traceEvents or (), extra.partners, strict=False)
    pairs = {event: by_id[partner] for event, partner in events if partner is not None and partner in by_id}
    return Linked(host, kineto_of(extra.kineto, path), pairs, extra.summary, extra.notes)


def _from_upstream(host: Host, timings: dict[int, _Timing], path: Path) -> Linked:
    """The Kineto trace, as far as the nodes' times give it back."""
    device = [op for op in host.ops if timings[op.id].cat]
    host.ops = [op for op in host.ops if not timings[op.id].cat]
    events: dict[int, Event] = {}
    for op in host.ops:
        if (own := timings[op.id]).ts is not None and not op.is_marker:
            args = Args(external_id=op.id + 1)
            events[op.id] = Event(
                "X", "cpu_op", op.name, 0, op.attributes.tid, own.ts, own.inclusive_dur, args
            )
    if not events:
        return link(host, None)
    _add_steps(host, events)
    work = [
        Event("X", own.cat, op.name, 0, 0, own.ts, own.inclusive_dur, args)
        for op in device
        if (own := timings[op.id]).ts is not None
        for args in [Args(external_id=op.parent + 1, stream=own.stream, group=own.pg_name)]
    ]
    kineto = kineto_of(KinetoFile([*events.values(), *work]), path)
    pairs = {events[op.id]: op for op in host.ops if op.id in events}
    note = (
        "MLCommons' linked file has no runtime calls, so time that the host waits "
        "for the device counts as work."
    )
    summary = f"Read {len(pairs):,} timed host ops and {len(work):,} pieces of device work."
    return Linked(host, kineto, pairs, summary, [*host.notes, *[note] * bool(work)])


def _add_steps(host: Host, events: dict[int, Event]) -> None:
    """MLCommons' linker gives steps no time, so each lasts as long as its ops."""
    inside: dict[int, list[Event]] = defaultdict(list)
    for op in (op for op in host.ops if op.id in events):
        inside[op.parent].append(events[op.id])
    for op in (op for op in host.ops if op.name.startswith(STEP) and inside[op.id]):
        if op.id not in events or not events[op.id].dur:
            start, end = min(each.ts for each in inside[op.id]), max(each.end for each in inside[op.id])
            args = Args(external_id=op.id + 1)
            events[op.id] = Event("X", "cpu_op", op.name, 0, op.attributes.tid, start, end - start, args)
