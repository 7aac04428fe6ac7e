"""The cache of kernels: one zip file for each part and machine, whose checksums show any damage."""

import hashlib
import logging
import platform
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
import torch

from hotloop.accelerate.part import Part
from hotloop.accelerate.spec import Spec
from hotloop.errors import HotloopError, refuse_newer
from hotloop.files import atomic, cache_dir
from hotloop.measure.cache import BINARY_BYTES, evict_now_and_then, touch
from hotloop.measure.machine import cpu_name, instruction_sets

VERSION = 1
_METHOD = 3
"""Raised when kernels are built or raced differently, so that earlier verdicts are not taken over."""
FASTER, NO_TIME = "faster", "no time"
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
    version: int = VERSION


@dataclass(frozen=True)
class Entry:
    record: Record
    files: dict[str, bytes] = field(default_factory=dict, repr=False)


@cache
def _machine() -> str:
    return repr((cpu_name(), instruction_sets(), platform.libc_ver(), torch.__version__, version("hotloop")))


def path_of(part: Part) -> Path:
    state = torch.get_num_threads(), torch.get_default_dtype()
    identity = f"{VERSION}.{_METHOD}\n{_machine()}\n{state}\n{part.listing()}"
    return cache_dir("kernels") / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.zip"


def read_entry(path: Path) -> Entry:
    try:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        text = files.pop(_RECORD)
        refuse_newer(path, msgspec.json.decode(text)["version"], VERSION)
        record = msgspec.json.decode(text, type=Record)
        if record.status == FASTER and LIBRARY not in files:
            raise KeyError(LIBRARY)
    except (
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        msgspec.DecodeError,
    ) as error:
        raise HotloopError(f"{path}: the entry is damaged ({error}).") from None
    return Entry(record, files)


def recall(part: Part, budget: float) -> Entry | None:
    """None if the part is still to be tuned. One that lacked the time waits for a larger budget."""
    try:
        if not (path := path_of(part)).exists():
            return None
        entry = read_entry(path)
        touch(path)
    except OSError:
        return None  # Tuning will say what is wrong with the cache.
    except HotloopError as error:
        _log.warning("hotloop: %s It is built again.", error)
        with suppress(OSError):
            path.unlink()
        return None
    return None if entry.record.status == NO_TIME and entry.record.budget < budget else entry


def keep(part: Part, entry: Entry) -> None:
    path = path_of(part)
    try:
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in {_RECORD: msgspec.json.encode(entry.record), **entry.files}.items():
                archive.writestr(name, data)
        evict_now_and_then(path.parent, BINARY_BYTES)
    except OSError as error:
        _log.warning("hotloop: %s: %s. The next process will tune this kernel again.", path, error.strerror)
