"""DaCe's headers, precompiled. They save seconds for each build, and a build can do without them."""

import contextlib
import hashlib
import os
from pathlib import Path

from filelock import FileLock

from hotloop.codegen.compiler import Starved, compile_command, compiler_key, run_compiler
from hotloop.codegen.toolchain import Toolchain, find_toolchain
from hotloop.support import cache
from hotloop.support.errors import MachineError, StorageError
from hotloop.support.files import atomic, cache_dirs, write_text

_INCLUDES = ("dace/dace.h", "time.h")
_TEXT = "".join(f"#include <{name}>\n" for name in _INCLUDES)

_checked: set[tuple[int, int, int]] = set()
"""Reading a compiled header takes too long to do for every build."""
_unwritable: set[Path] = set()


def header_flags(header: Path | None) -> list[str]:
    return [flag for name in ([str(header)] if header else _INCLUDES) for flag in ("-include", name)]


def precompile_header(toolchain: Toolchain | None = None, recheck: bool = False) -> Path | None:
    """Takes seconds the first time on a machine. None if there is no room or memory for it."""
    toolchain = toolchain or find_toolchain()
    name = hashlib.sha256(f"{compiler_key(toolchain)}{_TEXT}".encode()).hexdigest()[:24]
    if recheck:
        _checked.clear()
    for folder in cache_dirs("headers"):
        if _is_whole(header := folder / f"{name}.h"):
            return header
        if header not in _unwritable:
            with contextlib.suppress(OSError, StorageError, Starved), FileLock(header.with_suffix(".lock")):
                if not _is_whole(header):
                    _compile(toolchain, header)
                return header
            _unwritable.add(header)
    return None


def _is_whole(header: Path) -> bool:
    compiled = header.with_suffix(".h.gch")
    try:
        os.utime(compiled)
        info = compiled.stat()
        if header.read_bytes() != _TEXT.encode():
            return False
    except OSError:
        return False
    identity = (info.st_dev, info.st_ino, info.st_size)
    if identity not in _checked and cache.use(compiled):
        _checked.add(identity)
    return identity in _checked


def _compile(toolchain: Toolchain, header: Path) -> None:
    compiled = header.with_suffix(".h.gch")
    compiled.unlink(missing_ok=True)
    write_text(header, _TEXT)
    with atomic(compiled) as scratch:
        command = [*compile_command(toolchain), "-x", "c++-header", str(header), "-o", str(scratch)]
        if failure := run_compiler(command, 600.0, header.parent)[0]:
            raise MachineError(
                f"{toolchain.compiler} cannot compile DaCe's headers ({failure.reason}). "
                "Install g++ 11 or newer, or name one in CXX."
            )
        cache.seal(scratch)
    cache.evict(header.parent, cache.HEADER_BYTES)
