"""The CPUs and the memory that every backend of a comparison gets."""

import ctypes
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from hotloop.support.errors import HotloopError

_SYSTEM = Path("/sys/devices/system")
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "ppc64le": 261}
_MPOL_BIND = 2


def parse_cpus(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,5}(-\d{1,5})?(,\d{1,5}(-\d{1,5})?)*", text := text.strip()):
        raise HotloopError(f"`{text}` is no list of CPUs. Write it as in 0-3,8.")
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return sorted({cpu for ends in ranges for cpu in range(min(ends), max(ends) + 1)})


def choose_cpus(threads: int, listed: str | None = None, node: int | None = None) -> tuple[int, ...]:
    """One for each thread, if there are that many: cores of their own first, then their hyperthreads."""
    allowed = sorted(os.sched_getaffinity(0))
    if node is not None:
        try:
            local = (_SYSTEM / f"node/node{node}/cpulist").read_text()
        except OSError:
            raise HotloopError(f"There is no NUMA node {node}. `lscpu` lists them.") from None
        allowed = [cpu for cpu in allowed if local.strip() and cpu in parse_cpus(local)]
        if not allowed:
            raise HotloopError(f"This process may use no CPU of NUMA node {node}. Choose another.")
    if listed is not None:
        if outside := [cpu for cpu in parse_cpus(listed) if cpu not in allowed]:
            raise HotloopError(
                f"CPU {outside[0]} is not available. Choose from: {', '.join(map(str, allowed))}."
            )
        allowed = parse_cpus(listed)

    def earlier_siblings(cpu: int) -> int:
        file = _SYSTEM / f"cpu/cpu{cpu}/topology/thread_siblings_list"
        return (
            sum(other < cpu and other in allowed for other in parse_cpus(file.read_text()))
            if file.exists()
            else 0
        )

    return tuple(sorted(sorted(allowed, key=earlier_siblings)[:threads]))


def confine(cpus: Sequence[int], node: int | None) -> None:
    """For a process to call before it starts any thread."""
    os.sched_setaffinity(0, cpus)
    if node is None:
        return
    mask = (ctypes.c_ulong * (node // 64 + 2))()
    mask[node // 64] = 1 << node % 64
    number = _SET_MEMPOLICY.get(platform.machine(), -1)
    if ctypes.CDLL(None, use_errno=True).syscall(number, _MPOL_BIND, mask, ctypes.c_ulong(64 * len(mask))):
        raise HotloopError(
            f"Memory cannot be bound to NUMA node {node} ({os.strerror(ctypes.get_errno())}). "
            "Name that node's CPUs with --cpus instead."
        )


def cpus_in_use() -> list[int]:
    """Where any thread of this process may run."""
    used: set[int] = set()
    for task in os.listdir("/proc/self/task"):
        try:
            used |= os.sched_getaffinity(int(task))
        except ProcessLookupError:
            continue
    return sorted(used)
