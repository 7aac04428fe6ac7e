"""The output folder. Its kernel files are replaced only while they are as hotloop wrote them."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic

RESULT_FILES = ("tuned.sdfg", "schedule.json", "result.json", "measurements.json")
KERNEL_FILES: tuple[str, ...] = ("kernel.c", "kernel.h")


def _last_line(text: bytes) -> bytes:
    return f"/* Checksum of the lines above: {hashlib.sha256(text).hexdigest()[:16]} */\n".encode()


def _is_ours(path: Path) -> bool:
    data, length = path.read_bytes() if path.is_file() else b"", len(_last_line(b""))
    return data[-length:] == _last_line(data[:-length])


def foreign_kernel(folder: Path) -> list[str]:
    """A note if a kernel file is the user's own."""
    for path in (folder / name for name in KERNEL_FILES):
        if os.path.lexists(path) and not _is_ours(path):
            return [
                f"{path} has been edited or is not from hotloop, so kernel.c and kernel.h were left alone. "
                "They do not belong to this result. Move them, or name another folder."
            ]
    return []


def written_files(folder: Path, *names: str) -> str:
    """For a message, with the kernel's if they were written."""
    kernel = KERNEL_FILES if all(_is_ours(folder / name) for name in KERNEL_FILES) else ()
    *first, last = (str(folder / names[0]), *names[1:], *kernel)
    return f"{', '.join(first)} and {last}" if first else last


def write_all(folder: Path, files: dict[str, str], kernel: Mapping[str, str]) -> None:
    """The kernel of an earlier result goes, also if this one has none."""
    try:
        replaced = () if foreign_kernel(folder) else KERNEL_FILES
        files = {
            n: kernel[n] + _last_line(kernel[n].encode()).decode() for n in replaced if n in kernel
        } | files
        with ExitStack() as stack:
            for name, text in reversed(files.items()):
                stack.enter_context(atomic(folder / name)).write_text(text, encoding="utf-8")
        for name in set(replaced).difference(kernel):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise HotloopError(f"{folder}: {error.strerror}. Name a folder that you can write to.") from None


def check_writable(folder: Path) -> None:
    """Finds out before the search what would otherwise be found out after it. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise HotloopError(f"{existing}: not a folder. Name a folder for the results.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise HotloopError(f"{existing}: no permission to write. Name a folder that you can write to.")
    for name in RESULT_FILES:
        if os.path.isdir(folder / name):
            raise HotloopError(f"{folder / name}: a folder is in the way. Move it, or name another folder.")
