"""DaCe's headers, precompiled. They save seconds for each build, and a build can do without them."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from hotloop.codegen.toolchain import Toolchain, compile_command, compiler_key, find_toolchain
from hotloop.support.cache import Cache, key
from hotloop.support.compiler import Starved, run_compiler
from hotloop.support.errors import MachineError, StorageError
from hotloop.support.files import write_text

HEADERS = Cache("headers")
_INCLUDES = ("dace/dace.h", "time.h")
_TEXT = "".join(f"#include <{name}>\n" for name in _INCLUDES)

_unwritable: set[Path] = set()


def header_flags(header: Path | None) -> list[str]:
    return [flag for name in ([str(header)] if header else _INCLUDES) for flag in ("-include", name)]


def precompile_header(toolchain: Toolchain | None = None, recheck: bool = False) -> Path | None:
    """Takes seconds the first time on a machine. None if there is no room or memory for it."""
    toolchain = toolchain or find_toolchain()
    name = f"{key(compiler_key(toolchain), _TEXT)}.h.gch"
    if not (compiled := _find(name, recheck)) and (wanted := HEADERS.folder / name) not in _unwritable:
        with suppress(StorageError, Starved), HEADERS.lock(name):
            compiled = _find(name) or HEADERS.make([name], partial(_compile, toolchain))[0]
        if not compiled:
            _unwritable.add(wanted)
    return compiled and compiled.with_suffix("")


def _find(name: str, recheck: bool = False) -> Path | None:
    compiled = HEADERS.find(name, recheck)
    with suppress(OSError):
        if compiled and compiled.with_suffix("").read_bytes() == _TEXT.encode():
            return compiled
    return None


def _compile(toolchain: Toolchain, compiled: Path) -> None:
    """The compiler wants the plain header beside the entry, and clang notes its path."""
    write_text(header := compiled.parents[1] / compiled.stem, _TEXT)
    command = [*compile_command(toolchain), "-x", "c++-header", str(header), "-o", str(compiled)]
    if failure := run_compiler(command, 600.0, compiled.parent)[0]:
        raise MachineError(
            f"{toolchain.compiler} cannot compile DaCe's headers ({failure.reason}). "
            "Install g++ 11 or newer, or name one in CXX."
        )
