"""Device streams: what a piece of work on one has to wait for, and what a runtime call waits for."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from hotloop.trace.et.graph import Node
from hotloop.trace.pytorch.kineto import Event
from hotloop.trace.pytorch.timeline import Call

SKEW = 5.0
"""In microseconds: how far the device's clock may be off the host's."""
_LATENCY = 20.0
"""Work that starts later than this after it could have was waiting for something."""
_WHOLE_DEVICE = ("DeviceSynchronize", "CtxSynchronize", "ThreadSynchronize", "cudaFree", "hipFree")
_MTIA_STREAM = "synchronizeStream"


class Work(NamedTuple):
    nodes: list[Node]
    """Several where one kernel carries a batch of transfers."""
    end: float
    correlation: int


def stream_of(event: Event) -> Hashable:
    return event.args.device, event.args.stream


class Streams:
    def __init__(self, syncs: list[Event]) -> None:
        self.work: dict[Hashable, list[Work]] = defaultdict(list)
        self._syncs = {event.args.correlation: event for event in syncs}
        self._blocked: dict[Hashable, list[Work]] = defaultdict(list)
        self._current: dict[Hashable, Hashable] = {}
        """The stream on which each thread last launched computation."""
        self._writers: dict[int, tuple[Hashable, Work]] = {}

    def before(
        self, event: Event, start: float, call: Call, reads: Iterable[int], transfers: bool
    ) -> tuple[list[Node], float]:
        """What it waits for, and when it could have begun. Only work that did end first is taken from other
        streams: storage ids are used again."""
        stream = stream_of(event)
        previous = self.work[stream][-1:]
        others = [
            work
            for each in reads
            if each in self._writers
            for at, work in [self._writers[each]]
            if at != stream
        ]
        if transfers and call.thread in self._current:
            others += self.work[self._current[call.thread]][-1:]  # NCCL waits for the caller's stream.
        issued = call.start if _blocks(call) else call.end
        ready = max([issued, *(work.end for work in (*previous, *others) if work.end <= start + SKEW)])
        if start - ready > _LATENCY:
            others += self._ending_within(start - _LATENCY, start)
        found = (
            previous + [work for work in others if work.end <= start + SKEW] + self._blocked.pop(stream, [])
        )
        return [node for work in found for node in work.nodes], max([issued, *(work.end for work in found)])

    def add(self, event: Event, work: Work, call: Call, writes: Iterable[int], transfers: bool) -> None:
        stream = stream_of(event)
        self.work[stream].append(work)
        self._writers |= dict.fromkeys(writes, (stream, work))
        if not transfers:
            self._current[call.thread] = stream

    def awaited(self, call: Call, own: list[Work]) -> list[Work]:
        """What the host waits for in this call. `own` is what the call launched."""
        sync, name = self._syncs.get(call.correlation), call.name
        lasts = [each[-1] for each in self.work.values() if each]
        if "WaitEvent" in name:
            if sync:
                self._blocked[stream_of(sync)] += self._recorded(sync)
            return []
        if name.endswith(_WHOLE_DEVICE):
            found = lasts
        elif "StreamSynchronize" in name or name == _MTIA_STREAM:
            meanwhile = [work for work in lasts if call.start < work.end <= call.end + SKEW]
            stream = stream_of(sync) if sync else self._current.get(call.thread)
            found = self.work[stream][-1:] if sync or not meanwhile else [max(meanwhile, key=lambda w: w.end)]
        elif "EventSynchronize" in name:
            found = self._recorded(sync) if sync else self._ending_within(call.start, call.end)
        else:
            found = own if _blocks(call) else []
        return [work for work in found if work.end <= call.end + SKEW]

    def _recorded(self, sync: Event) -> list[Work]:
        """The work that the event which `sync` waits for was recorded behind."""
        work = self.work.get((sync.args.device, sync.args.wait_on_stream), [])
        return work[: bisect_left(work, sync.args.recorded_by, key=lambda each: each.correlation)][-1:]

    def _ending_within(self, first: float, last: float) -> list[Work]:
        """The latest such piece of work, on any stream."""
        found = [
            own[index - 1]
            for own in self.work.values()
            if (index := bisect_right(own, last + 1, key=lambda work: work.end))
            and own[index - 1].end > first
        ]
        return [max(found, key=lambda work: work.end)] if found else []


def _blocks(call: Call) -> bool:
    """Whether it is a copy that returns only when it is done."""
    if "Memcpy" not in call.name:
        return False
    return "Async" not in call.name or any(
        "Pageable" in each.name and "DtoH" in each.name for each in call.launched
    )


def matters(call: Call) -> bool:
    return (
        bool(call.launched)
        or "Synchronize" in call.name
        or call.name == _MTIA_STREAM
        or "WaitEvent" in call.name
        or call.name.endswith(_WHOLE_DEVICE)
    )
