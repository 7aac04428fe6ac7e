"""The cache of all that hotloop can make again, shared by the processes of a user.

An entry is a file that ends in a seal: its names and a checksum. Loaders, compilers and zip readers find
their data by offsets, and so take the file as it is.
"""

import fcntl
import hashlib
import logging
import mmap
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hotloop.support.errors import StorageError
from hotloop.support.files import atomic

IN_USE_S = 3600
"""Files used this recently are never evicted: another process may be about to open them."""
REMEDY = "Set XDG_CACHE_HOME to a folder in which you can write and run programs."
_MARK = b"\nhotloop "
_LARGE_BYTES = 2**25
_checked: set[tuple[Path, int, int]] = set()
"""The large entries that were whole. Reading a precompiled header takes too long to do for every build."""
_log = logging.getLogger(__name__)


def key(*parts: object) -> str:
    """A name for an entry, from all that shapes it. The parts' `repr` must be the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Cache:
    """One kind of entry. It is kept in the user's cache folder, or in a temporary one where that fails."""

    kind: str
    limit: int = 2**30
    """In bytes. The least recently used entries beyond it are removed."""

    @property
    def folder(self) -> Path:
        """Where new entries go. If no folder can be written it is the usual one, and writing will fail."""
        return next(self._writable(), cache_home() / self.kind)

    def find(self, name: str, recheck: bool = False) -> Path | None:
        """The entry if it is whole, also in a cache that can only be read. `name` may be a glob pattern."""
        # What was written instead of into a read-only cache is newer than that cache's entry.
        is_writable = os.access(cache_home() / self.kind, os.W_OK)
        for folder in self._folders() if is_writable else reversed(list(self._folders())):
            with suppress(OSError):
                for path in sorted(folder.glob(name)) if "*" in name else [folder / name]:
                    if _is_usable(path, recheck) and _can_run(folder):
                        return path
        return None

    def get(self, name: str, build: Callable[[Path], object]) -> Path:
        """The entry, which is made if it is missing or damaged."""
        return self.find(name) or self.make([name], build)[0]

    def make(self, names: Sequence[str], build: Callable[[Path], object]) -> list[Path]:
        """Keeps the file that `build(path)` writes, under each name. `path` is in an empty scratch folder.

        A StorageError or an OSError leads to another try in the next folder, and after the last one to a
        StorageError. Any other exception passes through, and nothing is kept.
        """
        error = StorageError(f"{self.folder}: cannot be written, nor can the temporary folder. {REMEDY}")
        for folder in self._writable():
            try:
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    build(built := Path(scratch, names[0]))
                    _seal(built, names)
                    for name in names:
                        _publish(built, folder / name)
            except StorageError as caught:
                error = caught
            except OSError as caught:
                error = StorageError(f"{folder}: {caught.strerror}. {REMEDY}")
            else:
                _evict_now_and_then(folder, self.limit)
                return [folder / name for name in names]
        raise error

    def read(self, name: str) -> bytes | None:
        """What `write` was given."""
        with suppress(OSError):
            if path := self.find(name):
                return path.read_bytes().rpartition(_MARK)[0]
        return None

    def write(self, name: str, data: bytes) -> None:
        """Only warns if there is no room for it."""
        try:
            self.make([name], lambda path: path.write_bytes(data))
        except StorageError as error:
            _log.warning("hotloop: %s", error)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Makes processes take turns, where the file system has locks. Entries are safe without it."""
        with ExitStack() as stack:
            with suppress(OSError):
                fcntl.flock(stack.enter_context(open(self.folder / f"{name}.lock", "ab")), fcntl.LOCK_EX)
            yield

    def _folders(self) -> Iterator[Path]:
        yield cache_home() / self.kind
        with suppress(OSError):
            yield _temporary_home() / self.kind

    def _writable(self) -> Iterator[Path]:
        for folder in self._folders():
            try:
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"0")
            except OSError:
                continue
            if _can_run(folder):
                yield folder


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "hotloop"


def _temporary_home() -> Path:
    """A user's processes share it by its name. It holds code, so nobody else may write there."""
    home = Path(tempfile.gettempdir(), f"hotloop-cache-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    if (info := home.lstat()).st_uid != os.getuid() or info.st_mode & 0o022:
        raise PermissionError(home)
    return home


def _can_run(folder: Path) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _seal(path: Path, names: Sequence[str]) -> None:
    with path.open("a+b", buffering=0) as file:
        file.write(_MARK + " ".join(names).encode() + b" ")
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            checksum = b"%08x" % zlib.crc32(data)
        file.write(checksum)


def _is_sealed(path: Path) -> bool:
    try:
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
            memoryview(data)[:-8] as content,
        ):
            if b"%08x" % zlib.crc32(content) != data[-8:]:
                return False
            return path.name.encode() in data[data.rfind(_MARK) :].split()
    except (IsADirectoryError, ValueError):  # An empty file cannot be mapped.
        return False


def _is_usable(path: Path, recheck: bool) -> bool:
    """Marks a whole entry as used, and removes a damaged one."""
    info = path.stat()
    identity = (path, info.st_ino, info.st_size)
    if (recheck or identity not in _checked) and not _is_sealed(path):
        _checked.discard(identity)
        _log.warning("hotloop: %s: the entry is damaged. It is made again.", path)
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return False
    if info.st_size > _LARGE_BYTES:
        _checked.add(identity)
    with suppress(OSError):
        os.utime(path)
    return True


def _publish(built: Path, entry: Path) -> None:
    """Several names are hard links to one file, where the file system has them."""
    with atomic(entry) as scratch:
        try:
            os.link(built, scratch)
        except OSError:
            shutil.copy(built, scratch)


def evict(folder: Path, limit: int, in_use_s: float = IN_USE_S) -> None:
    """Removes the least recently used files beyond `limit` bytes, and scratch folders of killed builds."""
    files = []
    old = time.time() - in_use_s
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            info = entry.stat()
            if not entry.is_dir():
                files.append((info.st_mtime, info.st_size / max(info.st_nlink, 1), entry.path))
            elif info.st_mtime < old:
                shutil.rmtree(entry.path, ignore_errors=True)
    total = 0.0
    for used, size, path in sorted(files, reverse=True):
        total += size
        if total > limit and used < old:
            Path(path).unlink(missing_ok=True)


def _evict_now_and_then(folder: Path, limit: int) -> None:
    """Listing a full cache takes too long to do for every entry."""
    stamp = folder / "evicted"
    with suppress(OSError):
        if not stamp.exists() or stamp.stat().st_mtime < time.time() - IN_USE_S / 6:
            stamp.touch()
            evict(folder, limit)
