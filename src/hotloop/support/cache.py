"""The bounded cache of binaries and precompiled headers, shared by all processes of a user."""

import contextlib
import mmap
import os
import shutil
import time
import zlib
from pathlib import Path

from hotloop.support.files import atomic

BINARY_BYTES = 2**30
HEADER_BYTES = 2**30
IN_USE_S = 3600
"""Files used this recently are never evicted: another process may be about to open them."""
_SEAL_BYTES = 16


def seal(path: Path) -> None:
    """Appends a checksum. Loaders and compilers find their data by offsets, and never read that far."""
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            checksum = _checksum(data)
        file.seek(0, os.SEEK_END)
        file.write(checksum)


def use(path: Path) -> bool:
    """Marks an entry as used. False if it is not there, or not as it was sealed."""
    with contextlib.suppress(OSError):
        os.utime(path)
    try:
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
            memoryview(data)[:-_SEAL_BYTES] as content,
        ):
            return _checksum(content) == data[-_SEAL_BYTES:]
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return False


def _checksum(data: mmap.mmap | memoryview) -> bytes:
    return b"hotloop %08x" % zlib.crc32(data)


def publish(built: Path, entry: Path) -> None:
    """The candidates of a batch are hard links to one library, where the file system has them."""
    with atomic(entry) as scratch:
        try:
            os.link(built, scratch)
        except OSError:
            shutil.copy(built, scratch)


def evict(folder: Path, limit: int) -> None:
    """Removes the least recently used files beyond `limit` bytes, and scratch folders of killed builds."""
    files = []
    old = time.time() - IN_USE_S
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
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


def evict_now_and_then(folder: Path, limit: int) -> None:
    """Listing a full cache takes too long to do for every build."""
    stamp = folder / "evicted"
    with contextlib.suppress(OSError):
        if not stamp.exists() or stamp.stat().st_mtime < time.time() - IN_USE_S / 6:
            stamp.touch()
            evict(folder, limit)
