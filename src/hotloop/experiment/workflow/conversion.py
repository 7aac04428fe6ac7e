"""The stage from a shard of MLIR files to a shard of SDFG files."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from hotloop.support.errors import refuse_machine_error
from hotloop.support.files import read_text, write_text

_log = logging.getLogger(__name__)
# These differ from run to run or name this machine's paths, and a program is known by its text.
_INCIDENTAL = {"guid", "debuginfo", "hash", "source_files"}


def convert_shard(source: Path, folder: Path) -> None:
    """A program that does not convert is passed on as it is, and becomes a `load_error` row."""
    from hotloop.importers.mlir.convert import mlir_to_sdfg

    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.glob("[!.]*.mlir")):
        try:
            save_reproducibly(
                mlir_to_sdfg(read_text(path), path.name, apart=True), folder / f"{path.stem}.sdfg"
            )
        except Exception as error:
            refuse_machine_error(error, folder)
            _log.exception("%s does not convert", path)
            shutil.copy(path, folder)


def save_reproducibly(sdfg: Any, path: Path) -> None:
    write_text(path, json.dumps(_essential(sdfg.to_json()), separators=(",", ":")))


def _essential(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _essential(part) for key, part in value.items() if key not in _INCIDENTAL}
    return [_essential(part) for part in value] if isinstance(value, list | tuple) else value
