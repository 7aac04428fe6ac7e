"""The machine and toolchain that a measurement belongs to."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int
    """The CPUs in this process's affinity mask."""
    l1_bytes: int
    """The data caches that the first of those CPUs sees; 0 where Linux does not tell."""
    l2_bytes: int
    l3_bytes: int
    compiler: str
    flags: str
    blas: str
    """OpenBLAS's description of itself, or "none"."""
    dace: str
    threads: int


def available_cpus() -> int:
    return len(os.sched_getaffinity(0))


def first_cpu() -> int:
    return min(os.sched_getaffinity(0))


def describe_machine(threads: int) -> Machine:
    """Raises HotloopError without a compiler."""
    import dace

    from hotloop.codegen.toolchain import find_openblas, find_toolchain

    toolchain = find_toolchain()
    caches = cache_sizes(first_cpu())
    return Machine(
        cpu=cpu_name(),
        cores=available_cpus(),
        l1_bytes=caches.get(1, 0),
        l2_bytes=caches.get(2, 0),
        l3_bytes=caches.get(3, 0),
        compiler=toolchain.version,
        flags=" ".join(flag for flag in toolchain.flags if not re.match(r"-W(?![alp],)", flag)),
        blas=find_openblas() or "none",
        dace=dace.__version__,
        threads=threads,
    )


def _cpu_info() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0].splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def instruction_sets() -> list[str]:
    """What `-march=native` goes by, without asking a compiler."""
    info = _cpu_info()
    return sorted((info.get("flags") or info.get("Features", "")).split())


def cpu_name() -> str:
    info = _cpu_info()
    # Virtual machines give several generations one name.
    details = ", ".join(f"{key} {info[key]}" for key in ("cpu family", "model", "CPU part") if key in info)
    name = info.get("model name") or platform.machine()
    return f"{name} ({details})" if details else name


def cache_sizes(cpu: int) -> dict[int, int]:
    sizes = {}
    for folder in Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*"):
        try:
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
        except OSError:
            continue
        if kind != "Instruction":
            sizes[int(level)] = int(size.rstrip("KM")) * {"K": 2**10, "M": 2**20}.get(size[-1], 1)
    return sizes
