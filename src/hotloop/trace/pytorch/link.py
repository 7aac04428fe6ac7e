"""Linking: which Kineto event is which op of the host trace."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import STEP
from hotloop.trace.pytorch.align import align
from hotloop.trace.pytorch.host import Host, HostOp, read_host
from hotloop.trace.pytorch.kineto import Event, Kineto, read_kineto

ENOUGH = 0.9
GLOO = "gloo:"
NO_HOST = (
    "There is no host trace, so argument values, outputs and tensor flow are missing, and replay cannot work."
)
Pairs = dict[Event, HostOp]


@dataclass
class Linked:
    host: Host | None
    kineto: Kineto | None
    pairs: Pairs = field(default_factory=dict)
    summary: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def origin(self) -> str:
        return next(each.origin for each in (self.host, self.kineto) if each)


def link_files(host: Path | None, device: Path | None) -> Linked:
    return link(read_host(host) if host else None, read_kineto(device) if device else None)


def link(host: Host | None, kineto: Kineto | None) -> Linked:
    if host is None:
        return Linked(None, kineto, {}, "Read the Kineto trace alone.", [NO_HOST])
    if not (ops := [op for op in host.ops if not op.is_marker]):
        raise HotloopError(
            f"{host.origin}: records no op. Start the observer before the work that it should see."
        )
    if kineto is None:
        note = "There is no Kineto trace, so all times are 0 and device work is missing."
        return Linked(host, None, {}, "Read the host trace alone.", [*host.notes, note])
    pairs, method = _by_id(ops, kineto.ops), "record-function id"
    if len(pairs) < 0.99 * len(ops) and len(aligned := _by_order(ops, kineto.ops)) > len(pairs):
        pairs, method = aligned, "the order of their names"
    share = f"{len(pairs):,} of {len(ops):,} host ops ({1000 * len(pairs) // len(ops) / 10:g}%)"
    if len(pairs) < ENOUGH * len(ops):
        raise HotloopError(
            f"{host.origin} and {kineto.origin} do not belong together: only {share} find a partner, and "
            f"{ENOUGH:.0%} must. Name the two files of one rank and run."
        )
    notes = list(host.notes)
    if host.header.pid and host.header.pid not in {event.pid for event in pairs}:
        notes.append("The two files are from different processes. Check that they are of the same rank.")
    if _shapes_differ(pairs):
        notes.append(
            "The two files give different shapes for the same ops, so the times may be of other sizes."
        )
    return Linked(host, kineto, pairs, f"Matched {share} by {method}.", notes)


def _key(name: str) -> str:
    """Steps are numbered anew in each run, and Kineto writes no name that is not ASCII."""
    return STEP if name.startswith(STEP) else name if name.isascii() else "unknown"


def _by_id(ops: list[HostOp], events: list[Event]) -> Pairs:
    by_id = {event.args.rf_id: event for event in events if event.args.rf_id}
    partners = ((by_id.get(op.attributes.rf_id), op) for op in ops)
    return {event: op for event, op in partners if event and _key(event.name) == _key(op.name)}


def _by_order(ops: list[HostOp], events: list[Event]) -> Pairs:
    """Thread by thread. The two files disagree on the threads of gloo's spans, so these form one apart."""
    ours: dict[Hashable, list[HostOp]] = defaultdict(list)
    theirs: dict[Hashable, list[Event]] = defaultdict(list)
    for op in ops:
        ours[GLOO if op.name.startswith(GLOO) else op.attributes.tid].append(op)
    for event in events:
        theirs[GLOO if event.name.startswith(GLOO) else (event.pid, event.tid)].append(event)
    counts = {thread: Counter(_key(event.name) for event in own) for thread, own in theirs.items()}
    pairs: Pairs = {}
    for own in sorted(ours.values(), key=len, reverse=True):
        names = [_key(op.name) for op in own]
        wanted = Counter(names)
        if not counts:
            break
        thread = max(counts, key=lambda each: ((wanted & counts[each]).total(), -counts[each].total()))
        partners = theirs[thread]
        found = align(names, [_key(event.name) for event in partners], _hint(own, partners))
        pairs |= {partners[j]: own[i] for i, j in found}
        if found:
            del counts[thread]
    return pairs


def _hint(ops: list[HostOp], events: list[Event]) -> int | None:
    """Autograd's sequence numbers tell apart the steps of a Kineto trace that covers more of them."""
    places = {(event.name, event.args.sequence): n for n, event in reversed(list(enumerate(events)))}
    keys = ((op.name, op.attributes.seq_id) for op in ops)
    return next((places[key] - n for n, key in enumerate(keys) if key[1] >= 0 and key in places), None)


def _shapes_differ(pairs: Pairs) -> bool:
    sample = [
        (event.args.shapes, op.inputs.shapes)
        for event, op in list(pairs.items())[:: len(pairs) // 200 + 1]
        if event.args.shapes and bytes(op.inputs.types).lstrip(b"[ \r\n\t").startswith(b'"Tensor(')
    ]
    firsts = [
        [value[:1] if isinstance(value := msgspec.json.decode(raw), list) else None for raw in pair]
        for pair in sample
    ]
    return sum(one != other for one, other in firsts) > 0.1 * len(firsts)
