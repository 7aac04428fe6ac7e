"""The compiler, flags and libraries that plain DaCe would hand to CMake, read from DaCe's own settings."""

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotloop.runtime.compiler import narrowing_flags
from hotloop.support.compiler import search_paths, version_of
from hotloop.support.errors import MachineError

_BLAS_PROBE = """
#include <cblas.h>
#include <lapacke.h>
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
        void* library = dlopen(argv[i], RTLD_LAZY);
        char* (*config)(void) = library ? (char* (*)(void))dlsym(library, "openblas_get_config") : 0;
        if (config) return puts(config()) < 0;
    }
    return 1;
}
"""


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    version: str
    flags: tuple[str, ...]
    runtime: str
    """The folder of DaCe's headers."""
    link_flags: tuple[str, ...]
    key: str
    """Differs wherever the same source could give another binary, the CPU's instruction set included."""


def find_toolchain() -> Toolchain:
    """Raises MachineError without a working compiler."""
    import dace
    from dace.codegen import compiler, compiler_family

    wanted = compiler_family.host_compiler()
    path = shutil.which(wanted)
    version = version_of(path) if path else ""
    if not path or not version:
        raise MachineError(
            f"No working C++ compiler '{wanted}' was found. "
            "Install g++ (Debian and Ubuntu: apt-get install g++), or name one in CXX."
        )
    setting = functools.partial(dace.Config.get, "compiler")
    flags = (
        *shlex.split(compiler_family.cpu_args() or ""),
        *narrowing_flags(),
        *compiler.build_type_flags(),
        f"-std=c++{setting('cpp_standard')}",
        "-fPIC",
        "-fopenmp",
    )
    link_flags = (*shlex.split(setting("linker", "args") or ""), *map(_link, setting("cpu", "libs").split()))
    runtime = str(Path(dace.__file__).parent / "runtime" / "include")
    identity = (version, flags, link_flags, dace.__version__, compiler.host_isa_id())
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return Toolchain(path, version, flags, runtime, link_flags, key)


def compile_command(toolchain: Toolchain) -> list[str]:
    return [toolchain.compiler, *toolchain.flags, "-w", "-pipe", f"-I{toolchain.runtime}"]


def compiler_key(toolchain: Toolchain) -> str:
    """A hash of the command, and of what the compiler reads beside it."""
    identity = (toolchain.key, compile_command(toolchain), search_paths(), _headers_hash(toolchain.runtime))
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


@functools.cache
def _headers_hash(folder: str) -> str:
    """Two commits of DaCe can have one version number."""
    files = sorted(file for file in Path(folder).rglob("*") if file.is_file())
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def environment_flags(names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Compile and link flags for DaCe's library environments."""
    import dace.libraries.blas
    import dace.libraries.standard
    import dace.library

    def field(environment: Any, name: str) -> Any:
        value = getattr(environment, name)
        return value() if callable(value) else value

    compile_flags: list[str] = []
    link_flags: list[str] = []
    for environment in dace.library.get_environments_and_dependencies(set(names)):
        folders = [*field(environment, "cmake_includes"), os.path.dirname(environment._dace_file_path)]
        compile_flags += [f"-I{folder}" for folder in folders]
        compile_flags += shlex.split(" ".join(field(environment, "cmake_compile_flags")))
        link_flags += shlex.split(" ".join(field(environment, "cmake_link_flags")))
        link_flags += map(_link, sorted(field(environment, "cmake_libraries")))
    # ${...} is a result of CMake's find_package; for OpenBLAS those are empty.
    return (
        tuple(flag for flag in compile_flags if "${" not in flag),
        tuple(flag for flag in link_flags if "${" not in flag),
    )


def _link(library: str) -> str:
    """A library as CMake passes it to the linker: `libblas.so.3` becomes `-lblas`."""
    if library.startswith(("/", "-")):
        return library
    return "-l" + re.sub(r"^lib(.+?)\.(so[.\d]*|a)$", r"\1", library)


@functools.cache
def find_openblas() -> str | None:
    """The version and kernel set of the OpenBLAS that plain DaCe builds with, or None if it has none.

    DaCe is content with any libblas, even one without headers, so this builds and runs a probe.
    """
    from dace.libraries.blas.environments import OpenBLAS

    libraries = OpenBLAS.cmake_libraries()
    if not libraries:
        return None
    with tempfile.TemporaryDirectory() as folder:
        probe = str(Path(folder) / "probe")
        command = [find_toolchain().compiler, "-x", "c", "-", "-o", probe, "-ldl", "-lopenblas"]
        try:
            subprocess.run(
                [*command, *map(_link, libraries)],
                input=_BLAS_PROBE.encode(),
                capture_output=True,
                check=True,
            )
            result = subprocess.run([probe, *reversed(libraries)], capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
    return " ".join(result.stdout.split())
