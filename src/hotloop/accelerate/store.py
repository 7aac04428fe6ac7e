"""The cache of kernels: one zip file for each part, machine and compiler."""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch

from hotloop.accelerate import identity
from hotloop.accelerate.part import Part
from hotloop.importers.fx.spec import Spec
from hotloop.support.cache import Cache, key
from hotloop.support.formats import Format

KERNELS = Cache("kernels")
ENTRY = Format("a cached kernel", "Delete it.")
FASTER, NO_TIME, FAILED, UNSUPPORTED = "faster", "no time", "failed", "unsupported"
LIBRARY, _RECORD = "kernel.so", "entry.json"


class Record(msgspec.Struct, frozen=True):
    status: str
    """`faster`, or why PyTorch keeps the part: `not faster`, `wrong`, `failed`, `unsupported`, `no time`."""
    reason: str = ""
    budget: float = 0.0
    eager_s: float | None = None
    kernel_s: float | None = None
    speedup: tuple[float, float, float] | None = None
    """With its interval."""
    arguments: list[int] = []
    """The library's parameters, as positions among the inputs followed by the outputs."""
    outputs: list[Spec] = []
    written: list[int] = []
    busy: bool = False
    """Whether other work disturbed the race, which the next process then runs again."""


@dataclass(frozen=True)
class Entry:
    record: Record
    files: dict[str, bytes] = field(default_factory=dict, repr=False)


def _name(part: Part) -> str:
    """A pattern where there is no compiler, since any compiler's kernel is better than none."""
    state, compiler = (torch.get_num_threads(), torch.get_default_dtype()), identity.compiler()
    return (
        f"{key(identity.software_and_cpu(), state, part.listing())}-{key(compiler) if compiler else '*'}.zip"
    )


def read_entry(path: Path) -> Entry:
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return Entry(ENTRY.convert(ENTRY.parse(files.pop(_RECORD), path), Record, path), files)


def recall(part: Part, budget: float) -> Entry | None:
    """None if the part is still to be tuned. One that lacked the time waits for a larger budget."""
    with suppress(OSError):
        if path := KERNELS.find(_name(part)):
            entry = read_entry(path)
            if entry.record.status != NO_TIME or entry.record.budget >= budget:
                return entry
    return None


def keep(part: Part, entry: Entry) -> None:
    """A failure is not kept, since the machine may be its cause."""
    if entry.record.status in (FAILED, UNSUPPORTED) or "*" in (name := _name(part)):
        return
    record = json.dumps(ENTRY.stamp(msgspec.to_builtins(entry.record))).encode()
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in {_RECORD: record, **entry.files}.items():
            archive.writestr(member, content)
    KERNELS.write(name, data.getvalue())
