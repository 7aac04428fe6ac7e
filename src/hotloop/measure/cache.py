"""The bounded cache of binaries and precompiled headers, shared by all processes of a user."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from hotloop.files import atomic

BINARY_BYTES = 2**30
HEADER_BYTES = 2**30
IN_USE_S = 3600
"""Files used this recently are never evicted: another process may be about to open them."""


def touch(path: Path) -> bool:
    """Marks an entry as used. False if it is not there."""
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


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
    if not stamp.exists() or stamp.stat().st_mtime < time.time() - IN_USE_S / 6:
        stamp.touch()
        evict(folder, limit)
