"""The transfers that a rank starts: their kinds, sizes, groups and peers, and gloo's spans for them."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any

import msgspec

from hotloop.trace.convert.kernels import collective_named, is_nccl
from hotloop.trace.et.graph import MAX_RANKS, WORLD, Kind, Type
from hotloop.trace.et.groups import numbered
from hotloop.trace.et.values import dtype_of, storages, tensors
from hotloop.trace.pytorch.concrete import concrete_inputs
from hotloop.trace.pytorch.kineto import Event
from hotloop.trace.pytorch.timeline import TICK, Op, Timeline, is_operator

GROUP_LABEL = "## process_group:use "
"""`hotloop.capture` records this label, with the group's name and ` ##`, inside each c10d op."""
LONG_PAUSE = 1000.0
"""In microseconds. A thread that has done nothing for so long when its transfer ends was waiting for it."""
_LATE_CLOSING = 10_000.0
"""In microseconds: how long after its end gloo may close a span, on a busy machine."""
_RECORD = "record_param_comms"
_PREFIXES = ("c10d::", "nccl:", "rccl:", _RECORD, GROUP_LABEL)
_WORDS = {
    "reducescatter": "reduce_scatter", "allreduce": "all_reduce", "allgather": "all_gather",
    "alltoall": "all_to_all", "sendrecv": None, "broadcast": "broadcast", "barrier": "barrier",
    "gather": "gather", "scatter": "scatter", "reduce": "reduce", "send": "send", "recv": "recv",
}  # fmt: skip
"""NCCL's SendRecv kernel carries sends, receives, all-to-alls, gathers and scatters alike."""
_OUTPUT_FIRST = ("all_gather", "all_to_all", "reduce_scatter", "gather", "scatter")
_NUMBER_AT = {"send": 2, "recv": 2, "broadcast": 2, "reduce": 3, "gather": 3, "scatter": 3}
"""Where the c10d op has the peer or the root."""


def transfer_in(name: str) -> str | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return next((transfer for word, transfer in _WORDS.items() if word in letters), None)


def is_comm_kernel(event: Event) -> bool:
    return event.cat == "kernel" and (is_nccl(event.name) or collective_named(event.name) is not None)


def _inputs(op: Op) -> list[Any]:
    return concrete_inputs(op.event) if op.event and not op.host else op.values()


def collective_op(op: Op | None) -> Op | None:
    """The innermost operator around a kernel that is named after a collective, such as `vllm::all_reduce`."""
    while op and not (is_operator(op.name) and collective_named(op.name)):
        op = op.parent
    return op


@dataclass(eq=False)
class Launch:
    """What the ops of one call into torch.distributed say about it."""

    op: Op | None
    transfer: str | None = None
    """None for a wait, and for the call that ends a batch of sends and receives."""
    size: int | None = None
    group: str = ""
    peer: int | None = None
    """Or the root; within the group."""
    world_peer: int | None = None
    tag: int = 0
    blocking: bool | None = None
    on_device: bool = False
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    span: Op | None = None
    end: float = 0.0
    """When gloo was done."""

    def learn_from_op(self, op: Op) -> None:
        values = op.values()
        self.on_device |= op.name.startswith(("nccl:", "rccl:", _RECORD))
        if op.name.startswith(GROUP_LABEL):
            self.group = op.name.removeprefix(GROUP_LABEL).removesuffix(" ##")
        elif op.name.startswith("c10d::") and self.transfer is None:
            self._learn_from_c10d(op, _inputs(op))
        elif op.name == _RECORD:
            named = [each[0] for each in values if type(each) is list and list(map(type, each)) == [str, str]]
            self.group = (
                self.group or str((op.host and op.host.attributes.pg_name) or "") or "".join(named[:1])
            )
            self.transfer = self.transfer or transfer_in(" ".join(v for v in values if type(v) is str))
            self.writes |= storages(op.values(outputs=True))
        else:
            self.transfer = self.transfer or transfer_in(op.name)
        if self.size is None and self.transfer and any(tensors(values[:1])):
            self.size, self.reads = _bytes(values[0]), storages(values[0])
        if op.event:
            self.learn_from_event(op.event, op.name.startswith(("nccl:", "rccl:")))

    def _learn_from_c10d(self, op: Op, values: list[Any]) -> None:
        self.transfer = transfer = transfer_in(op.name)
        if len(values) < 2 or transfer is None:
            return
        given = values[transfer in _OUTPUT_FIRST and transfer != "scatter"]
        self.size = 0 if transfer == "barrier" else _bytes(given) if op.host else _bytes(given) or None
        self.reads, self.writes = storages(given), set() if transfer == "send" else storages(values[0])
        numbers = [each if type(each) is int and 0 <= each < 2**31 else None for each in values] + [None] * 2
        if "any_source" in op.name:
            self.tag = numbers[2] or 0
        elif transfer in _NUMBER_AT:
            self.peer = numbers[_NUMBER_AT[transfer]]
            self.tag = numbers[3] or 0 if transfer in ("send", "recv") else 0
        if op.host and "async_op" in op.host.attributes.op_schema:
            self.blocking = values[-2] is False

    def learn_from_event(self, event: Event, has_shapes: bool = False) -> None:
        args = event.args
        self.group = self.group or str(args.group)
        self.transfer = self.transfer or transfer_in(args.collective)
        peer = args.receiver if self.transfer == "send" else args.sender if self.transfer == "recv" else None
        if type(peer) is int and 0 <= peer < MAX_RANKS:
            self.world_peer = peer
        if self.size is None and args.elements > 0:
            self.size = args.elements * dtype_of(args.dtype)[1] or None
        if self.size is None and has_shapes:
            self.size = _bytes_by_shape(event)

    def learn_from_kernel(self, kernel: Event) -> None:
        """And from its op, where that is no call into torch.distributed."""
        self.learn_from_event(kernel)
        named = transfer_in(kernel.name.partition("(")[0]) if is_nccl(kernel.name) else None
        around = collective_named(self.op.name) if self.op else None
        self.transfer = self.transfer or named or collective_named(kernel.name) or around
        if self.size is None and self.op and around and not self.op.name.startswith(_PREFIXES):
            # The result may be passed too, before the input or after it.
            sizes = [size for each in _inputs(self.op) if (size := _bytes(each))][:2]
            pick = {"all_gather": min, "reduce_scatter": max}.get(around, itemgetter(0))
            self.size = pick(sizes) if sizes else None

    def attributes(self, rank: int, groups: dict[str, list[int]]) -> tuple[int, dict[str, Any]]:
        """The node's type and attributes. `groups` has the world too, as far as it is known."""
        name, transfer = numbered(self.group), self.transfer
        ranks, peer = groups.get(name, []), self.peer
        if self.world_peer is not None:
            peer = self.world_peer
        elif peer is not None and peer < len(ranks):
            peer = ranks[peer]
        elif peer is None and transfer in ("send", "recv") and len(ranks) == 2 and rank in ranks:
            peer = sum(ranks) - rank
        # ASTRA-sim aborts on a transfer that is marked as the CPU's, even where it is.
        attrs = {
            "role": "transfer",
            "is_cpu_op": False,
            "comm_size": min(self.size or 0, 2**63 - 1),
            "pg_name": name,
        }
        if not self.group and any(len(each) < len(groups[WORLD]) for each in groups.values()):
            attrs["pg_assumed"] = True
        if transfer in ("send", "recv"):
            ends = zip(
                ("comm_src", "comm_dst"), (rank, peer) if transfer == "send" else (peer, rank), strict=True
            )
            attrs |= {end: each for end, each in ends if each is not None} | {"comm_tag": self.tag}
            return Type.SEND if transfer == "send" else Type.RECV, attrs
        root = {} if peer is None else {"comm_root": peer}
        kind = {"comm_type": Kind[transfer.upper()].value} if transfer else {}
        return Type.COLLECTIVE, attrs | kind | root


def _bytes(value: Any) -> int:
    return sum(max(tensor[3] * tensor[4], 0) for tensor in tensors(value))


def _bytes_by_shape(event: Event) -> int | None:
    try:
        shape = msgspec.json.decode(event.args.shapes, type=list[list[int]])[0]
        size = dtype_of(msgspec.json.decode(event.args.types, type=list[str])[0])[1]
    except (msgspec.DecodeError, IndexError):
        return None
    for length in shape:
        size *= max(length, 0)
    return size or None


def find_launches(timeline: Timeline) -> dict[Op, Launch]:
    """For each op that is part of a call into torch.distributed, that call."""
    launches: dict[Op, Launch] = {}
    for op in (op for own in timeline.threads.values() for op in own):
        launch = launches.get(op.parent) if op.parent else None
        if op.name.startswith(_PREFIXES):
            launch = launch or Launch(op)
            launch.learn_from_op(op)
        if launch:
            launches[op] = launch
    return launches


def pair_spans(timeline: Timeline, launches: list[Launch]) -> None:
    """Gives gloo's launches their spans, by storage and order: the recorded parent of a span is racy."""
    waiting: dict[str | None, deque[Op]] = defaultdict(deque)
    for span in timeline.spans:
        waiting[transfer_in(span.name)].append(span)
    starts = {thread: [op.start for op in own] for thread, own in timeline.threads.items()} if waiting else {}
    for launch in launches:
        if not (launch.op and launch.transfer) or launch.on_device:
            continue
        spans = (
            waiting[launch.transfer] or waiting["all_reduce" if launch.transfer == "reduce_scatter" else None]
        )
        while spans and spans[0].start < launch.op.start:
            spans.popleft()
        # A reduce-scatter works on a copy, whose storage may be that of an earlier one's input.
        near = list(islice(spans, 1 if launch.transfer == "reduce_scatter" else 4))
        if near:
            launch.span = span = next(
                (each for each in near if storages(each.values()) & launch.reads), near[0]
            )
            spans.remove(span)
            if launch.size is None and span.event:
                launch.learn_from_event(span.event, has_shapes=True)
            ops = timeline.threads[launch.op.thread]
            launch.end = _finished(launch, span, ops, bisect_left(starts[launch.op.thread], launch.op.end))


def _finished(launch: Launch, span: Op, ops: list[Op], following: int) -> float:
    """gloo wakes the waiting thread before it closes the span, so a use of the result is proof too."""
    # The result of a functional collective is wrapped and viewed before it is there.
    is_lazy = launch.op and any(each.name.startswith("_c10d_functional") for each in launch.op.ancestors())
    for index in range(following, len(ops)):
        if (op := ops[index]).start >= span.end:
            break
        if is_lazy and not launch.blocking:
            if op.name.endswith("wait_tensor") and storages(op.values()) & launch.writes:
                return max(min(span.end, op.end - 2 * TICK), span.start)
        elif op.start > span.start and (launch.blocking or storages(op.values()) & launch.writes):
            return op.start
    return _resumed(
        launch, span, ops[following : bisect_left(ops, span.end, following, key=lambda op: op.start)]
    )


def _resumed(launch: Launch, span: Op, ops: list[Op]) -> float:
    """Without such proof, a thread that resumes from a long pause just before the span ends was waiting."""
    assert launch.op
    near = [*launch.op.ancestors(), launch.op, *ops]
    moments = sorted(at for op in near for at in (op.start, op.end) if launch.op.end <= at < span.end)
    for start, end in reversed(list(pairwise(moments))):
        if span.end - end > _LATE_CLOSING:
            break
        is_long = end - start > max(LONG_PAUSE, 4 * (span.end - end))
        if is_long and not any(op.operator and op.start <= start and end <= op.end for op in near):
            return end - 2 * TICK
    return span.end


def assumed(launches: list[Launch], groups: dict[str, list[int]]) -> list[str]:
    """Notes on what the trace does not say about these transfers."""
    notes = []
    if unsized := sum(each.size is None and each.transfer != "barrier" for each in launches):
        notes.append(
            f"{unsized:,} transfers have no recorded size, so their comm_size is 0. "
            "Profile with record_shapes=True."
        )
    if unknown := sum(each.transfer is None for each in launches):
        notes.append(f"Nothing says what kind {unknown:,} transfers are of, so they have no comm_type.")
    if groups.keys() - {WORLD} and (unnamed := sum(not each.group for each in launches)):
        notes.append(
            f"{unnamed:,} transfers do not name their process group, and got the world. "
            "`hotloop.capture` records it."
        )
    return notes
