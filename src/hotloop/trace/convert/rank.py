"""One rank's linked traces as an ET."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.collectives import assumed
from hotloop.trace.convert.sweep import Sweep
from hotloop.trace.et import groups, memory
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


def convert(linked: Linked, rank: int | None = None, rounded: bool = True) -> Trace:
    """`rank` is needed only where the Kineto trace does not give it. A file needs `rounded` times."""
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
        nodes = sweep.run(rounded)
    except (RecursionError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HotloopError(
            f"{linked.origin}: an op's arguments cannot be read ({error}). Record it again."
        ) from None
    for op in timeline.ops:
        op.operator = None  # Without this cycle the ops are freed at once.
    metadata: dict[str, Any] = msgspec.structs.asdict(host.header) if host else {"schema": SCHEMA}
    if kineto:
        metadata["epoch_micros"] = kineto.file.baseTimeNanoseconds // 1000 + round(
            timeline.zero + sweep.first
        )
        metadata["intra_op_threads"] = kineto.file.intra_op_threads
        if devices := kineto.file.deviceProperties:
            metadata["device_name"] = devices[0].name
        metadata |= memory.stored(list(_memory(kineto, timeline.zero + sweep.first)))
    notes = [*linked.notes, *timeline.notes, *assumed(list(sweep.transfers), named)]
    return Trace(
        nodes,
        rank,
        world,
        named,
        notes,
        metadata,
        linked.origin,
        [each.origin for each in (host, kineto) if each],
    )


def _memory(kineto: Kineto, zero: float) -> Iterator[memory.Sample]:
    """Older profilers give only the changes, so their totals count from the start of the trace."""
    totals: dict[int, int] = defaultdict(int)
    for event in kineto.memory:
        device, said = max(event.args.memory, memory.HOST), event.args.allocated
        totals[device] = totals[device] + event.args.change if said is None else said
        yield memory.Sample(round(event.ts - zero), device, totals[device], event.args.reserved)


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
