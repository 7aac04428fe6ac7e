"""One rank's trace in memory."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple


class Type(IntEnum):
    INVALID = 0
    METADATA = 1
    LOAD = 2
    STORE = 3
    COMPUTE = 4
    SEND = 5
    RECV = 6
    COLLECTIVE = 7


class Kind(IntEnum):
    """The values of `comm_type`."""

    ALL_REDUCE = 0
    REDUCE = 1
    ALL_GATHER = 2
    GATHER = 3
    SCATTER = 4
    BROADCAST = 5
    ALL_TO_ALL = 6
    REDUCE_SCATTER = 7
    REDUCE_SCATTER_BLOCK = 8
    BARRIER = 9


COMMUNICATION = frozenset({Type.SEND, Type.RECV, Type.COLLECTIVE})
WORLD = "0"
"""The group of all ranks."""
STEP = "ProfilerStep#"
MODULE = "nn.Module: "
"""How the name of the scope around a module's call begins."""
SCHEMA = "1.1.1-chakra.0.0.4"
"""For traces that have no host trace's own."""
MAX_RANKS = 65536
UNKNOWN = "unknown"
"""The kind of a transfer whose trace does not say."""
EARLIER, WAIT = "earlier", "wait"
"""The roles of time on a device that is no work of this trace: it finishes what was launched before the trace
began, or it is late for a reason that was not recorded."""
_BACKWARD = re.compile(r"\w+Backward\d*")
_KIND_NAMES = {kind.value: kind.name.lower() for kind in Kind}


def is_autograd(name: str) -> bool:
    """Whether a scope is a node of the backward pass. Older releases record only its own name."""
    return name.startswith(("autograd::engine::", "torch::autograd::")) or bool(_BACKWARD.fullmatch(name))


class Arguments(NamedTuple):
    """An operator's inputs or outputs. Each part is the text of a Python list; see `values.parse`."""

    values: str = ""
    shapes: str = ""
    types: str = ""


NO_ARGUMENTS = Arguments()


@dataclass(slots=True, eq=False)
class Node:
    id: int
    name: str
    type: int
    data_deps: list[int] = field(default_factory=list)
    ctrl_deps: list[int] = field(default_factory=list)
    """In a PyTorch trace: the op that it lies in, or that launched it."""
    start: float = 0
    duration: float = 0
    """Both in microseconds, and whole numbers in a file."""
    attrs: dict[str, Any] = field(default_factory=dict)
    inputs: Arguments = NO_ARGUMENTS
    outputs: Arguments = NO_ARGUMENTS

    @property
    def deps(self) -> set[int]:
        return {*self.data_deps, *self.ctrl_deps}

    @property
    def on_host(self) -> bool:
        return bool(self.attrs.get("is_cpu_op"))

    @property
    def group(self) -> str:
        return str(self.attrs.get("pg_name") or WORLD)

    @property
    def size(self) -> int:
        """The bytes that this rank puts into a transfer."""
        return self.attrs.get("comm_size", 0)

    @property
    def is_sized(self) -> bool:
        """Whether a transfer's size is known. Chakra requires one, so 0 stands for an unknown size."""
        return self.size > 0 or self.transfer == "barrier"

    @property
    def is_stall(self) -> bool:
        return self.attrs.get("role") in (EARLIER, WAIT)

    @property
    def transfer(self) -> str:
        """For a communication node: `send`, `recv`, `all_reduce` and so on."""
        if self.type == Type.COLLECTIVE:
            return _KIND_NAMES.get(self.attrs.get("comm_type", -1), UNKNOWN)
        return "send" if self.type == Type.SEND else "recv"

    @property
    def lane(self) -> str:
        """What runs it. The nodes of one lane follow each other."""
        if self.on_host:
            return f"thread {self.attrs.get('tid', 0)}"
        if self.type in COMMUNICATION and not self.attrs.get("stream"):
            return "network"
        return f"device {self.attrs.get('device', 0)} stream {self.attrs.get('stream', 0)}"


@dataclass(eq=False)
class Trace:
    nodes: list[Node]
    rank: int = 0
    world_size: int = 0
    """0 where the trace does not say."""
    groups: dict[str, list[int]] = field(default_factory=dict)
    """The ranks of each process group other than the world."""
    notes: list[str] = field(default_factory=list)
    """What is missing from it, or was assumed."""
    metadata: dict[str, Any] = field(default_factory=dict)
    origin: str = "the trace"
    """Its file, for messages."""
    files: list[str] = field(default_factory=list)
    """All that it was converted from."""
    misread: dict[str, str] = field(default_factory=dict)
    """The attributes that its file holds as another type than simulators read, with that type."""


def world_size(traces: list[Trace]) -> int:
    return max(max(trace.world_size, trace.rank + 1) for trace in traces)


def delays(traces: list[Trace]) -> list[int]:
    """In microseconds: how long after the earliest each rank's start times count from."""
    epochs = [each if isinstance(each := trace.metadata.get("epoch_micros"), int) else 0 for trace in traces]
    first = min(epochs)
    return [epoch - first for epoch in epochs]


def members(traces: list[Trace]) -> dict[str, list[int]]:
    """The ranks of every known group."""
    groups = {name: ranks for trace in traces for name, ranks in trace.groups.items()}
    return groups | {WORLD: list(range(world_size(traces)))}
