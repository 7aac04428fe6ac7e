"""The stages from a generator config to a shard of SDFG files."""

import json
import logging
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hotloop.forge.config import MAX_CONFIG_BYTES, parse_config, read_config
from hotloop.support.errors import HotloopError, refuse_machine_error
from hotloop.support.files import read_text, write_text

_log = logging.getLogger(__name__)
# These differ from run to run or name this machine's paths, and a program is known by its text.
_INCIDENTAL = {"guid", "debuginfo", "hash", "source_files"}


def fit_generator(profile: Path) -> str:
    """The generator config that follows from a file with a workload profile."""
    from hotloop.programs.profile import generator_config

    text = read_text(profile, MAX_CONFIG_BYTES)
    try:
        fitted = generator_config(json.loads(text))
        parse_config(fitted, "the config that follows from it")
        return fitted
    except HotloopError as error:
        raise HotloopError(f"{profile}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise HotloopError(
            f"{profile}: not a workload profile. Name a copy of a run's results/profile/kernels.json."
        ) from None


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
        lines |= _assignments(text)
    return str(parse_config("\n".join(map("=".join, lines.items())), f"{origin}: generator"))


def file_settings(file: str | None) -> dict[str, str]:
    """What the user's generator config says, whatever its comments and layout."""
    text = read_text(Path(file).expanduser(), MAX_CONFIG_BYTES) if file else ""
    return dict(sorted(_assignments(text).items()))


def _assignments(text: str) -> dict[str, str]:
    lines = (re.split("#|//", line)[0].partition("=") for line in text.splitlines())
    return {key.strip(): value.strip() for key, equals, value in lines if equals}


def generate_shard(config: Path, seeds: Iterable[int], folder: Path) -> None:
    from hotloop.forge.generate import generate

    settings = read_config(config)
    for seed in seeds:
        write_text(folder / f"program_{seed:06}.mlir", generate(settings, seed))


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
