"""Folders in NPBench's layout. Opening one reads its JSON files; loading a kernel runs its Python."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from hotloop.programs.program import NumpyReference, Program
from hotloop.programs.pyfile import describe, function_source, import_file
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

MAX_INFO_BYTES = 2**20
_NUMBA_VERSIONS = ("n", "np", "npr", "o", "op", "opr")
"""Nopython or object mode; serial, parallel, or parallel with `prange`."""


def _record(optional: dict[str, Any] | None = None, **required: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


_TEXT = {"type": "string"}
_NAMES = {"type": "array", "items": _TEXT}
_INIT = _record(func_name=_TEXT, input_args=_NAMES, output_args=_NAMES)
_SCHEMA = _record(
    benchmark=_record(
        {"init": {"if": {"enum": [None, {}]}, "else": _INIT}},
        relative_path=_TEXT,
        module_name=_TEXT,
        func_name=_TEXT,
        input_args=_NAMES,
        parameters={"type": "object", "additionalProperties": {"type": "object"}},
    )
)


@dataclass(frozen=True)
class Benchmark:
    path: Path
    """Its file in `bench_info`."""
    sources: Path
    info: dict[str, Any]

    @property
    def presets(self) -> dict[str, dict[str, Any]]:
        return self.info["parameters"]

    def file(self, suffix: str) -> Path:
        return self.sources / self.info["relative_path"] / f"{self.info['module_name']}{suffix}.py"

    def load(self, preset: str) -> Program:
        from hotloop.programs import frontend
        from hotloop.programs.load import bind
        from hotloop.programs.signature import Signature

        data = self._initialise(preset)
        arguments = self._pick(data, self.info["input_args"])
        origin = f"{self.file('_dace')}:{self.info['func_name']}"
        function = frontend.find_program(self.file("_dace"), self.info["func_name"])
        sdfg = frontend.parse(function, origin, {k: v for k, v in data.items() if k in function.argnames})
        # As in NPBench, DaCe gets its arguments and symbols by name and NumPy its arguments by position.
        signature = Signature(sdfg, origin)
        taken = {name: data[name] for name in [*signature.arguments, *signature.symbols] if name in data}
        # NumPy may want a column of shape (N, 1) where DaCe declares (N,).
        columns = {
            name: np.shape(data[name])
            for name in signature.arguments
            if name in data
            and np.ndim(data[name]) > np.squeeze(data[name]).ndim == len(signature.data[name].shape)
        }
        taken |= {name: np.squeeze(data[name]) for name in columns}
        program = bind(self.path.stem, sdfg, origin, frontend.captured_arrays(function), taken)
        reference, source = None, frontend.source_of(function)
        numba = {}
        if (file := self.file("_numpy").resolve()).is_file():
            constants = {name: value for name, value in arguments.items() if name not in taken}
            reference = NumpyReference(
                str(file), self.info["func_name"], tuple(arguments), constants, columns
            )
            self._function(file, reference.function)
            source = function_source(str(file), reference.function) or source
            files = {f"numba_{kind}": self.file(f"_numba_{kind}").resolve() for kind in _NUMBA_VERSIONS}
            numba = {
                name: replace(reference, file=str(file), compiler="decorated")
                for name, file in files.items()
                if file.is_file()
            }
        return replace(program, numpy=reference, source=source, numba=numba)

    def _initialise(self, preset: str) -> dict[str, Any]:
        data = dict(self.presets[preset])
        if not (init := self.info.get("init")):
            return data
        function = self._function(self.file(""), init["func_name"])
        given, names = self._pick(data, init["input_args"]), init["output_args"]
        # Some initialisers draw from NumPy's global generator, unseeded.
        state = np.random.get_state()
        np.random.seed(0)
        try:
            results = function(*given.values())
            return data | dict(zip(names, [results] if len(names) == 1 else results, strict=True))
        except Exception as error:
            raise HotloopError(
                f"{self.file('')}: `{init['func_name']}` did not return {', '.join(names)} at preset "
                f"{preset} ({describe(error)}). Correct it or {self.path.name}."
            ) from None
        finally:
            np.random.set_state(state)

    def _function(self, file: Path, name: str) -> Any:
        if not callable(function := getattr(import_file(file), name, None)):
            raise HotloopError(f"{file}: there is no function `{name}`. Add it, or correct {self.path}.")
        return function

    def _pick(self, data: dict[str, Any], names: list[str]) -> dict[str, Any]:
        if missing := [name for name in names if name not in data]:
            raise HotloopError(
                f"{self.path}: no value for {', '.join(missing)}. Add it to the preset under `parameters`, "
                "or to the initialiser's `output_args`."
            )
        return {name: data[name] for name in names}


def read_benchmarks(folder: Path) -> dict[str, Benchmark]:
    """The benchmarks that have a DaCe version, by the name of their JSON file."""
    if not (folder / "bench_info").is_dir():
        cause = "no `bench_info` in this folder" if folder.is_dir() else "no such folder"
        raise HotloopError(
            f"{folder}: {cause}. Name a folder of Python files, or the root of a suite in NPBench's layout."
        )
    sources = folder / "npbench" / "benchmarks"
    paths = sorted((folder / "bench_info").glob("[!.]*.json"))
    benchmarks = [Benchmark(path, sources, _read_info(path)) for path in paths]
    found = {benchmark.path.stem: benchmark for benchmark in benchmarks if benchmark.file("_dace").is_file()}
    if not found:
        raise HotloopError(
            f"{folder}: no kernel has a DaCe version. Each needs bench_info/NAME.json and "
            "npbench/benchmarks/RELATIVE_PATH/MODULE_dace.py."
        )
    return found


def _read_info(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, MAX_INFO_BYTES))
    except (ValueError, RecursionError) as error:
        raise HotloopError(f"{path}: empty, cut off or not JSON ({describe(error)}). Correct it.") from None
    if fault := best_match(Draft202012Validator(_SCHEMA).iter_errors(document)):
        raise HotloopError(f"{path}: at {fault.json_path}, {fault.message[-200:]}. Correct the file.")
    return document["benchmark"]
