"""Contenders that are called from Python: NumPy, and the peers that compile a NumPy function."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from hotloop.programs.program import NumpyReference
from hotloop.programs.pyfile import import_file

_SYSTEM_BLAS = [
    f"{folder}/{depth}{name}"
    for folder, names in {"lib*": ["libblas.so"], "include": ["cblas.h", "openblas_config.h"]}.items()
    for depth in ("", "*/")
    for name in names
]


class PythonKernel:
    def __init__(self, reference: NumpyReference, values: Mapping[str, Any]) -> None:
        if reference.compiler:
            # Numba multiplies with SciPy's OpenBLAS, whose idle threads would spin on the CPUs of its own.
            os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        if reference.serial_blas:
            os.environ["OPENBLAS_NUM_THREADS"] = "1"  # SciPy's is not loaded yet.
        function = getattr(import_file(Path(reference.file)), reference.function)
        if reference.symbols is not None:
            function = FunctionType(function.f.__code__, function.f.__globals__ | dict(reference.symbols))
        known = {**reference.constants, **values}
        self._arguments = [
            known[name].reshape(reference.shapes[name]) if name in reference.shapes else known[name]
            for name in reference.arguments
        ]
        self._function = _compiled(function, reference.compiler, self._arguments)
        self.returned: Any = None

    def __call__(self) -> float:
        self.returned = None  # Freeing the last result is not part of this call.
        start = time.perf_counter()
        self.returned = self._function(*self._arguments)
        return time.perf_counter() - start


def _compiled(function: Callable, compiler: str | None, arguments: Sequence[Any]) -> Callable:
    if compiler in ("numba", "numba parallel"):
        import numba

        return numba.njit(function, fastmath=True, parallel=compiler != "numba")
    return compile_with_docc(function, arguments) if compiler == "docc" else function


def compile_with_docc(function: Callable, arguments: Sequence[Any]) -> Callable:
    """Locally. It changes the environment, so call it in a process of its own."""
    for name in [name for name in os.environ if name.startswith("DOCC_") and name.endswith("_TOKEN")]:
        del os.environ[name]  # They would sign it in to its makers' service.

    from docc.python import native

    with tempfile.TemporaryDirectory() as folder:
        # conda's clang does not look among the system's files, and must find no others there.
        for pattern in _SYSTEM_BLAS:
            for file in Path("/usr").glob(pattern):
                if not (link := Path(folder, file.name)).exists():
                    link.symlink_to(file)
        for name in ("LIBRARY_PATH", "CPATH"):
            os.environ[name] = os.pathsep.join(filter(None, [os.getenv(name), folder]))
        # Calling the decorated function would look its compiled version up each time.
        program = native(function, target="openmp", remote_tuning=False)
        return program.compile(*arguments, output_folder=f"{folder}/build")
