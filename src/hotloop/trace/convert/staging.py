"""The copies into and out of the shared buffer of a collective that does not go through NCCL."""

from collections import defaultdict

from msgspec.structs import replace

from hotloop.trace.convert.kernels import collective_named, is_nccl
from hotloop.trace.convert.streams import stream_of
from hotloop.trace.pytorch.kineto import Event
from hotloop.trace.pytorch.timeline import Op, Timeline


def _is_custom(event: Event) -> bool:
    return event.cat == "kernel" and not is_nccl(event.name) and collective_named(event.name) is not None


def merge_staging_copies(timeline: Timeline) -> None:
    """Their time becomes that of the collective's kernel, as NCCL's kernels do such copying themselves."""
    if not any(_is_custom(event) for call in timeline.calls for event in call.launched):
        return
    inside: dict[Op, list[Event]] = defaultdict(list)
    for op, event in timeline.launchers():
        if named := [each for each in (op, *op.ancestors()) if each.operator and collective_named(each.name)]:
            inside[named[-1]].append(event)
    merged: dict[Event, Event | None] = {}
    for events in inside.values():
        if kernel := next(filter(_is_custom, events), None):
            copies = [e for e in events if e.cat == "gpu_memcpy" and stream_of(e) == stream_of(kernel)]
            ahead, whole = sum(e.dur for e in copies if e.ts < kernel.ts), sum(e.dur for e in copies)
            merged |= dict.fromkeys(copies)
            merged[kernel] = replace(kernel, ts=kernel.ts - ahead, dur=kernel.dur + whole)
    for call in timeline.calls:
        call.launched = [kept for event in call.launched if (kept := merged.get(event, event))]
