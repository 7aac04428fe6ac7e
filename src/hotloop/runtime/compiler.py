"""The C compiler, and the flags with which hotloop's own C is built."""

import functools
import os
import platform
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hotloop.support.cache import key
from hotloop.support.compiler import Rejected, run_compiler, search_paths, version_of
from hotloop.support.errors import MachineError

FLAGS = ("-O3", "-march=native", "-fopenmp", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
NARROWER = "HOTLOOP_VECTOR_BYTES"
"""With 16 or 32 in this variable, code for x86-64 has no wider vectors. The dataset's stages set it."""
INSTALL = "Install gcc (Debian and Ubuntu: apt-get install g++), or name a compiler in CC."


@dataclass(frozen=True)
class Compiler:
    path: str
    key: str
    """Differs wherever the same source could give another binary, the CPU's instruction set included."""

    @property
    def is_gcc(self) -> bool:
        return "clang" not in version_of(self.path).lower()

    def _command(self, source: Path, *flags: str) -> list[str]:
        usual = *FLAGS, *narrowing_flags(), "-fPIC", "-w", "-pipe"
        return [self.path, *usual, "-x", "c", str(source), "-x", "none", *flags]

    def compile(self, text: str, output: Path, seconds: float, *flags: str) -> str:
        """Gives its messages, or raises Rejected. The source is written beside `output`."""
        (unit := output.with_name("unit.c")).write_text(text, encoding="utf-8")
        failure, log = run_compiler(self._command(unit, *flags, "-o", str(output)), seconds, output.parent)
        if failure and failure.status == "build_error":
            self._require_working(output.parent)
        if failure:
            raise Rejected(failure, log)
        return log

    def _require_working(self, folder: Path) -> None:
        """No source is to blame where an empty one fails too, as without a linker."""
        command = self._command(Path(os.devnull), "-shared", "-o", str(folder / "empty.so"))
        if failure := run_compiler(command, 600.0, folder)[0]:
            raise MachineError(f"{self.path} cannot build an empty program ({failure.reason}). {INSTALL}")


def compiler_name() -> str:
    """CXX, which DaCe reads, also compiles C, and keeps all code in one OpenMP runtime."""
    return os.environ.get("CC") or os.environ.get("CXX") or ("gcc" if shutil.which("gcc") else "cc")


def find_compiler() -> Compiler:
    wanted = compiler_name()
    if not (path := shutil.which(wanted)) or not (version := version_of(path)):
        raise MachineError(f"No working C compiler '{wanted}' was found. {INSTALL}")
    return Compiler(path, key(path, version, FLAGS, narrowing_flags(), search_paths(), _cpu()))


@functools.cache
def _cpu() -> str:
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as file:
        wanted = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part")
        return "".join(line for line in iter(file.readline, "\n") if line.partition(":")[0].strip() in wanted)
    return platform.processor()


def vector_bytes(widest: bool = False) -> int:
    """Unless it is the `widest`, the width that GCC prefers. On Intel's CPUs that is half of AVX-512's."""
    words = _cpu().split()
    own = 64 if "avx512f" in words and (widest or "AuthenticAMD" in words) else 32 if "avx" in words else 16
    return min(own, int(os.environ.get(NARROWER) or own))


def narrowing_flags() -> tuple[str, ...]:
    unused = {"16": "avx", "32": "avx512f"}.get(os.environ.get(NARROWER, ""))
    return (f"-mno-{unused}",) if unused in _cpu().split() else ()
