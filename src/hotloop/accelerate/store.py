"""The cache of kernels: one zip file for each part, machine and compiler."""

import io
import json
import math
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
FASTER, SLOWER, FAILED, UNSUPPORTED = "faster", "not faster", "failed", "unsupported"
LIBRARY, _RECORD = "kernel.so", "entry.json"


class Packing(msgspec.Struct, frozen=True):
    """How a constant input becomes panels."""

    input: int
    offset: int
    shape: list[int]
    strides: list[int]
    """Both by batch, steps and column."""
    width: int
    dtype: str

    @property
    def spec(self) -> Spec:
        *others, columns = self.shape
        return Spec((math.prod(others) * (columns + -columns % self.width),), (1,), self.dtype)


class Record(msgspec.Struct, frozen=True):
    status: str
    """`faster`, or why PyTorch keeps the part: `not faster`, `wrong`, `failed`, `unsupported`."""
    reason: str = ""
    budget: float = 0.0
    """The largest under which it was searched."""
    eager_s: float | None = None
    kernel_s: float | None = None
    speedup: tuple[float, float, float] | None = None
    """With its interval."""
    library: str = ""
    """For a part with a layer: whose version of that was the fastest. `eager_s` is then its time, with that
    of the other operators only where the kernel would lose without them."""
    parameters: list[str] = []
    """Of the kernel: tensors, symbols and scratch memory."""
    scratch: dict[str, str] = {}
    """The bytes of each, as Python's source."""
    packing: Packing | None = None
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
        f"{key(identity.software_and_cpu(), state, part.identity)}-{key(compiler) if compiler else '*'}.zip"
    )


def read_entry(path: Path) -> Entry:
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return Entry(ENTRY.convert(ENTRY.parse(files.pop(_RECORD), path), Record, path), files)


def recall(part: Part) -> Entry | None:
    with suppress(OSError):
        if path := KERNELS.find(_name(part)):
            return read_entry(path)
    return None


def keep(part: Part, entry: Entry) -> None:
    """A failure is not kept, since the machine may be its cause."""
    if entry.record.status == FAILED or "*" in (name := _name(part)):
        return
    record = json.dumps(ENTRY.stamp(msgspec.to_builtins(entry.record))).encode()
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in {_RECORD: record, **entry.files}.items():
            archive.writestr(member, content)
    KERNELS.write(name, data.getvalue())
