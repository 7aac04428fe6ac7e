"""The program behind a row, and the name by which it is known on every machine."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from dace.data import Scalar

from hotloop.files import read_text
from hotloop.programs.load import load_program
from hotloop.programs.program import Program


def open_program(path: Path, symbols: Mapping[str, int]) -> tuple[Program, str, str]:
    """The program, its id, and as JSON those of `symbols` that it takes."""
    program = load_program(path, symbols, ignore_unknown_symbols=True)
    taken = {
        name: value for name, value in symbols.items() if name in program.symbols or _takes(program, name)
    }
    text = json.dumps(taken, sort_keys=True)
    return program, digest(f"{read_text(path)}\0{text}"), text


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _takes(program: Program, name: str) -> bool:
    descriptor = program.sdfg.arrays.get(name)
    return isinstance(descriptor, Scalar) and not descriptor.transient
