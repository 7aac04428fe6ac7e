"""The stages from a generator config to a shard of SDFG files."""

import json
import logging
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hotloop.files import read_text, write_text
from hotloop.forge.config import MAX_CONFIG_BYTES, parse_config, read_config

_log = logging.getLogger(__name__)
# These differ from run to run or name this machine's paths, and a program is known by its text.
_INCIDENTAL = {"guid", "debuginfo", "hash", "source_files"}


def generator_text(fitted: str, file: str | Path | None, settings: Mapping[str, float], origin: str) -> str:
    """The fitted config, overridden key by key by the user's file and then by `generator.settings`."""
    layers = [
        ("the workload profile", fitted),
        (str(file), read_text(Path(file).expanduser(), MAX_CONFIG_BYTES) if file else ""),
        (f"{origin}: generator.settings", "".join(f"{key} = {value}\n" for key, value in settings.items())),
    ]
    lines: dict[str, str] = {}
    for name, text in layers:
        parse_config(text, name)
        for line in text.splitlines():
            if "=" in line and not line.lstrip().startswith(("#", "//")):
                lines[line.partition("=")[0].strip()] = line
    return str(parse_config("\n".join(lines.values()), f"{origin}: generator"))


def generate_shard(config: Path, seeds: Iterable[int], folder: Path) -> None:
    from hotloop.forge.generate import generate

    settings = read_config(config)
    for seed in seeds:
        write_text(folder / f"program_{seed:06}.mlir", generate(settings, seed))


def convert_shard(source: Path, folder: Path) -> None:
    """A program that does not convert is passed on as it is, and becomes a `load_error` row."""
    from hotloop.mlir.convert import mlir_to_sdfg

    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.glob("[!.]*.mlir")):
        try:
            document = mlir_to_sdfg(read_text(path), path.name).to_json()
        except Exception:
            _log.exception("%s does not convert", path)
            shutil.copy(path, folder)
        else:
            write_text(folder / f"{path.stem}.sdfg", json.dumps(_essential(document), separators=(",", ":")))


def _essential(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _essential(part) for key, part in value.items() if key not in _INCIDENTAL}
    return [_essential(part) for part in value] if isinstance(value, list | tuple) else value
