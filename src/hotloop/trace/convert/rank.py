"""One rank's linked traces as an ET."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.collectives import assumed
from hotloop.trace.convert.sweep import Sweep
from hotloop.trace.et import groups
from hotloop.trace.et.graph import COMMUNICATION, MAX_RANKS, SCHEMA, WORLD, Trace
from hotloop.trace.et.values import parse
from hotloop.trace.pytorch.kineto import Kineto
from hotloop.trace.pytorch.link import Linked
from hotloop.trace.pytorch.timeline import Timeline
from hotloop.trace.redact.run import redact


@contextmanager
def uncollected() -> Iterator[None]:
    """Millions of objects are made and none is garbage, so looking for some would double the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def convert(linked: Linked, rank: int | None = None) -> Trace:
    """`rank` is needed only where the Kineto trace does not give it."""
    redact(linked)
    host, kineto = linked.host, linked.kineto
    info = kineto.file.distributedInfo if kineto else None
    listed = [*(host.groups if host else ()), *(info.pg_config if info else ())]
    rank = (info.rank if info and rank is None else rank) or 0
    world = (info.world_size if info else 0) or groups.size_of_world(listed)
    named = {
        groups.numbered(name): ranks or list(range(world)) for name, ranks in groups.by_name(listed).items()
    }
    if kineto:
        named = _groups_of_transfers(kineto) | named
    try:
        timeline = Timeline(linked)
        sweep = Sweep(timeline, kineto, rank, named | {WORLD: list(range(world))})
        nodes = sweep.run()
    except (RecursionError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HotloopError(
            f"{linked.origin}: an op's arguments cannot be read ({error}). Record it again."
        ) from None
    metadata: dict[str, Any] = msgspec.structs.asdict(host.header) if host else {"schema": SCHEMA}
    if kineto:
        metadata["epoch_micros"] = kineto.file.baseTimeNanoseconds // 1000 + round(
            timeline.zero + sweep.first
        )
        metadata["intra_op_threads"] = kineto.file.intra_op_threads
    notes = [*linked.notes, *timeline.notes, *assumed(list(sweep.transfers), named)]
    return Trace(nodes, rank, world, named, notes, metadata, linked.origin)


def _groups_of_transfers(kineto: Kineto) -> dict[str, list[int]]:
    """The header lacks groups that were made later. A long list is cut off, and then counts as none."""
    said = {
        (groups.numbered(event.args.group), event.args.group_ranks)
        for event in (*kineto.ops, *kineto.device)
        if isinstance(event.args.group_ranks, str)
    }
    return {
        name: ranks
        for name, text in sorted(said)
        if name != WORLD
        and (ranks := parse(text))
        and all(type(r) is int and 0 <= r < MAX_RANKS for r in ranks)
    }


def describe(trace: Trace) -> str:
    transfers = [node for node in trace.nodes if node.type in COMMUNICATION]
    device = sum(not (node.on_host or node.is_stall) for node in trace.nodes) - len(transfers)
    return (
        f"{len(trace.nodes):,} nodes, with {device:,} pieces of device work and {len(transfers):,} transfers "
        f"of {sum(node.size for node in transfers):,} bytes."
    )
