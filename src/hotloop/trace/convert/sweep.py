"""One pass over a rank's timeline, in the order of time, that adds its nodes and their dependencies."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from hotloop.trace.convert import arguments
from hotloop.trace.convert.collectives import (
    LONG_PAUSE,
    Launch,
    collective_op,
    find_launches,
    is_comm_kernel,
    pair_spans,
)
from hotloop.trace.convert.costs import Cost, cost_of, is_product, needs_values
from hotloop.trace.convert.kernels import is_nccl
from hotloop.trace.convert.runs import Run, find_runs, main_thread
from hotloop.trace.convert.staging import merge_staging_copies
from hotloop.trace.convert.streams import Streams, Work, matters, stream_of
from hotloop.trace.convert.threads import Graph, Thread
from hotloop.trace.et.graph import EARLIER, WAIT, Node, Type
from hotloop.trace.et.values import parse, storages
from hotloop.trace.pytorch.concrete import concrete_inputs
from hotloop.trace.pytorch.kineto import Event, Kineto
from hotloop.trace.pytorch.timeline import TICK, Call, Op, Timeline

_ROLES = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}
_LATE = 1000.0
"""In microseconds. A longer delay of device work, after all that it waits for, gets a node."""
_ENDS, _FORKS, _BEGINS, _CALLS = range(4)
"""The order of what happens at one moment."""


@dataclass(slots=True)
class _Costed:
    cost: Cost
    node: Node
    """The op's longest kernel, or else its own node."""


class Sweep:
    def __init__(
        self, timeline: Timeline, kineto: Kineto | None, rank: int, groups: dict[str, list[int]]
    ) -> None:
        self.timeline, self.timed, self.rank, self.groups = timeline, kineto is not None, rank, groups
        self.graph, self.streams = Graph(), Streams(kineto.syncs if kineto else [])
        self.transfers: dict[Launch, Node] = {}
        merge_staging_copies(timeline)
        self._launches = find_launches(timeline)
        self._starts = sorted(
            {*self._launches.values()}, key=lambda launch: launch.op.start if launch.op else 0
        )
        self._has_comm_kernels = bool(kineto and any(is_nccl(each.name) for each in kineto.device))
        if self.timed:
            pair_spans(timeline, self._starts)
        # What gloo's workers do is part of their spans.
        workers = {each.span.thread for each in self._starts if each.span}
        workers -= {each.op.thread for each in self._starts if each.op}
        self._ops = {thread: ops for thread, ops in timeline.threads.items() if thread not in workers}
        self._main = main_thread(self._ops)
        self._threads: dict[Hashable, Thread] = {}
        self._writers: dict[int, tuple[Node, float]] = {}
        self._flows: dict[Op, tuple[set[int], set[int]]] = {}
        self._costs: dict[Op, _Costed] = {}
        self._delays: list[Node] = []
        self._custom: dict[Op, Launch] = {}
        self._batched: dict[Thread, list[Launch]] = defaultdict(list)
        self._workers: dict[Hashable, tuple[Node, float]] = {}

    def run(self, rounded: bool) -> list[Node]:
        self._add_earlier()
        for _, _, action, subject in sorted(self._happenings(), key=itemgetter(0, 1)):
            action(subject)
        for thread in self._threads.values():
            self._add_batched(thread)
            thread.finish()
        for each in self._costs.values():
            each.node.attrs["num_ops"], each.node.attrs["tensor_size"] = each.cost
        self.first = min((node.start for node in self.graph.nodes), default=0.0)
        if rounded or not self.timed:
            self._round()
        else:
            for node in self.graph.nodes:
                node.start -= self.first
        return self.graph.nodes

    def _add_earlier(self) -> None:
        """One node for each stream that is still busy with such work when the trace begins."""
        for event in {stream_of(each): each for each in self.timeline.earlier}.values():
            if (end := event.end - self.timeline.zero) > 0:
                node = self._add_stall("[work launched before the trace]", EARLIER, event, 0.0, end, [])
                self.streams.work[stream_of(event)].append(Work([node], end, event.args.correlation))

    def _add_stall(
        self, name: str, role: str, event: Event, start: float, end: float, after: list[Node]
    ) -> Node:
        attrs = {"role": role, "is_cpu_op": False, **_place(event)}
        node = self.graph.add(name, Type.COMPUTE, start, after, None, attrs)
        node.duration = end - start
        return node

    def _happenings(self) -> list[tuple[float, int, Callable[[Any], None], Any]]:
        begin = self._begin
        found: list[tuple[float, int, Callable[[Any], None], Any]] = [
            (op.start, _BEGINS, begin, op) for ops in self._ops.values() for op in ops
        ]
        found += [(call.start, _CALLS, self._call, call) for call in self.timeline.calls if matters(call)]
        for run in find_runs(self._ops, self._main):
            found.append((run.start, _FORKS, self._fork, run))
            if run.awaited:
                found.append((max(run.end, run.start + TICK), _ENDS, self._join, run))
        for launch in self._starts:
            if launch.op and launch.transfer:
                returned = max(launch.op.end, launch.op.start + TICK)
                found.append((min(returned, _taken_up(launch) + TICK), _ENDS, self._launched, launch))
                if launch.span or launch.blocking:
                    found.append((max(launch.end, returned), _ENDS, self._completed, launch))
        return found

    def _thread(self, key: Hashable, now: float) -> Thread:
        if key not in self._threads:
            self._threads[key] = Thread(self.graph, len(self._threads) + 1, self._ops.get(key, []), now)
        return self._threads[key]

    def _begin(self, op: Op) -> None:
        after, inputs, outputs = [], op.values(), op.values(outputs=True)
        if op.operator is op:
            reads, writes = storages(inputs), storages(outputs)
            if not writes and op.name.endswith("_"):
                writes = storages(inputs[:1])
            self._flows[op] = reads, writes
            after = self._writers_of(reads, op.start)
        node = self._thread(op.thread, op.start).begin(op, after, arguments.attributes(op, self.timed))
        if op.host:
            node.inputs = arguments.arguments(op.host.inputs, inputs)
            node.outputs = arguments.arguments(op.host.outputs, outputs)
        else:
            node.inputs = arguments.kineto_inputs(op)
        if op.operator is op:
            for storage in writes:
                self._writers[storage] = node, op.end
        if op.parent in self._costs:
            self._costs[op] = self._costs[op.parent]
        elif op.operator and (cost := _cost(op, node)):
            self._costs[op] = _Costed(cost, node)

    def _writers_of(self, reads: set[int], now: float) -> list[Node]:
        found = (self._writers.get(storage) for storage in reads)
        return [writer[0] for writer in found if writer and writer[1] <= now + TICK]

    def _fork(self, run: Run) -> None:
        after, main = [], self._threads.get(self._main)
        if main:
            main.move(run.start)
            after = main.position()
            if run.awaited and not main.in_operator:
                main.wait(run.end, [])
        thread = self._thread(run.thread, run.start)
        thread.unwind(run.start + TICK)
        thread.wait(run.start, after)

    def _join(self, run: Run) -> None:
        thread = self._threads[run.thread]
        thread.unwind(run.end + TICK)
        if (main := self._threads.get(self._main)) and not main.in_operator:
            main.wait(run.end, thread.position())

    def _call(self, call: Call) -> None:
        thread = None if call.thread is None else self._thread(call.thread, call.start)
        if thread and self._ops and call.thread not in self._ops:
            # A thread without ops, such as one of gloo's workers, is idle between its calls.
            self._fork(Run(call.thread, call.start, call.end, awaited=False))
        elif thread:
            thread.move(call.start)
        own = [self._add_work(event, call, thread) for event in call.launched]
        if thread and (awaited := self.streams.awaited(call, own)):
            until = min(call.end, max(work.end for work in awaited))
            thread.wait(until, [node for work in awaited for node in work.nodes])
            self._name_delays(thread.current, call)

    def _name_delays(self, op: Op | None, call: Call) -> None:
        """After the operator that sat through most of them, which is where a user sees that time."""
        for node in self._delays:
            if op and op.operator and call.start < node.start + node.duration / 2 < call.end:
                node.name = f"[{op.operator.name} waiting for the device]"
        self._delays = [node for node in self._delays if node.start + node.duration / 2 >= call.end]

    def _add_work(self, event: Event, call: Call, thread: Thread | None) -> Work:
        op, start = thread.current if thread else None, event.ts - self.timeline.zero
        launches = []
        if is_comm_kernel(event):
            launch = self._launch_of(op)
            if launch in self.transfers and (work := self._continued(launch, event, start, call)):
                return work
            launches = self._carried_by(event, launch, thread)
        reads, writes = self._flows.get(op.operator, ((), ())) if op and op.operator else ((), ())
        if launches:
            reads, writes = (
                {s for each in launches for s in each.reads},
                {s for each in launches for s in each.writes},
            )
        after = thread.position() if thread else []
        awaited, ready = self.streams.before(event, start, call, reads, bool(launches))
        after += awaited
        if start - ready > _LATE:
            self._delays.append(self._add_stall("[waiting for the device]", WAIT, event, ready, start, after))
            after.append(self._delays[-1])
        nodes = [self._add_transfer(launch, event.name, start, after, op) for launch in launches]
        if not nodes:
            attrs = {"role": _ROLES[event.cat], "is_cpu_op": False}
            nodes = [self.graph.add(event.name, Type.COMPUTE, start, after, op, attrs)]
            costed = self._costs.get(op) if op else None
            if costed and (costed.node.on_host or costed.node.duration < event.dur):
                costed.node = nodes[0]
            elif not costed and (size := _number(event.args.bytes)) > 0:
                attrs["tensor_size"] = size
            if attrs["role"] != "kernel" and (size := _number(event.args.bytes)) > 0:
                attrs["copy_size"] = size
        launched = {"queued_nanos": _nanos(start - call.start), "launch_nanos": _nanos(call.end - call.start)}
        for node in nodes:
            node.duration, node.attrs = (
                event.dur,
                node.attrs | _place(event) | (launched if call.name else {}),
            )
        work = Work(nodes, start + event.dur, call.correlation)
        self.streams.add(event, work, call, writes, bool(launches))
        return work

    def _launch_of(self, op: Op | None) -> Launch:
        if op in self._launches:
            return self._launches[op]
        named = collective_op(op)
        return self._custom.setdefault(named, Launch(named)) if named else Launch(None)

    def _continued(self, launch: Launch, kernel: Event, start: float, call: Call) -> Work | None:
        """A transfer's second kernel lengthens it, if it comes next on the stream."""
        own, node = self.streams.work[stream_of(kernel)], self.transfers[launch]
        if not (own and node in own[-1].nodes):
            return None
        node.duration = max(start + kernel.dur - node.start, node.duration)
        own[-1] = Work(own[-1].nodes, start + kernel.dur, call.correlation)
        return own[-1]

    def _carried_by(self, kernel: Event, launch: Launch, thread: Thread | None) -> list[Launch]:
        """One transfer, or a batch of earlier ones."""
        if launch in self.transfers:
            launch = Launch(None, launch.transfer, group=launch.group, peer=launch.peer, tag=launch.tag)
        if thread and is_nccl(kernel.name):
            if self._batched[thread] and not launch.transfer:
                return self._batched.pop(thread)
            self._add_batched(thread)
        launch.learn_from_kernel(kernel)
        return [launch]

    def _add_batched(self, thread: Thread) -> None:
        """These never got a kernel."""
        for launch in self._batched.pop(thread, ()):
            self._add_transfer(launch, launch.transfer or "", thread.now, thread.position(), launch.op)

    def _add_transfer(
        self, launch: Launch, name: str, start: float, after: list[Node], parent: Op | None
    ) -> Node:
        kind, attrs = launch.attributes(self.rank, self.groups)
        self.transfers[launch] = node = self.graph.add(name, kind, start, after, parent, attrs)
        return node

    def _launched(self, launch: Launch) -> None:
        assert launch.op
        thread, start = self._threads[launch.op.thread], _taken_up(launch)
        if launch in self.transfers:
            return
        if self._has_comm_kernels and not launch.span:
            self._batched[thread].append(launch)
            return
        if start < launch.op.end:
            thread.move(start)
            thread.wait(start, [])  # The rest of the call runs beside the transfer, so it gets another node.
        else:
            thread.unwind(start + TICK)
        after, span = thread.position(), launch.span
        # It starts with the call, as the time that a worker takes to wake up is part of its cost.
        if span and span.thread != launch.op.thread and span.thread in self._workers:
            previous, busy_until = self._workers[span.thread]
            after, start = [*after, previous], max(start, busy_until)
        node = self._add_transfer(
            launch, span.name if span else launch.transfer or "", start, after, launch.op
        )
        node.duration = max(launch.end - start, 0.0)
        self._writers |= dict.fromkeys(launch.writes, (node, max(launch.end, launch.op.end)))
        if span:
            self._workers[span.thread] = node, launch.end

    def _completed(self, launch: Launch) -> None:
        """gloo records no wait, so it is inferred from a thread that does nothing until the transfer ends."""
        assert launch.op
        if launch not in self.transfers or (launch.on_device and not launch.span):
            return
        thread, end = self._threads[launch.op.thread], max(launch.end, launch.op.end)
        thread.unwind(end + TICK)
        current = thread.current
        is_waiting = bool(current and current.name.endswith("wait_tensor"))
        needed = any(
            storages(op.values()) & launch.writes for op in thread.ops[thread.begun : thread.begun + 2]
        )
        at_once = launch.blocking is None and thread.now <= launch.op.end + TICK
        is_idle = not thread.in_operator and (at_once or needed or end - thread.now > LONG_PAUSE)
        if launch.blocking or is_waiting or is_idle:
            thread.wait(end, [self.transfers[launch]])

    def _round(self) -> None:
        """To whole microseconds, carrying each lane's error on so that short nodes keep their sum."""
        carried: dict[Any, float] = defaultdict(float)
        ends: dict[Any, tuple[float, float]] = {}
        for node in self.graph.nodes:
            if not self.timed:
                node.start = node.duration = 0
                continue
            lane = node.attrs.get("tid"), node.attrs.get("stream", 0), node.type
            exact = node.duration + carried[lane]
            start, end = node.start, node.start + node.duration
            node.start, node.duration = round(start - self.first), max(round(exact), 0)
            carried[lane] = exact - node.duration
            if not node.on_host:  # Rounding must not make neighbours on a stream overlap.
                if lane in ends and ends[lane][0] <= start + TICK:
                    node.start = max(node.start, ends[lane][1])
                ends[lane] = end, node.start + node.duration


def _taken_up(launch: Launch) -> float:
    """When the call returned, or earlier if one of gloo's workers had begun by then."""
    assert launch.op
    span = launch.span
    return min(launch.op.end, span.start) if span and span.thread != launch.op.thread else launch.op.end


def _cost(op: Op, node: Node) -> Cost | None:
    """Without a host trace, a convolution's settings come from Kineto's record."""
    if "'meta']" in node.inputs.values:  # Such tensors have only a shape.
        return None
    if is_product(op.name) and _has_sparse_input(op):
        return None
    inputs = node.inputs
    if op.event and not op.host and needs_values(op.name):
        inputs = inputs._replace(values=repr(concrete_inputs(op.event)))
    return cost_of(op.name, inputs, node.outputs)


def _has_sparse_input(op: Op) -> bool:
    """Such a tensor has a shape and no strides, and the number of its entries is not recorded."""
    if not op.event:
        return False
    shapes, strides = (parse(bytes(raw).decode()) for raw in (op.event.args.shapes, op.event.args.strides))
    return any(shape and own == [] for shape, own in zip(shapes, strides, strict=False))


def _place(event: Event) -> dict[str, int]:
    return {"stream": _number(event.args.stream), "device": _number(event.args.device)}


def _nanos(micros: float) -> int:
    return _number(round(1000 * micros))


def _number(value: int | str) -> int:
    return value if isinstance(value, int) and abs(value) < 2**63 else 0
