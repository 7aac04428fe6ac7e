"""The cache of kernels: one zip file for each part, machine and compiler."""

import hashlib
import logging
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace

from hotloop.accelerate import identity
from hotloop.accelerate.part import Part
from hotloop.importers.fx.spec import Spec
from hotloop.support.cache import BINARY_BYTES, evict_now_and_then
from hotloop.support.errors import HotloopError, refuse_newer
from hotloop.support.files import atomic, cache_dir, cache_home

VERSION = 1
FASTER, NO_TIME, FAILED, UNSUPPORTED = "faster", "no time", "failed", "unsupported"
LIBRARY, _RECORD = "kernel.so", "entry.json"
_log = logging.getLogger(__name__)


class Record(msgspec.Struct, frozen=True):
    status: str
    """`faster`, or why PyTorch keeps the part: `not faster`, `wrong`, `failed`, `unsupported`, `no time`."""
    reason: str = ""
    budget: float = 0.0
    eager_s: float | None = None
    kernel_s: float | None = None
    speedup: tuple[float, float, float] | None = None
    """With its interval."""
    symbol: str = ""
    arguments: list[int] = []
    """The library's parameters, as positions among the inputs followed by the outputs."""
    outputs: list[Spec] = []
    written: list[int] = []
    busy: bool = False
    """Whether other work disturbed the race, which the next process then runs again."""
    seal: str = ""
    """A hash of the file's name, the other fields and the library."""
    version: int = VERSION


@dataclass(frozen=True)
class Entry:
    record: Record
    files: dict[str, bytes] = field(default_factory=dict, repr=False)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _key(part: Part) -> str:
    state = torch.get_num_threads(), torch.get_default_dtype()
    return _hash(f"{identity.software_and_cpu()}\n{state}\n{part.listing()}".encode())


def _name(part: Part) -> str:
    """A pattern where there is no compiler, since any compiler's kernel is better than none."""
    compiler = identity.compiler()
    return f"{_key(part)}-{_hash(compiler.encode()) if compiler else '*'}.zip"


def _seal(path: Path, entry: Entry) -> str:
    record = msgspec.json.encode(replace(entry.record, seal=""))
    return _hash(path.name.encode() + record + entry.files.get(LIBRARY, b""))


def read_entry(path: Path) -> Entry:
    try:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        text = files.pop(_RECORD)
        refuse_newer(path, msgspec.json.decode(text)["version"], VERSION)
        record = msgspec.json.decode(text, type=Record)
        if record.status == FASTER and LIBRARY not in files:
            raise KeyError(LIBRARY)
    except HotloopError:
        raise
    except Exception as error:  # Each of zipfile's decompressors has exceptions of its own.
        raise HotloopError(f"{path}: the entry is damaged ({error}).") from None
    return Entry(record, files)


def _whole_entries(name: str) -> Iterator[Entry]:
    """Also those in a cache that can only be read."""
    for folder in dict.fromkeys((cache_dir("kernels"), cache_home() / "kernels")):
        for path in sorted(folder.glob(name)):
            try:
                if (entry := read_entry(path)).record.seal != _seal(path, entry):
                    raise HotloopError(f"{path}: the entry is damaged (it is not as it was written).")
            except HotloopError as error:
                _log.warning("hotloop: %s It is built again.", error)
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                continue
            with suppress(OSError):
                os.utime(path)
            yield entry


def recall(part: Part, budget: float) -> Entry | None:
    """None if the part is still to be tuned. One that lacked the time waits for a larger budget."""
    with suppress(OSError):
        for entry in _whole_entries(_name(part)):
            if entry.record.status != NO_TIME or entry.record.budget >= budget:
                return entry
    return None


def keep(part: Part, entry: Entry) -> None:
    """A failure is not kept, since the machine may be its cause."""
    if entry.record.status in (FAILED, UNSUPPORTED) or "*" in (name := _name(part)):
        return
    path = cache_dir("kernels") / name
    record = msgspec.json.encode(replace(entry.record, seal=_seal(path, entry)))
    try:
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in {_RECORD: record, **entry.files}.items():
                archive.writestr(name, data)
        evict_now_and_then(path.parent, BINARY_BYTES)
    except OSError as error:
        _log.warning("hotloop: %s: %s. The next process will tune this kernel again.", path, error.strerror)
