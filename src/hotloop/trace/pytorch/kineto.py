"""The Kineto trace, from PyTorch's profiler: when ops, runtime calls and device work ran."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import MODULE
from hotloop.trace.et.groups import Count, Group, Rank
from hotloop.trace.pytorch.jsonfile import ABSENT, read_json

CATEGORIES = {
    **dict.fromkeys(("cpu_op", "operator", "user_annotation"), "ops"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime", "hip_runtime"), "calls"),
    **{
        f"{device}_{api}": "calls"
        for device in ("mtia", "xpu", "privateuse1")
        for api in ("runtime", "driver")
    },
    **dict.fromkeys(("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"), "device"),
    "cuda_sync": "syncs",
    "mtia_ccp_events": "device",
}
_KEYS = {
    "external_id": "External id", "rf_id": "Record function id", "sequence": "Sequence number",
    "shapes": "Input Dims", "types": "Input type", "collective": "Collective name",
    "elements": "In msg nelems", "group": "Process Group Name", "group_ranks": "Process Group Ranks",
    "concrete": "Concrete Inputs", "sender": "Src Rank", "receiver": "Dst Rank",
    "strides": "Input Strides", "recorded_by": "wait_on_cuda_event_record_corr_id",
    "change": "Bytes", "allocated": "Total Allocated", "reserved": "Total Reserved", "memory": "Device Id",
}  # fmt: skip
Micros = Annotated[float, msgspec.Meta(ge=-(2.0**62), le=2.0**62)]
Amount = Annotated[int, msgspec.Meta(ge=-1, le=2**56)]
Bytes = Annotated[int, msgspec.Meta(ge=-(2**56), le=2**56)]


class Args(Struct, gc=False, omit_defaults=True, rename=_KEYS):
    external_id: int = 0
    rf_id: int = 0
    sequence: int = -1
    correlation: int = -1
    device: int | str = 0
    stream: int | str = 0
    bytes: Amount | str = 0
    shapes: Raw = ABSENT
    types: Raw = ABSENT
    strides: Raw = ABSENT
    concrete: Raw = ABSENT
    """The text of each argument that is a number or a list of them."""
    collective: str = ""
    elements: Amount = 0
    dtype: str = ""
    group: str | int = ""
    group_ranks: Any = None
    sender: Any = None
    receiver: Any = None
    """Like the sender, a rank of the world."""
    size: Any = None
    """The bytes of a copy on MTIA."""
    wait_on_stream: int = -1
    recorded_by: int = -1
    """The correlation id of the call that recorded the awaited event."""
    change: Bytes = 0
    allocated: Bytes | None = None
    reserved: Bytes = 0
    memory: Bytes = -1
    """These four are of an allocation or a release: its size, the totals after it, and the device."""


class Event(Struct, gc=False, eq=False, omit_defaults=True):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: Micros = 0.0
    dur: Micros = 0.0
    args: Args = msgspec.field(default_factory=Args)

    @property
    def end(self) -> float:
        return self.ts + self.dur


class Distributed(Struct):
    rank: Rank | None = None
    world_size: Count = 0
    pg_config: list[Group] = []


class Device(Struct):
    name: str = ""


class KinetoFile(Struct, omit_defaults=True):
    traceEvents: list[Event] | None = None
    distributedInfo: Distributed = msgspec.field(default_factory=Distributed)
    baseTimeNanoseconds: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    deviceProperties: list[Device] = []
    intra_op_threads: Count = 0
    """Written by `hotloop.capture`."""
    nodes: Raw = ABSENT


@dataclass
class Kineto:
    origin: str
    file: KinetoFile
    """Its events are only those of the lists below."""
    ops: list[Event] = field(default_factory=list)
    """In the order in which they began."""
    calls: list[Event] = field(default_factory=list)
    device: list[Event] = field(default_factory=list)
    syncs: list[Event] = field(default_factory=list)
    modules: list[Event] = field(default_factory=list)
    """The calls of an `nn.Module`, which the profiler records `with_stack`."""
    memory: list[Event] = field(default_factory=list)


class IsHostTrace(HotloopError):
    """Or a linked one."""


def read_kineto(path: Path) -> Kineto:
    file = read_json(path, KinetoFile, "Kineto trace")
    if file.traceEvents is None and file.nodes:
        raise IsHostTrace(f"{path}: is a host trace, and was given as the device trace. Swap the two files.")
    kineto = kineto_of(file, path)
    if not (kineto.ops or kineto.device):
        raise HotloopError(
            f"{path}: has no op and no kernel in `traceEvents`. Name a file from the "
            "profiler's export_chrome_trace."
        )
    return kineto


def _sort_mtia(event: Event) -> None:
    """MTIA has one category for its kernels, its copies and its streams' events, which are no work."""
    event.args.device = event.pid
    if event.name == "dma_request":
        event.cat, event.args.bytes = "gpu_memcpy", event.args.size if type(event.args.size) is int else 0
    else:
        event.cat = "" if event.name in ("event_record", "event_wait") else "kernel"


def _list_of(event: Event) -> str | None:
    if event.ph != "X":
        return "memory" if event.name == "[memory]" else None
    if event.cat == "python_function":
        return "modules" if event.name.startswith(MODULE) else None
    return CATEGORIES.get(event.cat.lower())


def kineto_of(file: KinetoFile, path: Path) -> Kineto:
    kineto = Kineto(str(path), file)
    for event in (each for each in file.traceEvents or () if each.cat == "mtia_ccp_events"):
        _sort_mtia(event)
    file.traceEvents = [e for e in file.traceEvents or () if _list_of(e)]
    for event in file.traceEvents:
        event.cat, event.name = sys.intern(event.cat.lower()), sys.intern(event.name)
        event.dur = max(event.dur, 0.0)
        getattr(kineto, str(_list_of(event))).append(event)
    # Older traces have whole microseconds, so an op and its first child often begin together.
    kineto.ops.sort(key=lambda event: (event.ts, event.args.external_id, -event.dur))
    for events in (kineto.device, kineto.memory):
        events.sort(key=lambda event: event.ts)
    return kineto
