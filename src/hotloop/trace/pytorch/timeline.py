"""One rank's ops, nested by time on their threads, with the runtime calls and what these launched."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from hotloop.trace.et.graph import MODULE, STEP
from hotloop.trace.pytorch.host import HostOp
from hotloop.trace.pytorch.kineto import Event, Kineto
from hotloop.trace.pytorch.link import ENOUGH, GLOO, Linked
from hotloop.trace.pytorch.subclasses import wrappers_and_fakes

_OPERATOR = re.compile(r"\w+::\w+(\.\w+)?|triton_\w+")
_decode = msgspec.json.Decoder().decode
TICK = 0.002
"""Just above the resolution of the times."""


@lru_cache(maxsize=4096)
def is_operator(name: str) -> bool:
    """As opposed to a scope around operators, such as a label or a node of autograd's."""
    return bool(_OPERATOR.fullmatch(name))


@dataclass(slots=True, eq=False)
class Op:
    name: str
    start: float
    end: float
    thread: Hashable
    host: HostOp | None
    event: Event | None
    parent: "Op | None" = None
    operator: "Op | None" = None
    """The outermost operator that it is, or lies in."""

    def ancestors(self) -> "Iterator[Op]":
        """From the inside out."""
        op = self.parent
        while op:
            yield op
            op = op.parent

    def values(self, outputs: bool = False) -> list[Any]:
        if self.host is None:
            return []
        values = _decode((self.host.outputs if outputs else self.host.inputs).values)
        return values if isinstance(values, list) else []


@dataclass(slots=True, eq=False)
class Call:
    """Of the CUDA or ROCm runtime. One is made up for device work whose own is missing."""

    name: str
    start: float
    end: float
    thread: Hashable | None
    correlation: int = -1
    launched: list[Event] = field(default_factory=list)


class Timeline:
    """Times count in microseconds from `zero`. Without a Kineto trace they only give the order."""

    def __init__(self, linked: Linked) -> None:
        self.notes: list[str] = []
        self.zero = 0.0
        self.calls: list[Call] = []
        self.earlier: list[Event] = []
        """Device work that was launched before the recording began."""
        ops = self._timed(linked, linked.kineto) if linked.kineto else _untimed(linked)
        self.spans = [op for op in ops if op.name.startswith(GLOO)]
        """Of gloo's collectives, which outlast the op that they begin in."""
        self.threads: dict[Hashable, list[Op]] = defaultdict(list)
        for op in ops:
            if not op.name.startswith(GLOO):
                self.threads[op.thread].append(op)
        for own in self.threads.values():
            _nest(own)
            _find_operators(own)
        if linked.kineto and (linked.kineto.calls or linked.kineto.device):
            self._add_calls(linked.kineto)

    @property
    def ops(self) -> Iterator[Op]:
        return (op for own in (*self.threads.values(), self.spans) for op in own)

    def launchers(self) -> Iterator[tuple[Op, Event]]:
        """Each piece of device work that an op launched, with the innermost such op."""
        starts = {thread: [op.start for op in own] for thread, own in self.threads.items()}
        for call in (call for call in self.calls if call.launched and call.thread in starts):
            index = bisect_right(starts[call.thread], call.start)
            op = self.threads[call.thread][index - 1] if index else None
            while op and op.end < call.start:
                op = op.parent
            yield from ((op, event) for event in call.launched if op)

    def _timed(self, linked: Linked, kineto: Kineto) -> list[Op]:
        events, pairs = kineto.ops, linked.pairs
        self._window = None
        if pairs and len(pairs) < ENOUGH * len(events):
            first, last = min(each.ts for each in pairs), max(each.end for each in pairs)
            events = [each for each in events if first <= each.ts and each.end <= last]
            if len(events) < len(kineto.ops):
                self._window = first, last
                self.notes.append(
                    "The Kineto trace covers more than the host trace; "
                    f"{len(kineto.ops) - len(events):,} of its "
                    "ops lie outside and were left out."
                )
        self.zero = zero = min(each.ts for each in events or (*kineto.calls, *kineto.device))
        ops = [Op(e.name, e.ts - zero, e.ts - zero + e.dur, (e.pid, e.tid), pairs.get(e), e) for e in events]
        for op in (op for op in ops if op.name == "unknown"):
            op.name = op.host.name if op.host else op.name
        if linked.host and (unmatched := _unmatched(linked.host.ops, ops)):
            self.notes.append(
                f"{sum(map(len, unmatched.values())):,} host ops have no partner, and so no time."
            )
            ops = [each for op in ops for each in (op, *unmatched.get(op, ()))]
            ops.sort(key=lambda op: op.start)
        if kineto.modules and ops and not any(op.name.startswith(MODULE) for op in ops):
            last = max(op.end for op in ops)
            calls = (
                e for e in sorted(kineto.modules, key=lambda e: -e.dur) if e.end > zero and e.ts < zero + last
            )
            modules = [Op(e.name, e.ts - zero, e.end - zero, (e.pid, e.tid), None, e) for e in calls]
            ops = sorted([*modules, *ops], key=lambda op: op.start)
        return ops

    def _add_calls(self, kineto: Kineto) -> None:
        by_external = {
            op.event.args.external_id: op for op in self.ops if op.event and op.event.args.external_id
        }
        calls: dict[int, Call] = {}
        for event in kineto.calls:
            start, thread = event.ts - self.zero, (event.pid, event.tid)
            op = by_external.get(event.args.external_id)
            # Some runtimes number their threads in another way than the profiler.
            if thread not in self.threads and op and op.start <= start <= op.end:
                call = Call(event.name, start, start + event.dur, op.thread, event.args.correlation)
            else:
                call = Call(event.name, start, start + event.dur, thread, event.args.correlation)
            self.calls.append(call)
            if call.correlation > 0:
                calls.setdefault(call.correlation, call)
        orphans, later = 0, dict[Hashable, float]()
        # Correlation ids ascend with the launches, which says nothing where no launch was recorded.
        first = min(calls) if any(event.args.correlation in calls for event in kineto.device) else 0
        stepped = any(op.name.startswith(STEP) for op in self.ops)
        for event in reversed(kineto.device):
            stream, start = (event.args.device, event.args.stream), event.ts - self.zero
            if (launch := calls.get(event.args.correlation)) is None:
                op = by_external.get(event.args.external_id)
                if op and op.start <= start:
                    launch = Call("", moment := min(op.start + TICK, op.end), moment, op.thread)
                elif 0 < event.args.correlation < first or (start < 0 and first):
                    self.earlier.append(event)
                    continue
                else:
                    launch = Call("", moment := min(start, later.get(stream, start) - TICK), moment, None)
                    orphans += self._window is None
                self.calls.append(launch)
            elif stepped and launch.end < 0:
                self.earlier.append(event)
                continue
            launch.launched.insert(0, event)
            later[stream] = launch.start
        self.earlier.reverse()
        if self.earlier and self._window is None:
            self.notes.append(
                f"{len(self.earlier):,} pieces of device work were launched before the trace began. "
                "They do not count, though later work may have to wait for them."
            )
        if orphans:
            self.notes.append(f"The launches of {orphans:,} pieces of device work are not in the trace.")
        self._keep_relevant_calls()

    def _keep_relevant_calls(self) -> None:
        """The profiler synchronises when it stops, which is no part of the program."""
        last = max((op.end for op in self.ops), default=float("inf"))
        self.calls = sorted(
            (
                call
                for call in self.calls
                if (call.launched and self._window is None)
                or (
                    0 <= call.start <= last
                    and (call.launched or call.thread in self.threads or not self.threads)
                )
            ),
            key=lambda call: (call.start, call.launched[0].ts if call.launched else 0),
        )


def _nest(ops: list[Op]) -> None:
    stack: list[Op] = []
    for op in ops:
        said = op.host.parent if op.host else None
        while stack and stack[-1].end <= op.start + TICK and not _holds(stack[-1], op, said):
            done = stack.pop()
            done.end = min(done.end, op.start)
        if stack:
            op.parent = parent = stack[-1]
            op.start, op.end = min(op.start, parent.end), min(op.end, parent.end)
        stack.append(op)


def _find_operators(ops: list[Op]) -> None:
    scopes = wrappers_and_fakes(ops)
    for op in ops:
        op.operator = op.parent.operator if op.parent else None
        is_label = op.event and op.event.cat == "user_annotation" and not op.name.startswith("triton_")
        if op.operator is None and is_operator(op.name) and op not in scopes and not is_label:
            op.operator = op


def _holds(outer: Op, op: Op, said: int | None) -> bool:
    """Where rounded times leave it open, the host trace decides."""
    return outer.host is not None and outer.host.id == said and op.end <= outer.end + 1


def _unmatched(host: list[HostOp], ops: list[Op]) -> dict[Op, list[Op]]:
    """Host ops without a partner take no time, just after the last op of their thread that has one."""
    timed = {op.host.id: op for op in ops if op.host and not op.name.startswith(GLOO)}
    if sum(not (each.is_marker or each.name.startswith(GLOO)) for each in host) == len(timed):
        return {}
    before = {op.host.attributes.tid: op for op in reversed(timed.values()) if op.host}
    found: dict[Op, list[Op]] = defaultdict(list)
    for each in host:
        if each.id in timed:
            before[each.attributes.tid] = timed[each.id]
        elif not (each.is_marker or each.name.startswith((GLOO, STEP))):
            near = before.get(each.attributes.tid) or ops[0]
            moment = (
                near.start
                if near.host and (near.host.id == each.parent or near.host.id > each.id)
                else near.end
            )
            found[near].append(Op(each.name, moment, moment, near.thread, each, None))
    return found


def _untimed(linked: Linked) -> list[Op]:
    """Each op lasts from its place in the order of ids to that of its last descendant."""
    assert linked.host
    real = (each for each in linked.host.ops if not each.is_marker)
    ops = {each.id: Op(each.name, n, n + 0.5, each.attributes.tid, each, None) for n, each in enumerate(real)}
    for op in reversed(ops.values()):
        parent = ops.get(op.host.parent) if op.host else None
        if parent and parent.thread == op.thread and parent.start < op.start and not op.name.startswith(GLOO):
            parent.end = max(parent.end, op.end)
    return list(ops.values())
