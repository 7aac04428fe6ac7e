"""The program behind a row, and the name by which it is known on every machine."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dace import SDFG
from dace.data import Scalar

from hotloop.programs.load import bind, load_program
from hotloop.programs.program import Program
from hotloop.support.files import read_text


def open_program(path: Path, symbols: Mapping[str, int]) -> tuple[Program, str, str]:
    """The program, its id, and as JSON those of `symbols` that it takes."""
    program = _load(path, symbols)
    taken = {
        name: value for name, value in symbols.items() if name in program.symbols or _takes(program, name)
    }
    text = json.dumps(taken, sort_keys=True)
    return program, digest(f"{read_text(path)}\0{text}{_inputs_digest(path)}"), text


def program_of(row: Mapping[str, Any]) -> Program:
    """That of a measured row, from the row's own text if it has one."""
    if not isinstance(text := row.get("mlir"), str):
        return _load(Path(row["path"]), json.loads(row["symbols"]))

    from hotloop.importers.mlir.convert import mlir_to_sdfg  # Loads MLIR's bindings.

    # Schedules name the loops of the converted file, which was saved and loaded.
    sdfg = SDFG.from_json(json.loads(json.dumps(mlir_to_sdfg(text, row["program"], apart=True).to_json())))
    return bind(row["program"], sdfg, row["program"], {}, None)


def inputs_beside(path: Path) -> Path | None:
    inputs = path.with_suffix(".npz")
    return inputs if inputs.exists() else None


def _load(path: Path, symbols: Mapping[str, int]) -> Program:
    return load_program(path, symbols, inputs_beside(path), in_dataset=True)


def _inputs_digest(path: Path) -> str:
    """From the checksums of the arrays, which no way of packing them changes."""
    if (inputs := inputs_beside(path)) is None:
        return ""
    with zipfile.ZipFile(inputs) as archive:
        return str(sorted((member.filename, member.CRC) for member in archive.infolist()))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _takes(program: Program, name: str) -> bool:
    descriptor = program.sdfg.arrays.get(name)
    return isinstance(descriptor, Scalar) and not descriptor.transient
